"""Reviewing from a terminal. Agents and tools wrote much of this, so every line is escaped."""

from __future__ import annotations

import json
import shlex
from argparse import Namespace
from itertools import chain
from typing import Any
from urllib.parse import urlencode

from gate.core.text import printable
from gate.errors import GateError
from gate.remote.server import Server

SECONDS = 30
LISTED_ARGS = 200  # characters; `explain` shows them all
_ORIGINS = {
    "user": "the user's words",
    "system": "the system prompt",
    "model": "the model",
    "unchecked": "an unknown place",
}


def show(options: Namespace, data: Any, lines: list[str]) -> None:
    print(json.dumps(data, indent=2) if options.json else "\n".join(map(printable, lines)))


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def all_of(server: Server, path: str, **query: Any) -> list[Any]:
    items: list[Any] = []
    while True:
        page = server.ask(f"{path}?{urlencode(query | {'limit': 1000})}", seconds=SECONDS)
        items += page["items"]
        if not page["next"]:
            return items
        query["cursor"] = page["next"]


def list_pending(server: Server, options: Namespace) -> None:
    calls = all_of(server, "calls", status="pending", agent=options.agent or "")
    lines = []
    turns: dict[Any, list[Any]] = {}
    for call in calls:
        turns.setdefault((call["run"], call["turn"] or call["id"]), []).append(call)
    for call in chain.from_iterable(turns.values()):
        args = _text(call["args"] if call["edited_args"] is None else call["edited_args"])
        if len(args) > LISTED_ARGS:
            args = f"{args[:LISTED_ARGS]}… (cut: `nace-review explain` shows the rest)"
        lines += [f"{call['id']}  {call['agent']}  {call['name']} {args}", f"    {call['reason']}"]
        lines += [f"    {label}: {text}" for label, text in _for_the_reviewer(call)]
        lines += [f"    private note: {call['note']}"] if call["note"] else []
    show(options, {"items": calls, "next": None}, lines or ["No call is waiting."])


def decide(server: Server, options: Namespace) -> None:
    decision = {"type": options.kind, "message": options.reason, "args": vars(options).get("args")}
    decision |= _given(options, "note", "revision")
    span, when = vars(options).get("span"), vars(options).get("when")
    if when and not span:
        raise GateError("--when needs --for: run, thread, hour or day.")
    if span:
        decision["standing"] = {"for": span, "when": when}
    call = server.ask(f"calls/{options.id}/decision", decision, seconds=SECONDS)
    if call["status"] == "pending":
        taken = (
            f"Recorded your {'edit' if options.kind == 'edit' else 'approval'} of {call['name']}"
        )
        show(options, call, [f"{taken} ({call['id']}). It needs {call['waits_for']}."])
        return
    done = "Responded to" if call["status"] == "responded" else call["status"].capitalize()
    lines = [f"{done} {call['name']} ({call['id']})."]
    if options.kind == "approve" and call["edited_args"] is not None:
        lines = [f"Approved {call['name']} ({call['id']}), as edited: {_text(call['edited_args'])}"]
    if span:
        lines.append(f"It also covers similar calls. To end that: approvals revoke {call['id']}")
    show(options, call, lines)


def assign(server: Server, options: Namespace) -> None:
    body = _given(options, "user", "group", "force")
    call = server.ask(f"calls/{options.id}/{options.path}", body, seconds=SECONDS)
    show(options, call, [f"{call['name']} ({call['id']}) is with {_holder(call) or 'nobody'}."])


def overrule(server: Server, options: Namespace) -> None:
    body = _given(options, "reason", "note", "try_again")
    call = server.ask(f"calls/{options.id}/overrule", body, seconds=SECONDS)
    lines = [f"Overruled. That call of {call['name']} may run once, until {call['granted_until']}."]
    lines += [f"Run {call['new_run']} tells its thread to try again."] if call["new_run"] else []
    show(options, call, lines)


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: vars(options)[name] for name in names if vars(options).get(name) is not None}


def _holder(call: Any) -> str:
    assignee = call["assignee"] or {}
    return assignee.get("user") or ", ".join(assignee.get("groups", ()))


