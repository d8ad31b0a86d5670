"""Tools that change nothing outside the agent, whatever their arguments."""

from __future__ import annotations

from gate.kinds.kind import Kind


class Lookup(Kind):
    """Such as the list of a database's tables."""

    name = "lookup"
    reading = "The tool only looks something up."

    def check_reads(self) -> None:
        return

    @property
    def shown(self) -> set[str]:
        return set()


class Planning(Lookup):
    """The agent's list of things to do, or work that it hands to a subagent."""

    name = "planning"
    usual = ("description", "todos")
    reading = "The tool only plans or hands on work. Each call that follows is ruled by itself."
