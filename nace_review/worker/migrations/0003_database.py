from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("worker", "0002_langgraph_tables"),
    ]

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
    ]