def explain(server: Server, options: Namespace) -> None:
    call = server.ask(f"calls/{options.id}/explanation", seconds=SECONDS)
    version = call["policy_version"]
    rows = [
        ("call", f"{call['name']} ({call['id']})"),
        ("agent", f"{call['agent']}, in run {call['run']}"),
        ("arguments", _text(call["args"])),
        ("started by", call["started_by"]),
        ("context", call["context"] and _text(call["context"])),
        ("user asked", call["request"]),
        ("ruling", call["ruling"] + (f", under policy version {version}" if version else "")),
        ("why", call["reason"]),
        *(("budget", _balance(each)) for each in call["budgets"]),
        ("standing", call["standing"]),
        *(("could cover", _choice(each)) for each in call["standing_choices"]),
        *_scores(call["verdict"], call["thresholds"]),
        *(("source", _source(source)) for source in call["sources"]),
        *(("note", note) for note in call["notes"]),
        ("status", call["status"] + (f" by {call['decided_by']}" if call["decided_by"] else "")),
        ("response" if call["status"] == "responded" else "their reason", call["message"]),
        ("approved by", call["approvers"] > 1 and ", ".join(call["approvals"])),
        ("overruled by", call["overruled_by"]),
        *(("private note", f"{each['by']}: {each['note']}") for each in call["private_notes"]),
        *_for_the_reviewer(call),
        ("also open by", ", ".join(call["viewers"])),
        ("edited to", call["edited_args"] is not None and _text(call["edited_args"])),
        ("waits until", call["status"] == "pending" and call["deadline"]),
        ("execution", call["execution"].replace("_", " ")),
    ]
    show(options, call, [f"{label:<13}{text}" for label, text in rows if text])


def _for_the_reviewer(call: Any) -> list[tuple[str, str]]:
    """What sets a pending call apart: who it needs, an edit, or other decisions than usual."""
    if call["status"] != "pending":
        return []
    rows = []
    if call["approvers"] > 1 or call["reviewers"]:
        after = f", after {', '.join(call['approvals'])}" if call["approvals"] else ""
        rows.append(("needs", call["waits_for"] + after))
    if call["edited_args"] is not None:
        rows.append(("edited", f"it is at revision {call['revision']}"))
    if holder := _holder(call):
        rows.append(("with", holder))
    if call["turn"]:
        rows.append(("turn", call["turn"][:8]))
    if returned := call["returned"]:
        rows.append(("refused edit", f"{_text(returned['args'])} by {returned['by']}"))
        rows += [("fault", f"{path}: {fault}") for path, fault in returned["faults"].items()]
    verbs = ["deny" if word == "reject" else word for word in call["decisions"]]
    if verbs != ["approve", "edit", "deny"]:
        rows.append(("takes", ", ".join(verbs)))
    return rows


def _scores(verdict: Any, limits: dict[str, float]) -> list[tuple[str, str]]:
    if not verdict:
        return []
    risk_limits = f"asks from {limits['ask_risk']:g}, blocks from {limits['block_risk']:g}"
    return [
        ("risk", f"{verdict['risk']:.2f} ({risk_limits})"),
        ("destructive", f"{verdict['p_destructive']:.2f} (counts from {limits['destructive']:g})"),
        ("asked for", f"{verdict['p_matches_request']:.2f} (counts from {limits['asked_for']:g})"),
        *(("question", f"{name}: {p:.2f}") for name, p in verdict["extra"].items()),
        ("judge", verdict["model"]),
    ]


def _balance(each: dict[str, Any]) -> str:
    if each["fault"] or each["spent"] is None:
        return f"{each['budget']}: {each['fault'] or 'the amount is secret'}"
    return f"{each['budget']}: {each['spent']:,.15g} spent, {each['after']:,.15g} with this call"


def _choice(each: dict[str, str]) -> str:
    when = f" --when {shlex.quote(each['when'])}" if each["when"] else ""
    return f"{each['words']} (approve --for run{when})"


def _source(source: dict[str, Any]) -> str:
    origin = _ORIGINS.get(source["origin"]) or f"the output of {source['tool'] or 'a tool'}"
    warning = ": a destination that the user never gave" if source["planted"] else ""
    return f"{source['path']} came from {origin}{warning}"
