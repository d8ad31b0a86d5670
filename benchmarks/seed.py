"""Fills the configured database with past and pending calls of four invented agents.

    NACE_REVIEW_DATA_DIR=$(mktemp -d) python -m benchmarks.seed --past 50000 --pending 200

From another benchmark, once Django is set up and the database is running: `seed(past, pending)`.
The rows have no checkpoints, so their runs can be listed and decided but not resumed.
"""

import argparse
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

CALLS_A_RUN = 4
CHUNK = 100_000
DAYS = 90
BRIEFS = 2000  # the latest past calls get a brief; every pending one does
AGENTS = ("billing", "helpdesk", "ops", "research")
# A tool, its weight, and the lowest and highest risk that it is given.
TOOLS = (
    ("look_up_order", 26, 0.0, 0.2),
    ("search_docs", 20, 0.0, 0.15),
    ("read_ticket", 16, 0.0, 0.2),
    ("get_customer", 12, 0.0, 0.3),
    ("add_note", 8, 0.05, 0.45),
    ("send_email", 7, 0.15, 0.7),
    ("issue_refund", 4, 0.3, 0.85),
    ("close_ticket", 3, 0.3, 0.55),
    ("update_address", 2, 0.25, 0.7),
    ("delete_customer", 1, 0.55, 1.0),
    ("sign_in", 1, 0.1, 0.5),
)
SCHEMA = {
    "type": "object",
    "properties": {
        "customer": {"type": "string"},
        "order": {"type": "string"},
        "amount": {"type": "number"},
        "note": {"type": "string"},
    },
}

