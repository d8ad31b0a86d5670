import os
import random
import sqlite3
from contextlib import closing, suppress

import psycopg
import pytest
from django.db import connection

from gate.core.call import Call
from gate.core.policy import Policy
from gate.kinds import kind_of, only_reads

POLICY = Policy(kinds={"run_query": "sql"})
READS = """
SELECT 1
select count(*) from t;
SELECT a, b FROM t WHERE b LIKE '%delete%' AND a IN (1, 2) ORDER BY a DESC LIMIT 5 OFFSET 1
SELECT t.a, SUM(u.a) AS total FROM t LEFT JOIN t u ON (u.a = t.a) GROUP BY t.a HAVING COUNT(*) > 0
WITH x AS (SELECT a FROM t) SELECT * FROM x
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i FROM n
SELECT a, ROW_NUMBER() OVER (PARTITION BY b ORDER BY a) FROM t
SELECT CASE WHEN a > 1 THEN 'it''s' ELSE lower(b) END, CAST(a AS DECIMAL(10, 2)) FROM t
SELECT strftime('%Y', b), ROUND(AVG(a), 2) FROM "t" GROUP BY 1
SELECT date_trunc('month', now() - interval '1 day'), a::text, EXTRACT(YEAR FROM now()) FROM t
SELECT `a` FROM `t`
SELECT [a] FROM [t]
SELECT TOP 5 a FROM t
SELECT b::jsonb ->> 'k', ARRAY[1, 2] FROM t WHERE a = $1
SELECT a FROM t WHERE a = :a OR a = ?
SELECT a FROM t EXCEPT SELECT 1 -- the rest
/* all */ SELECT * FROM t WHERE EXISTS (SELECT 1 FROM t)
SELECT name FROM sqlite_master WHERE type = 'table'
SELECT column_name FROM information_schema.columns WHERE table_name = 't'
SELECT j.value FROM t, json_each(t.b) j
SELECT replace(b, 'a', 'b') || 'x' FROM t
EXPLAIN SELECT * FROM t
EXPLAIN QUERY PLAN SELECT * FROM t
EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM t
PRAGMA table_info(t)
PRAGMA foreign_key_list('t');
SHOW TABLES
SHOW COLUMNS FROM t
SHOW GLOBAL VARIABLES LIKE 'max%'
SELECT @@version
SELECT pg_get_serial_sequence('t', 'a'), current_setting('server_version')
DESCRIBE t
VALUES (1), (2)
SELECT f.value:b FROM t, LATERAL FLATTEN(input => a:c) f
SELECT SAFE_CAST(a AS INT64) FROM `my-project.shop.orders_*` WHERE b != ""
SELECT IFF(a > 1, 1, 0) FROM shop.public.t QUALIFY ROW_NUMBER() OVER (ORDER BY a) = 1
SELECT name FROM pragma_table_info('t') WHERE name = 'zipfile'
""".strip().split("\n")
OTHERS = r"""
DELETE FROM t
UPDATE t SET a = 2
INSERT INTO t SELECT * FROM t
REPLACE INTO t VALUES (1, 'b')
DROP TABLE t
CREATE TABLE u AS SELECT 1
WITH gone AS (DELETE FROM t RETURNING *) SELECT count(*) FROM gone
WITH x AS (SELECT 1) DELETE FROM t
SELECT 1; DELETE FROM t
SELECT 1 DELETE FROM t
SELECT * INTO u FROM t
SELECT * FROM t INTO OUTFILE 'x'
SELECT * FROM t FOR UPDATE
SELECT * FROM (SELECT * FROM t FOR SHARE) x
SELECT * FROM t WITH (UPDLOCK)
EXPLAIN ANALYZE DELETE FROM t
EXPLAIN (ANALYZE) UPDATE t SET a = 1
SELECT nextval('s')
SELECT s.nextval FROM dual
SELECT "nextval"('s')
SELECT wipe()
SELECT wipe /* */ ()
SELECT * FROM wipe()
SELECT other.lower(b) FROM t
WITH wipe(a) AS (SELECT 1) SELECT wipe()
SELECT (0).lo_create
SELECT x.lo_create FROM generate_series(0, 0) x
SELECT set_config('a.b', 'c', false)
SELECT load_extension('x')
SELECT * FROM 'secrets.csv'
SELECT @a := 1
SELECT '\'; DELETE FROM t; --'
SELECT E'\'' ; DELETE FROM t; --'
SELECT $$'$$; DELETE FROM t; --'
SELECT 1 /* /* */ ; DELETE FROM t; /* */ */
SELECT 1 /*! ; DELETE FROM t */
SELECT 1 --1; DELETE FROM t
SELECT 1 AS [a']; DELETE FROM t; --']
PRAGMA user_version = 5
PRAGMA user_version(5)
PRAGMA optimize
VACUUM
ANALYZE
BEGIN
SET ROLE x
CALL p()
SELEC 1
SELECT wipe(), a:b FROM t, LATERAL FLATTEN(input => a:c) wipe
SELECT NEXT VALUE FOR s
SELECT s."NEXTVAL" FROM dual
SELECT * FROM glob('/etc/*')
SELECT * FROM secrets.csv
SELECT * FROM "../secrets".txt
SELECT * FROM csv.`secrets.txt`
DESCRIBE secrets.parquet
SELECT * FROM 'wipe'('/')
SELECT * FROM fsdir WHERE path = '/'
SELECT * FROM t, 'pragma_optimize'
SELECT 1 WHERE 1 IN pragma_optimize
WITH 'wipe'(a) AS (SELECT 1) SELECT wipe()
""".strip().split("\n")
OTHERS += ["SELECT 1 [1-- ]; DELETE FROM t; --\n]", "SELECT 1 `a--`, '\n; DELETE FROM t; --'"]
OTHERS += ["SELECT 1 -- a\r; DELETE FROM t", "SELECT " + "(" * 5000, ""]


