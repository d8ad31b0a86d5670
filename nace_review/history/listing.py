"""Copies calls into `Listing` and counts them into `Tally`, in batches, behind the ledger."""

from __future__ import annotations

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from gate.core.verdict import Basis
from nace_review import db
from nace_review.history.filters import LONGEST_NAME
from nace_review.history.ids import FIRST, id_at
from nace_review.history.models import Listing, Progress, Stage, Tally
from nace_review.ledger.models import JOINS, Call

UNRULED = (Basis.UNGATED, Basis.INVALID)  # such a call never came before the policy
LEDGERS_OWN = (
    *(Basis.REPEAT, Basis.UNKNOWN_OUTCOME, Basis.REPLAY, Basis.AGENT_ASKS, Basis.COVERED),
    *(Basis.TOOL_CHANGED, Basis.RESTORED, *UNRULED),
)
BATCH = 2000
# A call can commit after one with a later id, so the first pass stays a little behind the clock.
# The second picks up what an outage or a wrong clock delayed for longer.
LAGS = {"first": timedelta(seconds=5), "second": timedelta(hours=1)}
HOURS_KEPT = timedelta(days=2)
# The upper ends of the histograms' bars. Tallies hold places in these lists.
WAIT_SECONDS = (10, 30, 60, 300, 900, 3600, 4 * 3600, 86400)
JUDGE_MILLISECONDS = (100, 200, 400, 800, 1600, 3200, 6400)
_LOCK = 0x4E41_4345_4C49_5354

_STAGE = """CASE
    WHEN c.status = 'pending' THEN 0
    WHEN c.execution = 'succeeded' OR c.status NOT IN ('allowed', 'approved', 'edited') THEN 2
    WHEN c.execution IN ('started', 'unknown') AND r.finished_at > now() - interval '1 day' THEN 1
    WHEN r.finished_at IS NULL THEN 1 ELSE 2
END"""


def words_sql(call: str) -> str:
    """What a search looks in. The reason for an allow is the same few words on most calls."""
    reason = f"CASE WHEN {call}.status != 'allowed' THEN {call}.reason END"
    said = f"(SELECT left(message, 2000) FROM ledger_decision WHERE id = {call}.decision_id)"
    parts = f"left({call}.name, 300), {call}.search, left({reason}, 1000), {said}"
    return f"history_words(concat_ws(' ', {parts}))"


def _place(value: str, bounds: tuple[int, ...]) -> str:
    return f"width_bucket({value}, ARRAY{list(bounds)}::float[])::text"


