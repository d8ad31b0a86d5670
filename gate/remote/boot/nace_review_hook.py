"""Waits, at almost no cost, until the program uses a framework, then installs the gate."""

from __future__ import annotations

import os
import sys
from _thread import RLock

from nace_review_alias import ALIAS, Finder, package_name
from nace_review_launch import (
    SETTINGS,
    UNGATED,
    hooked,
    language,
    refusal,
    skipping_flag,
    without_skipping_flags,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Read now: the program may go on to load a .env file, or to clear its environment.
_settings = {name: os.environ[name] for name in SETTINGS}
_NEEDS = {
    "langchain": "langchain-core 1.9.8+ and, if there is langgraph, 1.3.6+",
    "openai_agents": "openai-agents 0.30+",
    "openai_realtime": "openai-agents 0.30+",
    "pydantic_ai": "pydantic-ai 2.85+",
}
# Where a name is a common word, it is a module that only the framework has.
_CANNOT_GATE = (
    "agent_framework",
    "agno",
    "autogen.agentchat",
    "autogen_agentchat",
    "autogen_core",
    "camel.agents",
    "claude_agent_sdk",
    "claude_code_sdk",
    "crewai",
    "google.adk",
    "haystack.components.agents",
    "llama_index.core.agent",
    "semantic_kernel",
    "smolagents",
    "strands.agent",
)
_installing = {framework: RLock() for framework in _NEEDS}
_installed: set[str] = set()


def start_watching() -> None:
    report_status("python")
    sys.meta_path[:0] = [_Watcher(), Finder()]
    for name, patch in _PATCHES.items():
        if name in sys.modules:
            patch(sys.modules[name])


def report_status(status: str) -> None:
    """Tells `nace-review run` that this process is hooked, or which run it has opened."""
    try:
        file = os.open(_settings["NACE_REVIEW_STATUS_FILE"], os.O_WRONLY | os.O_APPEND)
    except OSError:  # this process has outlived the command, or is another user's
        return
    os.write(file, f"{os.getpid()} {status}\n".encode())
    os.close(file)


def _refuse(why: str) -> None:
    """Not by an exception, which the program could catch and go on."""
    print("nace-review: " + why, file=sys.stderr, flush=True)
    report_status("ungated")
    os._exit(UNGATED)


def _install(framework: str = "langchain") -> None:
    if framework in _installed:
        return
    try:
        from importlib import import_module

        package = package_name() + ".remote."
        with _installing[framework]:
            if framework in _installed:
                return
            adapter = import_module(package + "frameworks." + framework)
            process = import_module(package + "process")
            adapter.install(process.runs_of_process(_settings, report_status))
            _installed.add(framework)
        if framework == "langchain":
            adapter.self_test()  # outside the lock: it makes a tool of its own, on another thread
    except BaseException as error:
        _refuse(
            f"the gate could not be installed in {sys.executable}: {error!r}. "
            f"It needs Python 3.11+ and {_NEEDS[framework]}."
        )


def _gate_openai_agents(module: Any) -> None:
    # Many programs have a package of their own by this name.
    if all(hasattr(module, name) for name in ("Runner", "function_tool", "RunContextWrapper")):
        _install("openai_agents")
        _refuse_to_make(module.HostedMCPTool)
        _refuse_if_online(module.ShellTool, lambda tool: tool.environment)
        _refuse_if_online(
            module.CodeInterpreterTool, lambda tool: tool.tool_config.get("container")
        )


def _gate_openai_realtime(module: Any) -> None:
    if all(hasattr(module, name) for name in ("RealtimeSession", "realtime_handoff")):
        _install("openai_realtime")


def _gate_pydantic_ai(module: Any) -> None:
    _install("pydantic_ai")
    _refuse_to_make(sys.modules["pydantic_ai.native_tools"].MCPServerTool)


def _refuse_to_make(kind: Any) -> None:
    why = (
        f"the model's provider makes the calls of a {kind.__name__}, where they can't be gated. "
        "Connect the program itself to that MCP server."
    )
    kind.__init__ = lambda *args, **options: _refuse(why)


def _refuse_if_online(kind: Any, container_of: Any) -> None:
    """What runs in the provider's container can't be gated, so it must not get out of there."""
    check = kind.__post_init__

    def checking(tool: Any) -> None:
        check(tool)
        container = container_of(tool)
        policy = container.get("network_policy") if isinstance(container, dict) else None
        if policy and policy.get("type") != "disabled":
            _refuse(
                f"the model's provider runs this {kind.__name__}, which may reach the network and "
                "can't be gated. Take its network_policy away, or run the commands in the program."
            )

    kind.__post_init__ = checking


def _refuse_framework(module: Any) -> None:
    _refuse(
        f"this program loads {module.__name__}, whose tool calls can't be gated, so it was "
        "stopped. Give it its tools through `nace-review mcp`, and start it without `run`."
    )


def _install_later(module: Any) -> None:
    # Under the alias, since the program may yet import a `gate` of its own.
    first_use = __import__(ALIAS + ".langchain.first_use", fromlist=["*"])
    first_use.install_on_first_use(module, _install)


def _pass_on_to_children(subprocess: Any) -> None:
    """A child may be given an environment of its own, or an option that skips the hook."""
    execute = subprocess.Popen._execute_child

    def execute_hooked(popen: Any, args: Any, *rest: Any) -> Any:
        single = isinstance(args, (str, bytes, os.PathLike))
        command = [os.fsdecode(word) for word in ([args] if single else args)]
        command = command[0].split() if single else command
        if command and language(command[0]) in ("python", "node"):
            env = os.environ if rest[5] is None else rest[5]
            env = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
            flag = skipping_flag(command)
            if flag and single:  # a shell command, which can't be safely reworded
                print("nace-review: " + refusal(flag), file=sys.stderr)
                args = f"exit {UNGATED}"
            elif flag:
                args, env = without_skipping_flags(command, env)
            rest = (*rest[:5], hooked(env, _settings), *rest[6:])
        return execute(popen, args, *rest)

    subprocess.Popen._execute_child = execute_hooked


_PATCHES: dict[str, Any] = {
    "langchain_core.tools.base": _install_later,
    "langchain_core.tools": _install_later,
    "langgraph.pregel.main": _install_later,
    "agents": _gate_openai_agents,
    "agents.realtime": _gate_openai_realtime,
    "pydantic_ai": _gate_pydantic_ai,
    **dict.fromkeys(_CANNOT_GATE, _refuse_framework),
    "subprocess": _pass_on_to_children,
}


class _Watcher:
    """An import finder that patches each module of _PATCHES as soon as it has loaded."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES or name in self._finding:
            return None
        from importlib.util import find_spec

        self._finding.add(name)
        try:
            spec: Any = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:  # a bare folder has no loader
            spec.loader = _Patching(spec.loader, _PATCHES[name])
        return spec


class _Patching:
    def __init__(self, loader: Any, patch: Any) -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        self._patch(module)
