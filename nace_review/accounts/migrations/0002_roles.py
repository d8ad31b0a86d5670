from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial"), ("auth", "0012_alter_user_first_name_max_length")]

    operations = [
        migrations.RunSQL(
            "INSERT INTO auth_group (name) VALUES ('reviewer'), ('operator'), ('developer') "
            "ON CONFLICT DO NOTHING",
            migrations.RunSQL.noop,
        )
    ]
