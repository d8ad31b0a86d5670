from django.db import migrations

# Postgres would keep an address or a path as one word. Without punctuation, each part is found.
WORDS = r"""
CREATE FUNCTION history_words(text) RETURNS tsvector LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
SELECT strip(to_tsvector('pg_catalog.simple', translate(
    replace(replace(replace($1, '\n', ' '), '\t', ' '), '\r', ' '),
    '!"#$%&''()*+,-./:;<=>?@[\]^_`{|}~',
    '                                '
)))
$$
"""


class Migration(migrations.Migration):
    dependencies = [("history", "0001_initial")]
    operations = [migrations.RunSQL([WORDS], "DROP FUNCTION history_words")]
