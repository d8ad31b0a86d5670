from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0006_proposed_changes"),
    ]

    operations = [
        migrations.AlterField(
            model_name="agent",
            name="kind",
            field=models.CharField(
                choices=[
                    ("graph", "A graph or function from the agents folder"),
                    ("made", "Made here, from a model and MCP servers"),
                    ("front_desk", "A front desk, which sends requests to other agents"),
                    ("example", "The bundled example"),
                    ("outside", "An outside process"),
                ],
                default="graph",
                max_length=20,
            ),
        ),
    ]
