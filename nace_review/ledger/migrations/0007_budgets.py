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
"""


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0004_deployment"),
        ("ledger", "0006_kinds"),
        ("runs", "0004_what_a_run_keeps_alive"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="decision",
            name="over_budget",
            field=nace_review.fields.ExactJSON(null=True),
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
        migrations.RunSQL([FUNCTIONS], "DROP FUNCTION ledger_reserve, ledger_spent"),
    ]