_DRAWS = """
CREATE TEMPORARY TABLE draws ON COMMIT DROP AS
WITH numbered AS MATERIALIZED (
    SELECT n, n / %(each)s * %(each)s AS first, 1 + floor(random() * 100)::int AS tool,
        random() AS a, random() AS b, random() AS c,
        %(end)s::timestamptz - (%(total)s - n) * %(step)s::interval AS at
    FROM generate_series(%(from)s::int, %(to)s - 1) n
), scored AS (
    SELECT *, (%(names)s::text[])[tool] AS name,
        round(((%(low)s::float[])[tool] + a * a * (%(span)s::float[])[tool])::numeric, 4) AS score,
        1 + abs(hashint4(first)) %% 7 %% 4 AS agent, c > 0.998 AND NOT %(held)s AS failed
    FROM numbered
), ruled AS (
    SELECT *, CASE WHEN %(held)s THEN 0.4 + score * 0.3 WHEN NOT failed THEN score END AS risk,
        CASE WHEN %(held)s THEN 'ask' WHEN failed OR score >= 0.75 THEN 'block'
            WHEN score >= 0.4 THEN 'ask' ELSE 'allow' END AS ruling
    FROM scored
)
SELECT *, pg_temp.id_at(at, n) AS id, pg_temp.id_at(at - (n - first) * %(step)s, first) AS run,
    (%(agents)s::bigint[])[agent] AS agent_id, (%(policies)s::bigint[])[agent] AS policy_id,
    CASE WHEN %(held)s THEN 'pending' WHEN ruling != 'ask' THEN ruling || 'ed'
        WHEN c < 0.02 THEN 'expired' WHEN name = 'close_ticket' OR b > (risk - 0.36) * 1.3
        THEN 'approved' WHEN c < 0.3 THEN 'edited' ELSE 'rejected' END AS status,
    format('{"customer":"%%s%%s@example.com","order":"A-%%s","amount":%%s,"note":"%%s"}',
        (ARRAY['ana', 'bo', 'chen', 'dara', 'eli'])[1 + n %% 5], abs(hashint4(first)) %% 9000,
        100000 + first, round((b * 900)::numeric, 2),
        (ARRAY['The parcel came damaged', 'Charged twice for one order', 'Asked for an invoice',
            'Moved to a new address', 'Cannot sign in', 'Wants to cancel the plan'])[1 + n %% 6]
    ) AS args
FROM ruled
"""
_ID_AT = """
CREATE OR REPLACE FUNCTION pg_temp.id_at(at timestamptz, n int) RETURNS uuid LANGUAGE sql AS $$
SELECT (lpad(to_hex((date_part('epoch', at) * 1000)::bigint), 12, '0') || '70008'
    || lpad(to_hex(n), 15, '0'))::uuid $$
"""
_CLEARED = "status IN ('allowed', 'approved', 'edited')"
_BY_A_PERSON = "status IN ('approved', 'edited', 'rejected')"
_DECIDED = "least(now(), at + exp(b * c * 9 + 1.5) * interval '1 second')"
_THREAD = {"id": "run::text", "agent_id": "agent_id", "created_at": "at"}
_RUN = {
    "id": "run",
    "agent_id": "agent_id",
    "thread_id": "run::text",
    "status": "CASE WHEN status = 'pending' THEN 'waiting' ELSE 'succeeded' END",
    "input": """'{"messages":[{"role":"user","content":"Please sort out my order."}]}'""",
    "started_by": "'system'",
    "created_at": "at",
    "queued_at": "at",
    "finished_at": "CASE WHEN status != 'pending' THEN at + interval '1 minute' END",
}
_CALL = {
    **{name: name for name in ("id", "agent_id", "policy_id", "name", "args", "ruling")},
    "run_id": "run",
    "key": "md5(n::text)",
    "created_at": "at",
    "tool_call_id": "'call_' || n",
    "likeness": "md5(args)",
    "search": "args",
    "status": "status",
    "basis": "CASE WHEN failed THEN 'judge_failed' WHEN ruling = 'allow' THEN 'low_risk'"
    " ELSE 'risk' END",
    "reason": """CASE WHEN failed THEN 'The judge failed: it did not answer in time.'
        WHEN ruling = 'allow' THEN 'It is below every threshold.'
        WHEN ruling = 'ask' THEN 'Its risk, ' || round(risk, 2) || ', needs a person from 0.4 up.'
        ELSE 'Its risk, ' || round(risk, 2) || ', reaches the limit of 0.75.' END""",
    "planted": "false",
    "concern": "coalesce(risk, 0)",
    "deadline": "CASE WHEN status = 'pending' THEN now() + interval '30 days' END",
    "decision_id": f"CASE WHEN {_BY_A_PERSON} THEN id END",
    "decided_at": f"CASE WHEN ruling = 'ask' AND status != 'pending' THEN {_DECIDED} END",
    "edited_args": """CASE WHEN status = 'edited' THEN replace(args, '"A-', '"B-') END""",
    "execution": f"CASE WHEN NOT {_CLEARED} THEN 'not_run' WHEN b < 0.01 THEN 'failed'"
    " ELSE 'succeeded' END",
    "started_at": f"CASE WHEN status = 'allowed' THEN at WHEN {_CLEARED} THEN {_DECIDED} END",
    "marked": "CASE WHEN status = 'allowed' AND c < 0.005 THEN 'sampled'"
    " WHEN c < 0.0051 AND status != 'pending' THEN 'wrong' ELSE '' END",
}
_DECISION = {
    "id": "id",
    "call_id": "id",
    "type": "CASE status WHEN 'approved' THEN 'approve' ELSE left(status, -2) END",
    "reviewer": "'reviewer' || n % 5",
    "created_at": _DECIDED,
    "message": "CASE WHEN status = 'rejected' THEN 'The customer did not ask for it.' ELSE '' END",
}
_JUDGEMENT = {
    "call_id": "id",
    "risk": "risk",
    "p_destructive": "round(risk * 0.6, 4)",
    "p_matches_request": "round((1 - b * 0.4)::numeric, 4)",
    "risk_levels": "ARRAY[1 - risk, 0, 0, 0, risk]",
    "model": "'seeded'",
    "request_id": "'r' || n",
    "input_tokens": "(600 + b * 2000)::int",
    "output_tokens": "12",
    "milliseconds": "round((90 + 900 * b * c * c)::numeric, 1)",
    "error": "CASE WHEN failed THEN 'it did not answer in time.' ELSE '' END",
}
_RESULT = {
    "call_id": "id",
    "created_at": "at",
    "shown": """'{"text":"Done: order A-' || first || '."}'""",
}
_REQUEST = "Please sort out my order."
_BRIEF = {
    "call_id": "id",
    "schema": f"'{json.dumps(SCHEMA)}'",
    "original_request": f"'{json.dumps(_REQUEST)}'",
    "latest_request": f"'{json.dumps(_REQUEST)}'",
    "conversation": f"'{json.dumps([{'role': 'user', 'text': _REQUEST}])}'",
    "sent": f"""'{{"original_request":"{_REQUEST}","tool_call":{{"name":"' || name || '","args":'
        || args || '}}}}'""",
}


