from django.db import migrations, models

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
    dependencies = [("worker", "0002_langgraph_tables")]

    operations = [
        migrations.CreateModel(
            name="Database",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("identity", models.TextField()),
            ],
        ),
        migrations.RunSQL(TABLE, "DROP TABLE store_embedding"),
    ]
