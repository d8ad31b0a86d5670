"""The kinds of Claude Code's built-in tools. An MCP server's tools all begin with `mcp__`."""

from __future__ import annotations

import os
import uuid
from pathlib import Path
from typing import Any

from gate.core.call import Call
from gate.core.values import digest, plain
from gate.errors import GateError

ASK_THE_USER = ("AskUserQuestion", "ExitPlanMode")
_PLANNING = ("Agent", "Task", "TaskCreate", "TaskUpdate", "TodoWrite", "EnterPlanMode")
KINDS = {
    "Bash": "shell",
    "Edit": "file_edit",
    "MultiEdit": "file_edit",
    "Write": "file_write",
    "WebFetch": "http",
    **dict.fromkeys(("Read", "Glob", "Grep", "LS"), "file_read"),
    **dict.fromkeys(("BashOutput", "TaskGet", "TaskList", "TaskOutput", "ToolSearch"), "lookup"),
    **dict.fromkeys((*_PLANNING, *ASK_THE_USER), "planning"),
}


def call_of(event: dict[str, Any]) -> Call:
    name, args = event.get("tool_name"), plain(event.get("tool_input"))
    if not (name and isinstance(name, str) and isinstance(args, dict)):
        raise GateError("its input needs a `tool_name`, and an object as `tool_input`.")
    current = event.get("cwd") or os.getcwd()
    folder = os.environ.get("CLAUDE_PROJECT_DIR") or current
    kind, call_id = KINDS.get(name, ""), event.get("tool_use_id")
    return Call(
        name,
        args,
        tool_call_id=call_id,
        from_server=name.startswith("mcp__"),
        key=digest(call_id or uuid.uuid4().hex, name, args),
        via=event.get("agent_type") or "",
        kind=kind,
        folder=folder if kind else "",
        stateless=kind == "shell",  # only its folder lasts, and each event gives that
        doubt=_doubt(name, args, folder, current),
    )


def _doubt(name: str, args: dict[str, Any], folder: str, current: str) -> str:
    """Why a call that seems only to read inside the project may not."""
    if name == "Bash":
        from gate.kinds.shell.links import doubt_about  # its parser takes a moment to load

        return doubt_about(str(args.get("command")), folder, current)
    if KINDS.get(name) != "file_read":
        return ""
    place = os.path.join(
        current, os.path.expanduser(args.get("file_path") or args.get("path") or "")
    )
    if name == "Glob":
        place = os.path.join(place, args.get("pattern") or "")
    inside = Path(os.path.realpath(place)).is_relative_to(os.path.realpath(folder))
    return "" if inside else "its path leads out of the working folder"
