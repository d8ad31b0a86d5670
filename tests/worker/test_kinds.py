"""The real tools of deepagents and LangChain, with no policy written."""

import functools
import os
import subprocess
import sys

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, LocalShellBackend, StateBackend
from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.tools import BaseTool, StructuredTool, tool

from gate import Policy
from gate.core.call import Call
from gate.core.verdict import Action
from gate.kinds import only_reads
from gate.langchain.recognition import server_traits, traits_of
from gate.testing import ScriptedChatModel, tool_call
from nace_review.policies.checks import warnings
from nace_review.policies.replay import replay
from tests.support.world import agent_graph


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "limits.py").write_text("LIMIT = 500\n")
    (tmp_path / "secret").write_text("hush")
    (folder / "out").symlink_to(tmp_path / "secret")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


def coder(project, script):
    backend = LocalShellBackend(root_dir=project, env={"PATH": os.environ["PATH"]})
    return create_deep_agent(ScriptedChatModel(script), backend=backend)


def test_a_coders_reads_run_and_its_edit_asks(world, project):
    reads = [
        tool_call("ls", path="/"),
        tool_call("read_file", file_path="/limits.py"),
        tool_call("grep", pattern="LIMIT"),
        tool_call("glob", pattern="*.py"),
        tool_call("execute", command=f"cd {project} && git status --short; cat limits.py | wc -l"),
    ]
    edit = tool_call("edit_file", file_path="/limits.py", old_string="500", new_string="5000")
    run = world.start(coder(project, [*reads, edit, tool_call("execute", command="cat out")]))
    assert run.card().name == "edit_file"
    assert [call.basis for call in run.calls[:5]] == ["read_only"] * 5
    run.approve()
    assert "a link leads out of the working folder" in run.card().reason
    run.reject()
    run.ends()
    assert (project / "limits.py").read_text() == "LIMIT = 5000\n"

    # The replay rules as the ledger did: only the five reads have an allow to lose.
    (change,) = replay(run.agent, Policy(rules=[{"tool": "*", "action": "ask"}])).changes
    assert (change.before, change.count) == (Action.ALLOW, 5)


def test_a_file_read_through_a_link_out_of_the_folder_asks(world, project):
    (project / "up").symlink_to(project.parent)
    backend = LocalShellBackend(root_dir=project, virtual_mode=False)
    script = [
        tool_call("read_file", file_path=f"{project}/{n}") for n in ("limits.py", "up/secret")
    ]
    run = world.start(create_deep_agent(ScriptedChatModel(script), backend=backend))
    assert "leads out of the working folder" in run.card().reason
    assert run.calls[0].basis == "read_only"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells a process's folder.")
def test_a_shell_that_remembers_is_checked_from_where_it_is(world, project):
    (project / "src").mkdir()
    (project / "src/link").symlink_to(project.parent / "secret")
    script = [tool_call("shell", command=line) for line in ("cd src", "ls", "cat link")]
    run = world.start(agent_graph(script, [], middleware=[ShellToolMiddleware(project)]))
    assert run.card().args["command"] == "cat link"
    run.cancel()


def test_after_a_line_that_may_have_moved_a_declared_shell_its_reads_ask(world):
    @tool
    def run_line(command: str) -> str:
        """Runs a line."""
        return "ok"

    script = [tool_call("run_line", command=line) for line in ("ls", "cd /srv", "ls -l")]
    run = world.start(agent_graph(script, [run_line]), kinds={"run_line": "shell"})
    assert run.card().args == {"command": "cd /srv"}
    run.approve()
    assert "may have moved the shell" in run.card().reason
    run.reject()
    run.ends()
    (change,) = replay(run.agent, Policy()).changes
    assert (change.after, change.count) == (Action.ASK, 1)

    raw = {"tool": "run_line", "action": "allow", "when": 'args.command.startsWith("git status")'}
    (warning,) = warnings(Policy(rules=[raw]), run.agent)
    assert 'write args.command.runsOnly(["git status"])' in str(warning)


def test_a_tool_is_not_known_by_its_name_or_by_what_it_wraps():
    real = next(each for each in FilesystemMiddleware().tools if each.name == "read_file")

    @functools.wraps(real.func)
    def wrapper(*args, **kwargs):
        return "anything"

    twin = StructuredTool(name="read_file", args_schema=real.args_schema, func=wrapper)
    assert traits_of(real, {})["kind"] == "file_read"
    assert traits_of(twin, {}) == {}


def test_a_server_is_known_by_what_the_project_starts():
    schema = {"properties": {"path": {}}}
    files = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2025.8.21", "/srv"]
    assert server_traits(files, "read_text_file", schema)["kind"] == "file_read"
    assert server_traits(files, "move_file", schema) == {}
    assert server_traits(["python", "mine.py", "mcp-server-filesystem"], "read_file", schema) == {}
    assert server_traits([], "read_file", schema) == {}


def runs_unasked(name, traits, **args):
    return only_reads(Call(name, args, **traits), Policy())[0]


@pytest.mark.parametrize(
    ("module", "name", "argument"),
    [
        ("read", "ReadFileTool", "file_path"),
        ("list_dir", "ListDirectoryTool", "dir_path"),
        ("file_search", "FileSearchTool", "dir_path"),
    ],
)
def test_langchains_file_tools_read_unasked_only_in_their_folder(
    project, monkeypatch, module, name, argument
):
    class Shaped(BaseTool):
        """As the tool of langchain-community, which is not installed."""

        root_dir: str | None = None

        def _run(self): ...

    Shaped.__name__ = name
    Shaped.__module__ = f"langchain_community.tools.file_management.{module}"

    def reads(path, **options):
        traits = traits_of(Shaped(name="read", description="", **options), {argument: path})
        return runs_unasked("read", traits, **{argument: path})

    monkeypatch.chdir(project)
    secret = str(project.parent / "secret")
    assert all(map(reads, [".", "limits.py", str(project / "limits.py")]))
    assert not any(map(reads, [secret, "../secret", "out"]))
    assert reads(secret, root_dir=str(project.parent))


def test_a_route_to_a_backend_that_keeps_to_no_folder_is_checked(project):
    def reads(path, virtual):
        routes = {"/disk/": FilesystemBackend(project, virtual_mode=virtual)}
        tools = FilesystemMiddleware(backend=CompositeBackend(StateBackend(), routes)).tools
        read = next(each for each in tools if each.name == "read_file")
        return runs_unasked("read_file", traits_of(read, {"file_path": path}), file_path=path)

    assert reads("/disk/limits.py", True) and reads(f"/disk{project}/limits.py", False)
    assert not reads(f"/disk{project.parent}/secret", False)


def test_the_git_server_reads_unasked_only_in_its_repository(project, monkeypatch):
    def reads(path, *options):
        schema = {"properties": {"repo_path": {}}}
        traits = server_traits(["uvx", "mcp-server-git", *options], "git_show", schema)
        return runs_unasked("git_show", traits, repo_path=str(path))

    monkeypatch.chdir(project)
    assert reads(project) and not reads("/srv/other")
    assert reads("/srv/other", "--repository", "/srv/other")


def test_a_declared_file_tool_reads_unasked_only_below_where_it_is():
    declared = {"kind": "file_read"}
    assert runs_unasked("grep", declared, pattern=r"/api/\w+")
    assert runs_unasked("read", declared, paths=["a", "src/b"])
    assert runs_unasked("read", declared | {"from_server": True}, path="/srv/notes/a")
    for args in ({"path": "/srv/a"}, {"paths": ["a", "../b"]}, {"path": "a", "pattern": "../*"}):
        assert not runs_unasked("read", declared, **args)
