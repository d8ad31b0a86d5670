from typing import Any

from django.db import migrations


def create_tables(apps: Any, schema_editor: Any) -> None:
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.store.postgres import PostgresStore

    from nace_review import db

    for kind in (PostgresSaver, PostgresStore):

        class InTransaction(kind):  # type: ignore[valid-type,misc]
            MIGRATIONS = [sql.replace(" CONCURRENTLY", "") for sql in kind.MIGRATIONS]

            def _cursor(self, *, pipeline: bool = False) -> Any:
                return db.cursor()

        InTransaction(None).setup()


class Migration(migrations.Migration):
    dependencies = [("worker", "0001_initial")]
    operations = [migrations.RunPython(create_tables)]
