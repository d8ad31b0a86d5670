from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("agents", "0002_former_secrets")]

    operations = [migrations.RenameModel("Survey", "Inspection")]
