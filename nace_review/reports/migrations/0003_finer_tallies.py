from django.db import migrations

# What is known only by its day in UTC goes to that day's noon, the same date in most zones.
# What is known by its hour is taken out of that again.
QUARTERS = """
INSERT INTO history_tally (span, start, agent_id, measure, label, outcome, count, total)
SELECT 'quarter', at, agent_id, measure, label, outcome, sum(sign * count), sum(sign * total)
FROM history_tally, LATERAL (VALUES
    ('hour', start, 1),
    ('hour', date_trunc('day', start, 'UTC') + interval '12 hours', -1),
    ('day', start + interval '12 hours', 1)
) AS part (source, at, sign)
WHERE span = source AND start > now() - interval '92 days'
GROUP BY 2, 3, 4, 5, 6 HAVING sum(sign * count) > 0
"""
MINUTES = "UPDATE history_tally SET span = 'minute' WHERE span = 'hour'"


class Migration(migrations.Migration):
    dependencies = [("history", "0002_words")]
    operations = [
        migrations.RunSQL(
            [QUARTERS, MINUTES], "DELETE FROM history_tally WHERE span IN ('minute', 'quarter')"
        )
    ]
