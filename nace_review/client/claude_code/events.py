"""One event of Claude Code's. The client runs the tool between two of them."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from platformdirs import user_state_path

from gate.core.ledger import Entry, Execution, Outcome, Status
from gate.core.lifecycle import carry_out
from gate.core.messages import output_from
from gate.core.modes import Mode, finish
from gate.core.scene import Scene
from gate.core.values import digest
from gate.errors import GateError
from gate.remote.ledger import RemoteLedger
from gate.remote.run import RemoteRun
from gate.remote.server import Server, Unreachable
from nace_review.client.claude_code import tools, transcript
from nace_review.client.connection import check_token, named_server

KEEP_SECONDS = 86400  # the note of a call whose result never came
Event = dict[str, Any]


class Cleared(Exception):
    def __init__(self, entry: Entry) -> None:
        self.entry = entry


class ClientsTool:
    def hold(self, entry: Entry) -> None:
        """It waits in place."""

    async def prepare(self, entry: Entry) -> dict[str, Any]:
        return entry.args if entry.edited_args is None else entry.edited_args

    async def run(self, entry: Entry) -> NoReturn:
        raise Cleared(entry)


def answer(payload: bytes, agent: str, timeout: float) -> str:
    """What to print. Any error denies the call."""
    event = json.loads(payload)
    name = event.get("hook_event_name") if isinstance(event, dict) else None
    if not name:
        raise GateError("its input names no `hook_event_name`.")
    if name in ("PostToolUse", "PostToolUseFailure"):
        with suppress(GateError, OSError):  # the tool has run; its outcome stays unknown
            _record_result(named_server(agent), event)
    if name != "PreToolUse":
        return ""
    server = named_server(agent)
    with suppress(Unreachable):  # the call is then denied for that
        check_token(server, agent)
    decision = _decide(server, event, timeout)
    return json.dumps({"hookSpecificOutput": {"hookEventName": name, **decision}})


def _decide(server: Server, event: Event, timeout: float) -> dict[str, Any]:
    call, session = tools.call_of(event), str(event.get("session_id") or "unnamed")[:1000]
    messages, requests = transcript.read(event.get("transcript_path"))
    # Each request of the user's is a run, which every hook of that turn finds by its key.
    about = {"key": digest(session, requests), "program": "claude-code", "thread": session}
    run = RemoteRun(server, lambda: about)
    ledger = RemoteLedger(run.ask, timeout)
    try:
        entry, _ = finish(carry_out(Mode.BLOCKING, ledger, call, Scene(messages), ClientsTool()))
    except Cleared as cleared:
        _note(event, run.id, cleared.entry.id)
        return _allowing(event, cleared.entry)
    reason = f"{entry.code}: {entry.message}" if entry.code else "This call has already run."
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def _allowing(event: Event, entry: Entry) -> dict[str, Any]:
    if entry.edited_args is not None:
        edit = {"updatedInput": entry.edited_args, "additionalContext": entry.message}
        return {"permissionDecision": "allow", **edit}
    # "allow" skips the client's prompt, which in these cases is the point.
    asks = event["tool_name"] in tools.ASK_THE_USER
    if asks or (event.get("permission_mode") == "plan" and entry.status is Status.ALLOWED):
        return {}
    return {"permissionDecision": "allow", "permissionDecisionReason": f"Call {entry.id}"}


def _note_of(event: Event) -> Path:
    name = digest(event.get("session_id"), event.get("tool_use_id") or event.get("tool_input"))
    return user_state_path("nace-review-hook") / name


def _note(event: Event, run_id: str, call_id: str) -> None:
    """For the hook that will bring the result."""
    note = _note_of(event)
    with suppress(OSError):
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.write_text(f"{run_id} {call_id}")
        for old in os.scandir(note.parent):
            if old.stat().st_mtime < time.time() - KEEP_SECONDS:
                os.unlink(old)


def _record_result(server: Server, event: Event) -> None:
    note = _note_of(event)
    run_id, _, call_id = note.read_text().partition(" ")
    note.unlink()

    def ask(path: str, body: Any, retry_for: float, seconds: float) -> Any:
        return server.ask(f"outside/runs/{run_id}/{path}", body, seconds=5)

    if event["hook_event_name"] == "PostToolUse":
        outcome = Outcome(Execution.SUCCEEDED, output=output_from(event.get("tool_response")))
    else:
        execution = Execution.UNKNOWN if event.get("is_interrupt") else Execution.FAILED
        outcome = Outcome(execution, output=output_from(event.get("error")))
    ask("heartbeat", {}, 0, 0)
    entry = Entry(call_id, "", Status.ALLOWED, Execution.STARTED, {})
    finish(RemoteLedger(ask, 0).finish(Mode.BLOCKING, entry, outcome))
