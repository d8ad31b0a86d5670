from django.db import migrations

# No model, since it hangs on a table that is LangGraph's.
TABLE = """
CREATE TABLE store_embedding (
    prefix text NOT NULL,
    key text NOT NULL,
    model text NOT NULL,
    vectors bytea NOT NULL,
    PRIMARY KEY (prefix, key),
    FOREIGN KEY (prefix, key) REFERENCES store ON DELETE CASCADE
)
"""


class Migration(migrations.Migration):
    dependencies = [("worker", "0003_database")]
    operations = [migrations.RunSQL(TABLE, "DROP TABLE store_embedding")]
