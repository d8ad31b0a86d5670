"""Tells a tool's kind from the code that made it. A name, or a server's own word, is not enough."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from gate.kinds.shell.links import doubt_about
from gate.langchain.binding import ENTRIES, is_from_server, is_own, schema_of

Traits = dict[str, Any]  # some of `gate.core.call.TRAITS`

_FILES = "deepagents.middleware.filesystem"
_MIDDLEWARE = "langchain.agents.middleware"
_COMMUNITY = "langchain_community.tools"
# By the module and the name of the tool's function, or else of its class.
_MADE_BY = {
    _FILES: {
        **dict.fromkeys(("sync_ls", "sync_read_file", "sync_glob", "sync_grep"), "file_read"),
        "sync_write_file": "file_write",
        "sync_edit_file": "file_edit",
        "sync_execute": "shell",
    },
    "deepagents.middleware.subagents": {"task": "planning"},
    f"{_MIDDLEWARE}.todo": dict.fromkeys(("write_todos", "_write_todos"), "planning"),
    f"{_MIDDLEWARE}.shell_tool": {"shell_tool": "shell"},
    f"{_MIDDLEWARE}.file_search": dict.fromkeys(("glob_search", "grep_search"), "file_read"),
    f"{_COMMUNITY}.shell.tool": {"ShellTool": "shell"},
    f"{_COMMUNITY}.sql_database.tool": {
        **dict.fromkeys(("QuerySQLDatabaseTool", "QuerySQLDataBaseTool"), "sql"),
        **dict.fromkeys(("InfoSQLDatabaseTool", "ListSQLDatabaseTool"), "lookup"),
        "QuerySQLCheckerTool": "planning",
    },
    f"{_COMMUNITY}.file_management.read": {"ReadFileTool": "file_read"},
    f"{_COMMUNITY}.file_management.list_dir": {"ListDirectoryTool": "file_read"},
    f"{_COMMUNITY}.file_management.file_search": {"FileSearchTool": "file_read"},
    f"{_COMMUNITY}.file_management.write": {"WriteFileTool": "file_write"},
}
# By the package that the project starts, then by each tool's name and one of its arguments.
_SERVERS = {
    r"@playwright/mcp|playwright-mcp|mcp-server-playwright": [(r"browser_\w+", "", "browser")],
    r"@modelcontextprotocol/server-filesystem|mcp-server-filesystem": [
        (r"read_(text_|media_)?file|list_directory(_with_sizes)?", "path", "file_read"),
        (r"directory_tree|search_files|get_file_info", "path", "file_read"),
        ("read_multiple_files", "paths", "file_read"),
        ("list_allowed_directories", "", "file_read"),
        ("edit_file", "edits", "file_edit"),
        ("write_file", "content", "file_write"),
    ],
    r"mcp[-_]server[-_]git": [
        (r"git_(status|diff|diff_staged|diff_unstaged|log|show)", "repo_path", "file_read")
    ],
}


def traits_of(tool: BaseTool, args: Mapping[str, Any], runtime: Any = None) -> Traits:
    """Empty for a tool that is not known. `runtime` is the ToolRuntime that it will get."""
    function: Any = vars(tool).get("func") or vars(tool).get("coroutine")
    if is_from_server(tool):
        return _of_server(tool, function)
    # A wrapper may borrow a function's name and module, but not its code and globals.
    if code := getattr(function, "__code__", None):
        module, name = function.__globals__.get("__name__"), code.co_name
    else:
        module, name = type(tool).__module__, type(tool).__name__
    kind = _MADE_BY.get(module, {}).get(name)
    if kind is None or (code and not _runs_only(tool, module)):
        return {}
    traits: Traits = {"kind": kind}
    if module == _FILES:
        traits |= _of_backend(_captured(function, "self"), kind, args)
    elif name == "shell_tool":
        traits |= _of_session(_captured(function, "self"), runtime, args)
    elif module.startswith(f"{_COMMUNITY}.file_management"):
        root = os.path.abspath(getattr(tool, "root_dir", None) or "")
        traits |= _on_disk(root, kind, args.get("file_path") or args.get("dir_path"))
    elif kind == "file_read":  # Its paths start from a root that it never leaves.
        traits["folder"] = "/"
    return traits


def _on_disk(root: str, kind: str, path: Any) -> Traits:
    """For a file tool that may follow a link out of its folder."""
    reached = Path(os.path.realpath(os.path.join(root, str(path or "").replace("\0", ""))))
    left = kind == "file_read" and not reached.is_relative_to(os.path.realpath(root))
    return {"folder": root, "doubt": "its path leads out of the working folder" * left}


def _runs_only(tool: BaseTool, module: str) -> bool:
    """Whether no other code has been put in the way of the function."""
    twin = vars(tool).get("coroutine")
    own = twin is None or getattr(twin, "__globals__", {}).get("__name__") == module
    return own and not any(is_own(tool, name) for name in (*ENTRIES, "_run", "_arun"))


def _captured(function: Any, name: str) -> Any:
    with suppress(AttributeError, ValueError):
        return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    return None


def _of_backend(middleware: Any, kind: str, args: Mapping[str, Any]) -> Traits:
    backend = getattr(middleware, "backend", None)
    default = getattr(backend, "default", backend)
    if kind != "shell":
        path = str(args.get("file_path") or args.get("path") or "")
        route = getattr(backend, "_get_backend_and_key", None)
        owner, path = route(path) if route else (backend, path)
        root = getattr(owner, "cwd", None)
        # Only in virtual mode does a backend itself keep to its folder.
        if not isinstance(root, Path) or getattr(owner, "virtual_mode", False):
            return {"folder": "/"}
        return _on_disk(str(root), kind, path) | ({} if owner is default else {"folder": "/"})
    root = getattr(default, "cwd", None)
    local = type(default).__module__ == "deepagents.backends.local_shell"
    if not (local and isinstance(root, Path)):
        return {}
    doubt = doubt_about(str(args.get("command")), str(root))
    return {"folder": str(root), "stateless": True, "doubt": doubt}


def _of_session(middleware: Any, runtime: Any, args: Mapping[str, Any]) -> Traits:
    state = getattr(runtime, "state", None)
    resources = state.get("shell_session_resources") if isinstance(state, Mapping) else None
    session = getattr(resources, "session", None)
    root = getattr(session, "_workspace", None) or getattr(middleware, "_workspace_root", None)
    if root is None:
        return {}
    folder, current = os.path.abspath(root), ""
    if type(getattr(session, "_policy", None)).__name__ == "HostExecutionPolicy":
        with suppress(AttributeError, OSError):  # Only Linux tells.
            current = os.readlink(f"/proc/{session._process.pid}/cwd")  # type: ignore[union-attr]
    return {"folder": folder, "doubt": doubt_about(str(args.get("command")), folder, current)}


def _of_server(tool: BaseTool, function: Any) -> Traits:
    client = _captured(function, "client")
    said = (tool.metadata or {}).get("mcp")
    name = getattr(_captured(function, "tool"), "name", None) if said else None
    return server_traits(_command_of(client, name or tool.name), tool.name, schema_of(tool))


def _command_of(client: Any, tool: str) -> list[str]:
    """What the project starts the tool's server with. Empty for a server that is elsewhere."""
    transport = getattr(client, "transport", None)
    servers = getattr(getattr(transport, "config", None), "mcpServers", None) or {}
    owners = [each for name, each in servers.items() if tool.startswith(f"{name}_")]
    found = list(servers.values()) if len(servers) == 1 else owners if servers else [transport]
    command = getattr(found[0], "command", None) if len(found) == 1 else None
    return [str(command), *map(str, getattr(found[0], "args", ()))] if command else []


def server_traits(command: list[str], name: str, schema: Mapping[str, Any]) -> Traits:
    """For a tool of the MCP server that this command starts."""
    launchers = r"(.*/)?(npx|node|uvx?|pipx|bunx|pnpm|python[\d.]*)|run|tool|dlx|-.*"
    program = next((word for word in command if not re.fullmatch(launchers, word)), "")
    for package, tools in _SERVERS.items():
        if not re.fullmatch(rf"(.*/)?({package})([@=][\w.=-]+|/(cli|dist/index)\.js)?", program):
            continue
        for names, argument, kind in tools:
            fits = not argument or argument in (schema.get("properties") or ())
            if fits and re.fullmatch(rf"([\w-]+_)?({names})", name):
                return {"kind": kind} | _bounds(command, kind, argument)
    return {}


def _bounds(command: list[str], kind: str, argument: str) -> Traits:
    """The filesystem server keeps to the folders that it is given. The git server may have none."""
    if argument != "repo_path":
        return {"folder": "/"} if kind == "file_read" else {}
    given = [part for word in command for part in word.split("=", 1)]
    named = (value for flag, value in pairwise(given) if flag in ("-r", "--repository"))
    return {"folder": os.path.abspath(next(named, ""))}