_COPY = f"""
WITH seen AS MATERIALIZED (
    SELECT c.id, c.created_at, judgement.risk, c.agent_id, r.starter_id, {_STAGE} AS stage,
        left(c.name, {LONGEST_NAME}) AS name, c.status, c.execution,
        CASE WHEN faults IS NULL THEN coalesce(reviewer, '') ELSE '' END AS decided_by,
        {words_sql("c")} AS words, c.ruling, c.basis, l.id IS NULL AS new,
        c.ruling = 'ask' AND c.status != 'pending' AND coalesce(l.stage, 0) = 0 AS answered,
        coalesce(c.decided_at, c.created_at) AS answered_at,
        greatest(date_part('epoch', c.decided_at - c.created_at), 0) AS wait,
        c.status IN ('approved', 'edited', 'rejected', 'responded') AS by_person,
        milliseconds AS ms, input_tokens AS input, output_tokens AS output
    FROM ledger_call c JOIN runs_run r ON r.id = c.run_id {JOINS}
    LEFT JOIN history_listing l ON l.id = c.id AND l.id = ANY(%(ids)s)
    WHERE c.id = ANY(%(ids)s)
), listed AS (
    INSERT INTO history_listing
        (id, created_at, risk, agent_id, starter, stage, name, status, execution, decided_by, words)
    SELECT id, created_at, risk, agent_id, starter_id, stage, name, status, execution, decided_by,
        words
    FROM seen ORDER BY id
    ON CONFLICT (id) DO UPDATE SET stage = excluded.stage, status = excluded.status,
        execution = excluded.execution, decided_by = excluded.decided_by, words = excluded.words
)
INSERT INTO history_tally (span, start, agent_id, measure, label, outcome, count, total)
SELECT span, date_trunc(span, at, 'UTC'), agent_id, measure, label, outcome, count(*), sum(amount)
FROM seen, LATERAL (VALUES
    (new AND basis != ALL(%(unruled)s), created_at, 'ruling', ruling, '', 0),
    (new AND basis = ANY(%(unruled)s), created_at, 'unruled', basis, '', 0),
    (new AND risk IS NOT NULL, created_at, 'latency', {_place("ms", JUDGE_MILLISECONDS)}, '', ms),
    (new AND risk IS NOT NULL, created_at, 'tokens', 'input', '', input),
    (new AND risk IS NOT NULL, created_at, 'tokens', 'output', '', output),
    (new AND basis = 'judge_failed', created_at, 'failure', '', '', 0),
    (answered, answered_at, 'answered', '', status, 0),
    (answered AND by_person, answered_at, 'wait', {_place("wait", WAIT_SECONDS)}, '', wait),
    (answered AND by_person AND risk IS NOT NULL, answered_at, 'band',
        least(floor(risk * 10), 9)::text, status, 0),
    (answered AND basis != ALL(%(own)s), answered_at, 'tool', name, status, wait)
) AS fact (holds, at, measure, label, outcome, amount), unnest(ARRAY['hour', 'day']) AS span
WHERE holds AND (span = 'day' OR at > %(recent)s)
GROUP BY 1, 2, 3, 4, 5, 6
ON CONFLICT (span, start, agent_id, measure, label, outcome) DO UPDATE
SET count = history_tally.count + excluded.count, total = history_tally.total + excluded.total
"""
_MOVED = f"""
(SELECT id FROM history_listing WHERE stage = 0
    EXCEPT SELECT id FROM ledger_call WHERE status = 'pending')
UNION ALL
SELECT id FROM history_listing l WHERE stage = 1 AND 1 != (
    SELECT {_STAGE} FROM ledger_call c JOIN runs_run r ON r.id = c.run_id WHERE c.id = l.id
)
LIMIT %s
"""


def listed_up_to(name: str = "first") -> UUID:
    return Progress.objects.filter(name=name).values_list("position", flat=True).first() or FIRST


def take_turn() -> bool:
    """One transaction at a time writes listings, so that no call is counted twice."""
    return bool(db.query("SELECT pg_try_advisory_xact_lock(%s) AS mine", [_LOCK])[0]["mine"])


@transaction.atomic
def catch_up(batch: int = BATCH) -> bool:
    """Does one batch of each kind of work, and says whether more is waiting."""
    if not take_turn():
        return False
    moved = [row["id"] for row in db.query(_MOVED, [batch])]
    copy(moved)
    behind = _advance("first", Call.objects.all(), batch)
    checkable = min(listed_up_to(), id_at(timezone.now() - LAGS["second"]))
    _advance("second", Call.objects.filter(id__lte=checkable), batch)
    return behind or len(moved) == batch


def _advance(name: str, calls: Any, batch: int) -> bool:
    start = listed_up_to(name)
    ids = list(calls.filter(id__gt=start).order_by("id").values_list("id", flat=True)[:batch])
    if not ids:
        return False
    listed = Listing.objects.filter(id__range=(ids[0], ids[-1])).values_list("id", flat=True)
    copy(sorted(set(ids) - set(listed)))
    position = max(start, min(ids[-1], id_at(timezone.now() - LAGS[name])))
    Progress(name, position).save()
    return len(ids) == batch and position == ids[-1]


def copy(ids: list[UUID]) -> None:
    """Brings these calls' listings up to date. Call it after `take_turn`."""
    if ids:
        recent = timezone.now() - HOURS_KEPT
        with db.cursor() as cursor:
            params = {"ids": ids, "recent": recent, "own": [str(each) for each in LEDGERS_OWN]}
            params["unruled"] = [str(each) for each in UNRULED]
            cursor.execute(_COPY, params, prepare=False)
        Tally.objects.filter(span="hour", start__lt=recent).delete()


def reopen(run_id: UUID, **kwargs: Any) -> None:
    """A failed run's calls count as over, until the run goes on."""
    db.query("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
    calls = Call.objects.filter(run=run_id).values("id")
    Listing.objects.filter(id__in=calls, stage=Stage.OVER).update(stage=Stage.OPEN)
