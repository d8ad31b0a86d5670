from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from gate.core.text import printable
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import sync_agents
from nace_review.agents.project import agents_project


class Command(BaseCommand):
    help = "Register each graph of langgraph.json under its key, and say whether it loads."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        sync = parser.add_subparsers(dest="verb", required=True).add_parser("sync")
        sync.add_argument("--check", action="store_true", help="exit 1 if any does not load")

    def handle(self, *, check: bool, **options: Any) -> None:
        agents = sync_agents(acting_user=SYSTEM)
        shared = agents_project().ignored()  # each agent has these warnings
        for agent in agents:
            if agent.load_error:
                self.say(f"{agent.slug}: does not load. {agent.load_error}")
                continue
            names = [tool.name for tool in agent.tools.filter(in_graph=True)]
            tools = f"Tools: {', '.join(names)}" if names else "No tools were found before a run."
            self.say(f"{agent.slug}: loads. {tools}")
            for warning in agent.inspection.warnings:
                if warning not in shared:
                    self.say(f"  {warning}")
        for warning in shared:
            self.say(warning)
        if check and any(agent.load_error for agent in agents):
            raise SystemExit(1)

    def say(self, text: str) -> None:
        """Agents and servers wrote some of it, so control characters are spelt out."""
        self.stdout.write("\n".join(map(printable, text.split("\n"))))
