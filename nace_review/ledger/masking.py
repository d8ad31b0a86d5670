"""The one way in which stored secrets are hidden from whoever reads them.

A value travels: from the user's words into an argument, a result, a later call. So a masker knows
all the secrets of a thread: by every mark that has applied since it began, and by the usual names.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from operator import getitem
from typing import Any

from django.utils.crypto import salted_hmac

from gate.core.values import as_text
from gate.masking.credentials import WORDS
from gate.masking.masker import MARKS, MASK, USUAL, Masker, schema_secrets
from nace_review import db
from nace_review.agents.models import INPUT, read_policy
from nace_review.ledger.models import Brief, Call
from nace_review.ledger.returned_edits import masked_return
from nace_review.runs.models import Interrupt

RECENT = 1000  # calls of a run that are read for the usual names; a process may make millions

_NAMED = f"""'(?:{WORDS})[^"]{{0,20}}":'"""  # JSON that may have a usual secret name as a key

# An array goes in as a subquery. If Postgres saw its length, it would plan every execution anew.
_MARKS = """
SELECT a.id, p.document, CASE WHEN a.input_schema ~ %(marks)s THEN a.input_schema END AS input,
    ARRAY(SELECT ARRAY[name, schema] FROM agents_tool WHERE agent_id = a.id AND schema ~ %(marks)s)
        AS tools,
    EXISTS (SELECT FROM agents_formersecret WHERE agent_id = a.id) AS had_marks,
    (SELECT true FROM ledger_call WHERE secret <> '[]' ORDER BY run_id LIMIT 1) AS any_recorded
FROM agents_agent a LEFT JOIN agents_policyversion p ON p.id = a.policy_id
WHERE a.id = ANY((SELECT %(agents)s::bigint[])::bigint[])
"""
# A call is recorded with the patterns of those before it, so the latest have them all.
_RECORDED = f"""runs_run r, LATERAL (
    SELECT * FROM ledger_call WHERE run_id = r.id AND secret <> '[]' ORDER BY id DESC LIMIT {RECENT}
) c"""
_THREADS = f"""
SELECT t.id, t.agent_id,
    ARRAY(SELECT DISTINCT c.secret FROM {_RECORDED} WHERE r.thread_id = t.id) AS recorded,
    ARRAY(SELECT pattern FROM agents_formersecret
        WHERE agent_id = t.agent_id AND until >= t.created_at) AS former,
    ARRAY(SELECT ARRAY[i.id::text, coalesce(i.response_schema, '{{}}'), coalesce(i.answer, 'null')]
        FROM runs_run r JOIN runs_interrupt i ON i.run_id = r.id
        WHERE r.thread_id = t.id AND (i.response_schema ~ %(marks)s OR i.answer ~* {_NAMED})
    ) AS answers,
    ARRAY(SELECT given FROM runs_run, unnest(ARRAY[input, context]) given
        WHERE thread_id = t.id AND CASE WHEN octet_length(given) < 100000 THEN given ~* {_NAMED} END
    ) AS given
