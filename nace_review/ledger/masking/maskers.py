"""Finding the secrets of a thread."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from gate.masking.credentials import WORDS
from gate.masking.masker import MARKS, USUAL, Masker, schema_secrets
from nace_review import db
from nace_review.agents.models import INPUT, read_policy
from nace_review.ledger.models import Call

_SQL = db.statements(__file__, words=WORDS, named=f"""'(?:{WORDS})[^"]{{0,20}}":'""")


def marks_of(agent_ids: Iterable[int]) -> dict[int, tuple[str, ...]]:
    """For each agent, what its policy, its tools' schemas and its input's schema mark secret."""
    return {row["id"]: _marks_in(row) for row in _agents(agent_ids)}


def _agents(ids: Iterable[int]) -> list[dict[str, Any]]:
    return db.query(_SQL.marks, {"agents": list(set(ids)), "marks": MARKS.pattern})


def _marks_in(agent: dict[str, Any]) -> tuple[str, ...]:
    schemas = [*agent["tools"], (INPUT, agent["input"] or "{}")]
    marked = (pattern for name, schema in schemas for pattern in _marked(name, schema))
    return (*read_policy(agent["document"]).secret, *marked)


def thread_maskers(thread_ids: Collection[str]) -> dict[str, Masker]:
    maskers = {thread: Masker(()) for thread in thread_ids}
    if not maskers:
        return {}
    threads = db.query(_SQL.threads, {"threads": list(maskers), "marks": MARKS.pattern})
    marks = marks_of(row["agent_id"] for row in threads)
    for row in threads:
        masker = maskers[row["id"]]
        masker.include((*marks.get(row["agent_id"], ()), *row["former"]))
        for patterns in row["recorded"]:
            masker.include(json.loads(patterns))
        for key, schema, answer in row["answers"]:
            name = answer_name(key)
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
        for row in db.query(_SQL.marked_values, wanted):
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
    found = db.query(
        _SQL.runs_with_secrets, {"runs": list(maskers), "marking": marking, "recorded": recorded}
    )
    by_thread = thread_maskers({row["thread_id"] for row in found})
    return maskers | {row["id"]: by_thread[row["thread_id"]] for row in found}


def masker_of(call: Call) -> Masker:
    return call_maskers([call])[str(call.run_id)]


def call_maskers(calls: Sequence[Call]) -> dict[str, Masker]:
    return run_maskers([(call.run_id, call.agent_id, bool(call.secret)) for call in calls])


@lru_cache(maxsize=1024)
def _marked(name: str, schema: str) -> tuple[str, ...]:
    return schema_secrets(name, json.loads(schema))


def answer_name(interrupt_id: Any) -> str:
    return f"(answer {interrupt_id})"