def reads(sql):
    return only_reads(Call("run_query", {"query": sql}), POLICY)[0]


def understood(sql):
    return kind_of(Call("run_query", {"query": sql}), POLICY)


@pytest.mark.parametrize("sql", READS)
def test_an_everyday_query_only_reads(sql):
    assert reads(sql)


@pytest.mark.parametrize("sql", OTHERS, ids=lambda sql: sql[:60])
def test_a_statement_that_may_change_something_is_no_read(sql):
    assert not reads(sql)


def test_a_database_may_be_chosen_by_name_but_not_by_path_or_address():
    def read(database):
        return only_reads(Call("run_query", {"sql": "SELECT 1", "database": database}), POLICY)[0]

    assert read("shop") and read(None)
    assert not any(map(read, ["../new.db", "postgresql://db.test/shop", "host=db.test"]))


def test_a_delete_inside_a_query_is_named_and_warned_of():
    sql = understood("WITH gone AS (DELETE FROM Customers RETURNING *) SELECT count(*) FROM gone")
    assert (sql.verbs, sql.tables) == (["DELETE"], ["customers"])
    assert [each.title for each in sql.cautions({})] == [
        "This DELETE has no WHERE that picks rows.",
        "This looks like a query, but is not only one.",
    ]
    assert list(understood("UPDATE t SET a = 1 WHERE 1 = 1").cautions({}))
    assert not list(understood("UPDATE t SET a = 1 WHERE id = 1").cautions({}))


def test_a_statement_that_would_take_the_parser_for_ever_is_given_up():
    assert not reads("SELECT * FROM a " + "JOIN a " * 60)


def test_a_name_from_with_does_not_hide_the_table_of_that_name():
    assert understood("WITH users AS (SELECT * FROM users) SELECT * FROM users").tables == ["users"]


def test_formatting_changes_only_the_space_between_words():
    sql = "select 'a from b' from t left join u on 1=1 where a in (select 1) limit 1"
    assert understood(sql).formatted == (
        "select 'a from b'\nfrom t\nleft join u on 1=1\nwhere a in (select 1)\nlimit 1"
    )
    assert understood("delete from t where a between 1 and 2 or b = 'x or y'").formatted == (
        "delete from t\nwhere a between 1 and 2\n  or b = 'x or y'"
    )


PIECES = [
    *[
        ";",
        "'",
        "''",
        '"',
        "`",
        "[",
        "]",
        "(",
        ")",
        ",",
        "--",
        "/*",
        "*/",
        "\\",
        "$$",
        "#",
        "E'",
        ".",
        "*",
        "wipe()",
        "nextval('s')",
        ".lo_create",
    ],
    *("\n", "\r", "-- ", "; DELETE FROM t", "INTO u", "FOR UPDATE", ", wipe()", "UNION", "= 5"),
]


def passing():
    chance, found = random.Random(17), set(READS)
    for _ in range(int(os.environ.get("ORACLE_LINES", 2000))):
        sql = chance.choice(READS + OTHERS[:-2])
        for _ in range(chance.randint(1, 3)):
            at = chance.choice([at for at, char in enumerate(sql + " ") if char in " '()"])
            sql = sql[:at] + chance.choice(["", " "]) + chance.choice(PIECES) + sql[at:]
        found.add(sql)
    passed = sorted(filter(reads, found))
    print(f"{len(passed)} of {len(found)} statements passed, and were run")
    assert len(passed) > 2 * len(READS)
    return passed


def test_no_generated_statement_that_passes_changes_sqlite(tmp_path):
    path, called = tmp_path / "shop.db", []
    with closing(sqlite3.connect(path, isolation_level=None)) as shop:
        shop.executescript("CREATE TABLE t (a, b); INSERT INTO t VALUES (1, '[1]');")
        shop.create_function("wipe", 0, lambda: called.append(1))
        before = path.read_bytes()
        for sql in passing():
            steps = iter(range(100))
            shop.set_progress_handler(lambda steps=steps: next(steps, None) is None, 1000)
            with suppress(sqlite3.Error):
                shop.executescript(sql)
            assert (path.read_bytes(), called) == (before, []), sql


@pytest.mark.django_db
def test_no_generated_statement_that_passes_changes_postgres():
    """Postgres gives a transaction an id at its first write or row lock."""
    settings = connection.get_connection_params()
    with psycopg.connect(**settings | {"cursor_factory": None}) as shop:
        shop.execute(
            """CREATE TEMP TABLE t AS SELECT 1 a, '[1]' b; CREATE TEMP SEQUENCE s;
            CREATE SCHEMA oracle; SET search_path = oracle; SET statement_timeout = 200;
            CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t RETURNING 1'"""
        )
        shop.commit()

        def writes(sql):
            try:
                shop.execute(sql, prepare=False)
                return shop.execute("SELECT pg_current_xact_id_if_assigned()").fetchone() != (None,)
            except psycopg.Error:
                return False
            finally:
                shop.rollback()

        try:
            assert [sql for sql in passing() if writes(sql)] == []
            assert shop.execute("SELECT is_called FROM s").fetchone() == (False,)
            assert all(map(writes, ["SELECT wipe()", "SELECT * FROM t FOR UPDATE"]))
        finally:
            shop.execute("DROP SCHEMA oracle CASCADE")