FROM runs_thread t WHERE t.id = ANY((SELECT %(threads)s::text[])::text[])
"""
_BEARERS = f"""
SELECT r.thread_id, c.name, c.args, c.edited_args
FROM runs_run r JOIN ledger_call c ON c.run_id = r.id
WHERE r.thread_id = ANY(%(threads)s) AND c.name ^@ ANY(%(starts)s)
UNION ALL
SELECT r.thread_id, c.name, c.args, c.edited_args FROM {_RECORDED}
WHERE r.thread_id = ANY(%(with_usual)s) AND concat(c.args, c.edited_args) ~* '{WORDS}'
UNION ALL
SELECT thread_id, %(input)s, input, NULL FROM runs_run WHERE thread_id = ANY(%(with_input)s)
"""
_RUNS = """
SELECT id::text, thread_id FROM runs_run own
WHERE id = ANY(%(runs)s::uuid[]) AND (
    agent_id = ANY(%(marking)s::bigint[]) OR id = ANY(%(recorded)s::uuid[]) OR (
    SELECT true FROM runs_run r, LATERAL (
        SELECT FROM ledger_call WHERE run_id = r.id AND secret <> '[]' ORDER BY id LIMIT 1
    ) c WHERE r.thread_id = own.thread_id LIMIT 1
))
"""


def fingerprint(digest: str) -> str:
    """For the audit log: a plain digest would give a short secret away to whoever guesses."""
    return salted_hmac(__name__, digest, algorithm="sha256").hexdigest()


def marks_of(agent_ids: Iterable[int]) -> dict[int, tuple[str, ...]]:
    """For each agent, what its policy, its tools' schemas and its input's schema mark secret."""
    return {row["id"]: _marks_in(row) for row in _agents(agent_ids)}


def _agents(ids: Iterable[int]) -> list[dict[str, Any]]:
    return db.query(_MARKS, {"agents": list(set(ids)), "marks": MARKS.pattern})


def _marks_in(agent: dict[str, Any]) -> tuple[str, ...]:
    schemas = [*agent["tools"], (INPUT, agent["input"] or "{}")]
    marked = (pattern for name, schema in schemas for pattern in _marked(name, schema))
    return (*read_policy(agent["document"]).secret, *marked)


def thread_maskers(thread_ids: Collection[str]) -> dict[str, Masker]:
    maskers = {thread: Masker(()) for thread in thread_ids}
    if not maskers:
        return {}
    threads = db.query(_THREADS, {"threads": list(maskers), "marks": MARKS.pattern})
    marks = marks_of(row["agent_id"] for row in threads)
    for row in threads:
        masker = maskers[row["id"]]
        masker.include((*marks.get(row["agent_id"], ()), *row["former"]))
        for patterns in row["recorded"]:
            masker.include(json.loads(patterns))
        for key, schema, answer in row["answers"]:
            name = _answer_name(key)
            masker.include(schema_secrets(name, json.loads(schema), under="value"))
            masker.marked(name, {"value": json.loads(answer)})
        masker.marked(INPUT, list(map(json.loads, row["given"])))
    if marked := {thread: each.patterns for thread, each in maskers.items() if each.patterns}:
        wanted = {
            "threads": list(marked),
            "starts": list({re.split(r"[.*?\[]", p)[0] for p in set().union(*marked.values())}),
            "with_usual": [thread for thread in marked if USUAL in marked[thread]],
            "input": INPUT,
            "with_input": [t for t in marked if any(p.startswith(INPUT) for p in marked[t])],
        }
        for row in db.query(_BEARERS, wanted):
            for args in filter(None, (row["args"], row["edited_args"])):
                maskers[row["thread_id"]].marked(row["name"], json.loads(args))
    return maskers


def thread_masker(thread_id: str) -> Masker:
    return thread_maskers([thread_id])[thread_id]


def run_maskers(calls: Collection[tuple[Any, int, bool]]) -> dict[str, Masker]:
    """Takes each call's run, its agent, and whether it was recorded with any pattern.

    Gives the maskers by run. Most threads have no secrets, and are not even read.
    """
    maskers = {run: Masker(()) for run in {str(run) for run, _, _ in calls}}
    agents = _agents(agent for _, agent, _ in calls) if calls else []
    marking = [row["id"] for row in agents if row["had_marks"] or _marks_in(row)]
    if not (marking or any(row["any_recorded"] for row in agents)):
        return maskers
    recorded = [str(run) for run, _, recorded in calls if recorded]
    found = db.query(_RUNS, {"runs": list(maskers), "marking": marking, "recorded": recorded})
    by_thread = thread_maskers({row["thread_id"] for row in found})
    return maskers | {row["id"]: by_thread[row["thread_id"]] for row in found}


def masker_of(call: Call) -> Masker:
    return _call_maskers([call])[str(call.run_id)]


def conceal(calls: Sequence[Call]) -> set[Any]:
    """Masks the calls in place, and their briefs if those were fetched. Never save one afterwards.

    Returns the ids of those that may have had a secret.
    """
    maskers = _call_maskers(calls)
    for call in calls:
        conceal_call(call, maskers[str(call.run_id)])
    return {call.id for call in calls if maskers[str(call.run_id)].met}


def conceal_call(call: Call, masker: Masker) -> None:
    for args in (call.args, call.edited_args):
        masker.marked(call.name, args)
    call.returned = masked_return(call, masker)
    if brief := call._state.fields_cache.get("brief"):
        _conceal_brief(brief, call, masker)
    call.args = masker.args(call.name, call.args)
    call.edited_args = masker.args(call.name, call.edited_args)
    _conceal_text(call, masker, "reason")
    call.mask = masker.text


def conceal_interrupt(interrupt: Interrupt, masker: Masker) -> None:
    answer = {"value": interrupt.answer}
    interrupt.answer = masker.args(_answer_name(interrupt.id), answer)["value"]
    interrupt.response_schema = _captions(interrupt.response_schema, masker)
    _conceal_text(interrupt, masker, "value", "error")


def masked_message(message: dict[str, Any], masker: Masker) -> dict[str, Any]:
    """Takes a `gate.core.messages.Message` as JSON."""
    made = _quoted_calls(list(message.get("tool_calls", ())), masker)
    return message | {"tool_calls": made, "text": masker.text(message["text"])}


def _call_maskers(calls: Sequence[Call]) -> dict[str, Masker]:
    return run_maskers([(call.run_id, call.agent_id, bool(call.secret)) for call in calls])


@lru_cache(maxsize=1024)
def _marked(name: str, schema: str) -> tuple[str, ...]:
    return schema_secrets(name, json.loads(schema))


def _answer_name(interrupt_id: Any) -> str:
    return f"(answer {interrupt_id})"


def _conceal_text(row: Any, masker: Masker, *names: str) -> None:
    for name in vars(row).keys() & names:  # reading a deferred field would fetch it
        setattr(row, name, masker.text(getattr(row, name)))


def _conceal_brief(brief: Brief, call: Call, masker: Masker) -> None:
    """It was masked when it was written, but more may have become secret since."""

    def words() -> list[str]:
        said = (message["text"] for message in brief.conversation)
        return [brief.original_request, brief.latest_request, *said]

    before = words()
    # Calls go first, so that the masker has met their secrets before it reads any text.
    _quoted_calls(brief.conversation, masker)
    if "sent" in vars(brief):
        brief.sent = _quoted_calls(brief.sent, masker)
    brief.conversation = [masked_message(message, masker) for message in brief.conversation]
    _conceal_text(brief, masker, "original_request", "latest_request", "sent", "reasons", "notes")
    if not brief.evidence:
        return
    findings = brief.evidence["findings"]
    then, now = (each.args(call.name, call.args) for each in (Masker(call.secret), masker))
    newly_marked = then != now and not set(masker.patterns) <= set(call.secret)
    quoted = [[each["value"], _whole(each["passage"])] for each in findings]
    # A call from before the usual names were masked has its secrets among the findings.
    quotes_secret = any(_is_of_masked(each, now) for each in findings)
    if newly_marked or quotes_secret or before != words() or masker.text(quoted) != quoted:
        # A passage may have been cut in mid-secret, and a traced value may be a piece of one.
        kept = (each for each in findings if _still_shown(each, then, now, masker))
        brief.evidence = brief.evidence | {"findings": [each | {"passage": None} for each in kept]}


def _whole(passage: dict[str, str] | None) -> str:
    return passage["before"] + passage["match"] + passage["after"] if passage else ""


def _is_of_masked(finding: dict[str, Any], args: Any) -> bool:
    with suppress(LookupError, TypeError):
        return reduce(getitem, finding["steps"], args) == MASK != finding["value"]
    return False


def _still_shown(finding: dict[str, Any], then: Any, now: Any, masker: Masker) -> bool:
    name, value = next(iter(finding["steps"]), None), finding["value"]
    unchanged = then.get(name) == now.get(name) and not _is_of_masked(finding, now)
    return masker.text(value) == value and (unchanged or value in as_text(now.get(name)))


def _captions(schema: Any, masker: Masker) -> Any:
    """Only a schema's prose is masked: its defaults and choices are sent back as answers."""
    if isinstance(schema, list):
        return [_captions(item, masker) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: masker.text(item)
        if key in ("title", "description") and isinstance(item, str)
        else _captions(item, masker)
        for key, item in schema.items()
    }


def _quoted_calls(value: Any, masker: Masker) -> Any:
    """Masks by path wherever a call is quoted: a number or a short secret is not hunted in text."""
    if isinstance(value, list):
        return [_quoted_calls(item, masker) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("name"), str) and "args" in value:
        return value | {"args": masker.args(value["name"], value["args"])}
    if isinstance(value.get("name"), str) and isinstance(value.get("arguments"), str):
        with suppress(ValueError):  # a long one was cut, and is no longer JSON
            args = masker.args(value["name"], json.loads(value["arguments"]))
            return value | {"arguments": as_text(args)}
    return {key: _quoted_calls(item, masker) for key, item in value.items()}
