from argparse import ArgumentParser
from contextlib import suppress
from itertools import groupby
from typing import Any

from django.core.management import BaseCommand, CommandError

from gate.core.text import printable
from gate.errors import LoadError
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import sync_agents
from nace_review.agents.folders import project_folders
from nace_review.agents.models import Agent, AgentKind
from nace_review.agents.project import read_project


class Command(BaseCommand):
    help = "Register and deploy the graphs of each project's langgraph.json, or list the agents."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        sync = verbs.add_parser("sync", help="register new graphs, and deploy every agent")
        sync.add_argument("--check", action="store_true", help="exit 1 if any does not load")
        verbs.add_parser("list", help="show each agent's project, version and state")

    def handle(self, *, verb: str, check: bool = False, **options: Any) -> None:
        if verb == "list":
            self.list_agents()
            return
        synced, folders = sync_agents(acting_user=SYSTEM), project_folders()
        agents = sorted(synced.agents, key=lambda agent: agent.kind)
        for name, group in groupby(agents, key=lambda agent: agent.shown_project):
            shared = []  # each of the project's agents has these warnings
            with suppress(KeyError, LoadError):
                shared = read_project(folders[name]).ignored()
            if len(folders) > 1:
                self.say(f"# {name or 'No project'}")
            for agent in group:
                self.report(agent, shared)
            for warning in shared:
                self.say(warning)
        if synced.unreadable:
            raise CommandError("\n".join(synced.unreadable))
        if check and any(agent.load_error for agent in agents):
            raise SystemExit(1)

    def report(self, agent: Agent, shared: list[str]) -> None:
        if agent.load_error:
            self.say(f"{agent.slug}: does not load. {agent.load_error}")
            return
        names = [tool.name for tool in agent.tools.filter(in_graph=True)]
        tools = f"Tools: {', '.join(names)}" if names else "No tools were found before a run."
        self.say(f"{agent.slug}: loads. {tools}")
        for warning in agent.inspection.warnings:
            if warning not in shared:
                self.say(f"  {warning}")

    def list_agents(self) -> None:
        rows = [("AGENT", "PROJECT", "GRAPH", "VERSION", "STATE")]
        for agent in Agent.objects.select_related("inspection"):
            cells = agent.slug, agent.shown_project, agent.graph, agent.version, _state(agent)
            rows.append(tuple(printable(cell) or "-" for cell in cells))  # type: ignore[arg-type]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            self.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip())

    def say(self, text: str) -> None:
        """Agents and servers wrote some of it, so control characters are spelt out."""
        self.stdout.write("\n".join(map(printable, text.split("\n"))))


def _state(agent: Agent) -> str:
    if not agent.enabled:
        return "disabled"
    if agent.kind == AgentKind.OUTSIDE:
        return "runs outside"
    if agent.load_error:
        return "does not load"
    return "loads" if hasattr(agent, "inspection") else "not loaded yet"
