import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import nace_review.fields

# A statement sees the rows of when it began, even after it has waited for a lock. Each query of a
# volatile function sees them afresh, so `ledger_reserve` can lock an account and then read it.
FUNCTIONS = """
CREATE FUNCTION ledger_spent(wanted text, seconds int) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    since timestamptz := coalesce(clock_timestamp() - make_interval(secs => seconds), '-infinity');
BEGIN
    RETURN coalesce(
        (SELECT total FROM ledger_spend WHERE account = wanted ORDER BY at DESC, total DESC LIMIT 1)
        - (SELECT total - amount FROM ledger_spend WHERE account = wanted AND at > since
            ORDER BY at, total LIMIT 1),
        0);
END $$;

CREATE FUNCTION ledger_reserve(starting uuid, charges json) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    due record;
BEGIN
    FOR due IN
        SELECT * FROM json_to_recordset(charges)
            c (account text, amount numeric, seconds int, most numeric)
        ORDER BY account  -- so that no two calls wait for each other
    LOOP
        PERFORM pg_advisory_xact_lock(hashtextextended(due.account, 0));
        IF ledger_spent(due.account, due.seconds) + due.amount > due.most THEN
            RETURN false;
        END IF;
    END LOOP;
    INSERT INTO ledger_spend (call_id, account, amount, total, at, rolling)
    SELECT starting, c.account, c.amount, coalesce(last.total, 0) + c.amount,
        greatest(clock_timestamp(), last.at), c.seconds IS NOT NULL
    FROM json_to_recordset(charges) c (account text, amount numeric, seconds int)
    LEFT JOIN LATERAL (
        SELECT total, at FROM ledger_spend WHERE account = c.account
        ORDER BY at DESC, total DESC LIMIT 1
    ) last ON true
    WHERE c.amount > 0 ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

CREATE FUNCTION ledger_live_policy(agent bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended('policy', agent));
    RETURN (SELECT policy_id FROM agents_agent WHERE id = agent);
END $$;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0003_calls_with_usual_secrets"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="grant",
                        serialize=False,
                        to="ledger.call",
                    ),
                ),
                ("reviewer", models.TextField()),
                ("likeness", models.TextField(db_index=True)),
                ("until", models.DateTimeField()),
                ("used_by", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Viewing",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "card",
                        "name",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("card", models.UUIDField()),
                ("name", models.TextField()),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="approvals",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="assignee",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="escalate_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="escalated_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="needs",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="revision",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="call",
            name="turn",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("escalate_at__isnull", False), ("status", "pending")),
                fields=["escalate_at"],
                name="pending_escalation",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("turn__gt", "")), fields=["run", "turn"], name="call_turn"
            ),
        ),
        migrations.AddField(
            model_name="brief",
            name="seen",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="traits",
            field=nace_review.fields.ExactJSON(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="unsettles",
            field=models.BooleanField(null=True),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("unsettles", True)),
                fields=["run", "name"],
                name="call_unsettles",
            ),
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "call_id",
                        "account",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("account", models.TextField()),
                ("amount", nace_review.fields.AnyDecimal()),
                ("total", nace_review.fields.AnyDecimal()),
                ("at", models.DateTimeField()),
                ("rolling", models.BooleanField()),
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
            ],
        ),
        migrations.CreateModel(
            name="Standing",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="gave",
                        serialize=False,
                        to="ledger.call",
                    ),
                ),
                ("place", models.TextField()),
                ("span", models.TextField()),
                ("end_user", nace_review.fields.UntrustedText(null=True)),
                ("until", models.DateTimeField()),
                ("tool", nace_review.fields.UntrustedText()),
                ("tool_version", models.TextField(blank=True)),
                ("tool_digest", models.TextField()),
                ("when", nace_review.fields.UntrustedText(blank=True)),
                ("likeness", models.TextField(blank=True)),
                ("words", nace_review.fields.UntrustedText()),
                ("reviewer", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("revoked_by", models.TextField(blank=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="agents.agent",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="standing",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="ledger.standing",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("standing__isnull", False)),
                fields=["standing", "id"],
                name="call_standing",
            ),
        ),
        migrations.AddIndex(
            model_name="spend",
            index=models.Index(fields=["account", "at", "total"], name="spend_by_account"),
        ),
        migrations.AddIndex(
            model_name="spend",
            index=models.Index(
                condition=models.Q(("rolling", True)), fields=["at"], name="spend_by_age"
            ),
        ),
        migrations.AddIndex(
            model_name="standing",
            index=models.Index(
                condition=models.Q(("revoked_at__isnull", True)),
                fields=["place", "tool", "until"],
                name="standing_in_force",
            ),
        ),
        migrations.AddField(
            model_name="call",
            name="loss",
            field=nace_review.fields.UntrustedText(null=True),
        ),
        migrations.RunSQL(
            [FUNCTIONS], "DROP FUNCTION ledger_reserve, ledger_spent, ledger_live_policy"
        ),
        migrations.AddField(
            model_name="call",
            name="handed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("needs__isnull", False)), fields=["id"], name="call_with_quorum"
            ),
        ),
    ]