def seed(past: int, pending: int = 0, *, listed: bool = True) -> None:
    """With `listed`, history's own tables are brought up to date too, as a server would."""
    from datetime import timedelta

    from django.db import connection, transaction
    from django.utils import timezone

    from nace_review.ledger.models import Brief, Call, Decision, Judgement, Result
    from nace_review.reports import listing
    from nace_review.reports.models import Progress
    from nace_review.runs.models import Run, Thread

    tools = [tool for tool in TOOLS for _ in range(tool[1])]
    agents, end = _agents(), timezone.now() - timedelta(seconds=10)
    shared = {
        "names": [name for name, *_ in tools],
        "low": [low for _, _, low, _ in tools],
        "span": [high - low for _, _, low, high in tools],
        "agents": [agent.id for agent in agents],
        "policies": [agent.policy_id for agent in agents],
        "end": end,
    }
    # Pending calls are numbered after the past ones, so that no two get the same id.
    for held, start, count, days in ((False, 0, past, DAYS), (True, past, pending, 0.5)):
        total = start + count
        for low in range(start, total, CHUNK):
            params = shared | {
                "held": held,
                "each": 1 if held else CALLS_A_RUN,
                "from": low,
                "to": min(low + CHUNK, total),
                "total": total,
                "step": timedelta(days=days) / count,
            }
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute(_ID_AT)
                cursor.execute("SELECT setseed(%s)", [low / 2**31])
                cursor.execute(_DRAWS, params)
                cursor.execute(_insert(Thread, _THREAD, "n = first"))
                cursor.execute(_insert(Run, _RUN, "n = first"))
                cursor.execute(_insert(Call, _CALL, "true"))
                cursor.execute(_insert(Decision, _DECISION, _BY_A_PERSON))
                cursor.execute(_insert(Judgement, _JUDGEMENT, "true"))
                cursor.execute(_insert(Result, _RESULT, _CLEARED))
                cursor.execute(_insert(Brief, _BRIEF, f"n >= {past - BRIEFS}"))
                cursor.execute("DROP TABLE draws")
    Progress.objects.all().delete()  # the new ids lie behind where the listing had got to
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
        while listed and listing.catch_up():
            pass
        if not connection.in_atomic_block:
            cursor.execute("VACUUM ANALYZE")


def _agents() -> list:
    from nace_review.accounts.actor import SYSTEM
    from nace_review.agents.actions import ensure_outside_agent
    from nace_review.agents.models import Tool

    agents = [ensure_outside_agent(slug, acting_user=SYSTEM) for slug in AGENTS]
    tools = [Tool(agent=agent, name=name, schema=SCHEMA) for agent in agents for name, *_ in TOOLS]
    Tool.objects.bulk_create(tools, ignore_conflicts=True)
    return agents


def _insert(model, given: dict[str, str], where: str) -> str:
    """Any column that is not given takes its field's default."""
    from django.db import connection
    from psycopg.sql import quote

    values = {
        field.column: given.get(field.column)
        or quote(field.get_db_prep_save(field.get_default(), connection))
        for field in model._meta.concrete_fields
    }
    columns = ", ".join(f'"{column}"' for column in values)
    select = f"SELECT {', '.join(values.values())} FROM draws WHERE {where}"
    return f"INSERT INTO {model._meta.db_table} ({columns}) {select}"


@contextmanager
def database() -> Iterator[None]:
    """Sets Django up, with the configured database running and migrated."""
    import django

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "nace_review.settings")
    django.setup()
    from nace_review.server.database import migrate, running

    with running():
        migrate()
        yield


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--past", type=int, default=50_000)
    parser.add_argument("--pending", type=int, default=200)
    options = parser.parse_args()
    if not {"NACE_REVIEW_DATA_DIR", "NACE_REVIEW_DATABASE_URL"} & os.environ.keys():
        parser.error("set NACE_REVIEW_DATA_DIR, so that these calls stay out of your own data")
    with database():
        seed(options.past, options.pending)
