"""The functions and pragmas that are known to be harmless, and the words that never are."""

from __future__ import annotations

from gate.kinds.kind import words

FUNCTIONS = words(
    """
    count sum avg min max total median mode stddev stddev_pop stddev_samp variance var_pop var_samp
    corr covar_pop covar_samp regr_slope regr_intercept percentile_cont percentile_disc bool_and
    bool_or every bit_and bit_or any_value group_concat string_agg array_agg listagg count_if
    countif grouping approx_count_distinct
    row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value
    nth_value
    cast try_cast convert coalesce nullif ifnull isnull nvl iif if greatest least typeof pg_typeof
    abs ceil ceiling floor round trunc sign mod div power pow sqrt cbrt exp ln log log10 log2 pi sin
    cos tan asin acos atan atan2 radians degrees random rand width_bucket safe_divide
    length len char_length character_length octet_length lower upper initcap trim ltrim rtrim btrim
    substr substring substring_index left right lpad rpad replace translate reverse repeat concat
    concat_ws instr position strpos locate charindex split_part starts_with format printf quote
    quote_ident quote_literal ascii chr char unicode hex md5 encode decode overlay
    regexp_replace regexp_match regexp_matches regexp_like regexp_substr regexp_extract
    regexp_split_to_array regexp_split_to_table to_tsvector to_tsquery plainto_tsquery ts_rank
    now date time datetime timestamp timestamptz julianday unixepoch strftime extract date_part
    date_trunc date_bin date_add date_sub date_diff date_format dateadd datediff datepart datename
    timediff timestampdiff age to_char to_date to_timestamp to_number make_date make_interval
    year quarter month week day hour minute second dayofweek dayname monthname weekday last_day
    curdate getdate current_date current_timestamp from_unixtime unix_timestamp str_to_date timezone
    json json_extract json_each json_tree json_type json_valid json_array json_object json_value
    json_array_length json_group_array json_group_object json_unquote json_agg jsonb_agg to_json
    to_jsonb row_to_json json_build_object jsonb_build_object json_build_array jsonb_build_array
    json_object_agg jsonb_object_agg json_array_elements jsonb_array_elements jsonb_array_length
    jsonb_array_elements_text jsonb_each jsonb_each_text jsonb_object_keys jsonb_typeof jsonb_pretty
    jsonb_extract_path_text json_extract_path_text
    array_length array_to_string array_position string_to_array cardinality unnest generate_series
    version sqlite_version database current_database current_schema pg_size_pretty pg_table_size
    pg_relation_size pg_total_relation_size pg_database_size pg_indexes_size pg_get_indexdef
    pg_get_constraintdef pg_get_viewdef pg_get_expr format_type obj_description col_description
    to_regclass pragma_table_info pragma_index_list pragma_foreign_key_list
    pragma_table_list pragma_table_xinfo pragma_index_info
    safe_cast try_convert iff ends_with endswith startswith split to_hex parse_json array_size
    format_date format_timestamp parse_date parse_timestamp timestamp_diff timestamp_trunc
    timestamp_micros timestamp_seconds unix_seconds to_timestamp_ntz to_timestamp_ltz datefromparts
    eomonth st_point st_geogpoint st_area st_distance st_within st_contains st_intersects
    pg_get_functiondef pg_get_triggerdef pg_get_userbyid pg_get_serial_sequence pg_table_is_visible
    pg_get_function_arguments pg_get_function_result has_table_privilege has_schema_privilege
    current_setting pg_column_size pg_is_in_recovery pg_blocking_pids clock_timestamp
    jsonb_path_query jsonb_path_query_first jsonb_path_exists jsonb_extract_path json_object_keys
    json_typeof json_each_text json_contains json_length json_keys json_arrayagg json_objectagg
    array_remove array_append array_cat array_upper array_lower regexp_count
    yearweek weekofyear dayofmonth dayofyear convert_tz time_to_sec sec_to_time adddate subdate
    utc_timestamp make_timestamp justify_interval isfinite find_in_set field bit_length
    gen_random_uuid websearch_to_tsquery ts_headline similarity var stdev count_big
    flatten try_parse_json regexp_contains unix_micros st_x st_y
    """
)
# Words of the language that a bracket may follow.
SYNTAX = words(
    """
    select from where and or not in exists as on using join lateral by having over filter group
    values union intersect except all any some distinct case when then else between like ilike is
    limit offset top row array rollup cube sets materialized interval numeric decimal varchar
    nvarchar float zone qualify
    """
)
# SQL Server starts a new statement at such a word, with no semicolon, where others read an alias.
NEVER = words(
    """
    insert update delete merge drop alter create truncate grant revoke deny into exec execute call
    commit rollback begin declare set use shutdown kill checkpoint reconfigure dbcc backup restore
    waitfor revert setuser writetext updatetext lock updlock xlock holdlock tablock tablockx
    procedure operator
    """
)
# Oracle's way to advance a sequence, and the tables through which SQLite's shell reads any file.
ACTING_NAMES = words("nextval fsdir zipfile")
FILE_ENDINGS = words("csv tsv json jsonl ndjson parquet xlsx avro gz zst db ddb duckdb")
PRAGMAS_OF_A_NAME = words(
    "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list "
    "foreign_key_check integrity_check quick_check"
)
# With a value, these would set it.
PRAGMAS_ALONE = words(
    "database_list collation_list function_list compile_options foreign_keys journal_mode encoding "
    "user_version schema_version page_count page_size freelist_count"
)
# The columns of the functions above that give rows.
ROW_FIELDS = words("key value name type path fullkey atom pk notnull dflt_value cid")
