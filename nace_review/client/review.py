"""Reviewing from a terminal. Agents and tools wrote much of this, so every line is escaped."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import Any
from urllib.parse import urlencode

from gate.core.text import printable
from gate.remote.server import Server

SECONDS = 30
LISTED_ARGS = 200  # characters; `explain` shows them all
_ORIGINS = {
    "user": "the user's words",
    "system": "the system prompt",
    "model": "the model",
    "unchecked": "an unknown place",
}


def _show(options: Namespace, data: Any, lines: list[str]) -> None:
    print(json.dumps(data, indent=2) if options.json else "\n".join(map(printable, lines)))


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def list_pending(server: Server, options: Namespace) -> None:
    calls: list[Any] = []
    query = {"status": "pending", "agent": options.agent or "", "limit": 1000}
    while True:
        page = server.ask(f"calls?{urlencode(query)}", seconds=SECONDS)
        calls += page["items"]
        if not page["next"]:
            break
        query["cursor"] = page["next"]
    lines = []
    for call in calls:
        args = _text(call["args"])
        if len(args) > LISTED_ARGS:
            args = f"{args[:LISTED_ARGS]}… (cut: `nace-review explain` shows the rest)"
        lines += [f"{call['id']}  {call['agent']}  {call['name']} {args}", f"    {call['reason']}"]
        lines += [f"    {label}: {text}" for label, text in _for_the_reviewer(call)]
    _show(options, {"items": calls, "next": None}, lines or ["No call is waiting."])


def decide(server: Server, options: Namespace) -> None:
    decision = {"type": options.kind, "message": options.reason, "args": vars(options).get("args")}
    call = server.ask(f"calls/{options.id}/decision", decision, seconds=SECONDS)
    done = "Responded to" if call["status"] == "responded" else call["status"].capitalize()
    _show(options, call, [f"{done} {call['name']} ({call['id']})."])


def explain(server: Server, options: Namespace) -> None:
    call = server.ask(f"calls/{options.id}/explanation", seconds=SECONDS)
    version = call["policy_version"]
    rows = [
        ("call", f"{call['name']} ({call['id']})"),
        ("agent", f"{call['agent']}, in run {call['run']}"),
        ("arguments", _text(call["args"])),
        ("user asked", call["request"]),
        ("ruling", call["ruling"] + (f", under policy version {version}" if version else "")),
        ("why", call["reason"]),
        *_scores(call["verdict"], call["thresholds"]),
        *(("source", _source(source)) for source in call["sources"]),
        *(("note", note) for note in call["notes"]),
        ("status", call["status"] + (f" by {call['decided_by']}" if call["decided_by"] else "")),
        ("response" if call["status"] == "responded" else "their reason", call["message"]),
        *_for_the_reviewer(call),
        ("edited to", call["edited_args"] is not None and _text(call["edited_args"])),
        ("waits until", call["status"] == "pending" and call["deadline"]),
        ("execution", call["execution"].replace("_", " ")),
    ]
    _show(options, call, [f"{label:<13}{text}" for label, text in rows if text])


def _for_the_reviewer(call: Any) -> list[tuple[str, str]]:
    """What sets a pending call apart: an edit that came back, or other decisions than usual."""
    if call["status"] != "pending":
        return []
    rows = []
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


def _source(source: dict[str, Any]) -> str:
    origin = _ORIGINS.get(source["origin"]) or f"the output of {source['tool'] or 'a tool'}"
    warning = ": a destination that the user never gave" if source["planted"] else ""
    return f"{source['path']} came from {origin}{warning}"
