import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0002_decisions"),
        ("notifications", "0002_encrypt_channels"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SlackCode",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="channel",
            name="conversation",
            field=models.CharField(
                blank=True,
                default="",
                help_text="For a Slack app. It is like C0123456789, at the foot of the channel's details.",
                max_length=40,
                verbose_name="Slack channel ID",
            ),
        ),
        migrations.AddField(
            model_name="channel",
            name="paused_until",
            field=models.DateTimeField(default=django.utils.timezone.now, editable=False),
        ),
        migrations.AlterField(
            model_name="channel",
            name="kind",
            field=models.CharField(
                choices=[
                    ("apprise", "Slack, Teams, email, ntfy and others (an Apprise URL)"),
                    ("webhook", "A signed webhook"),
                    ("slack", "A Slack app, with buttons to approve and reject"),
                ],
                default="apprise",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="channel",
            name="with_arguments",
            field=models.BooleanField(
                default=False,
                help_text="Secrets are masked, but the rest leaves this server. Without them, a message in Slack has no buttons.",
                verbose_name="include a call's arguments",
            ),
        ),
        migrations.CreateModel(
            name="SlackLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("app", models.TextField()),
                ("team", models.TextField(verbose_name="workspace")),
                ("member", models.TextField(verbose_name="member ID")),
                ("name", models.TextField(blank=True, verbose_name="name in Slack")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="linked"),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="account",
                    ),
                ),
            ],
            options={
                "verbose_name": "Slack link",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("app", "team", "member"), name="slack_user_linked_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SlackMessage",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("conversation", models.TextField()),
                ("ts", models.TextField(blank=True)),
                ("has_buttons", models.BooleanField(default=False)),
                ("state", models.TextField(blank=True)),
                ("settled_at", models.DateTimeField(null=True)),
                (
                    "call",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.call",
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="notifications.channel",
                    ),
                ),
                (
                    "update",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="notifications.delivery",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["channel", "settled_at"], name="slack_message_watched")
                ],
            },
        ),
        migrations.AlterField(
            model_name="delivery",
            name="event",
            field=models.TextField(
                choices=[
                    ("call.held", "Call held"),
                    ("call.due", "Reminder"),
                    ("interrupt.raised", "Question"),
                    ("call.handed", "Call handed over"),
                    ("interrupt.handed", "Question handed over"),
                    ("run.ended", "Run ended"),
                    ("call.changed", "Slack message updated"),
                    ("test", "Test"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="notice",
            name="event",
            field=models.TextField(
                choices=[
                    ("call.held", "Call held"),
                    ("call.due", "Reminder"),
                    ("interrupt.raised", "Question"),
                    ("call.handed", "Call handed over"),
                    ("interrupt.handed", "Question handed over"),
                    ("run.ended", "Run ended"),
                    ("call.changed", "Slack message updated"),
                    ("test", "Test"),
                ]
            ),
        ),
    ]
