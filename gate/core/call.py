"""One tool call, as the rules, the judge and the reviewer see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from gate.core.values import digest, same

TRAITS = ("kind", "folder", "stateless", "doubt", "site", "request_unseen")
NO_END_USER = {"identity": "", "display_name": "", "permissions": ()}  # all that rules see of one


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    args: dict[str, Any]  # plain JSON, after the schema's coercion and defaults
    description: str = ""
    schema: dict[str, Any] = field(default_factory=dict)
    tool_call_id: str | None = None
    read_only: bool = False  # by the tool's own metadata; a policy can declare it too
    confirmed: bool = True  # False while a changed tool waits for an operator to look at it
    given: dict[str, Any] | None = None  # the arguments as the model wrote them
    answers: str | None = None  # the id of the model's call, if code makes it directly
    from_server: bool = False  # an MCP server describes the tool, and its word is not trusted
    agent_asks: bool = False  # the graph's own approval step wants a person
    version: str = ""  # changes with the tool's code, description or schema
    checked: bool = True  # False if nothing has checked `args` against `schema`
    fault: str = ""  # why it can't be run at all, such as arguments that its tool refuses
    ungated: bool = False  # it has already run, outside the gate

    # What the tool was recognised as, by those who can see it: see `gate.kinds`.
    kind: str = ""
    folder: str = ""  # its working folder
    stateless: bool = False  # each line gets a new shell
    doubt: str = ""  # why its text may mislead, such as a link that leads out of the folder
    site: str = ""  # the host of the page that its browser shows

    # Of its run. The ledger sets these, whatever the agent says.
    context: dict[str, Any] = field(default_factory=dict)
    started_by: str = ""
    end_user: dict[str, Any] = field(default_factory=dict)
    request_unseen: bool = False  # its way in can't see what the user asked

    # Where it was made. The same call has the same key on every replay.
    key: str = ""
    step: str = ""  # the checkpointed graph task that a replay would start again
    in_place: bool = False  # made where a pause can't work
    counted: bool = False  # it has no id that a replay would use again, so it goes by its order
    retried: bool = False  # its node's retry policy has started the node over
    via: str = ""  # the subagent or subgraph that made it
    parent: str = ""  # the key of the call whose tool made it

    @property
    def model_call_id(self) -> str | None:
        return self.tool_call_id or self.answers

    @property
    def traits(self) -> dict[str, Any]:
        return {name: value for name in TRAITS if (value := getattr(self, name))}

    @property
    def likeness(self) -> str:
        """Equal for calls that ask for the same, whether or not they spell out a default."""
        return digest(self.name, self.chosen)

    @property
    def chosen(self) -> dict[str, Any]:
        """The arguments that are not the tool's defaults."""
        fields = self.schema.get("properties") or {}

        def chosen(name: str) -> bool:
            field = fields.get(name)
            usual = isinstance(field, dict) and same(field.get("default", ...), self.args[name])
            return not usual and (self.given is None or name in self.given or field is None)

        return {name: self.args[name] for name in self.args if chosen(name)}


def misfit(faults: dict[str, str]) -> str:
    """The `fault` of a call whose arguments have these faults, by path."""
    listed = "; ".join(f"{path}: {fault.rstrip('.')}" for path, fault in faults.items())
    return f"Its arguments do not fit the tool's schema. {listed}." if faults else ""


def changes(before: str, now: str) -> list[str]:
    """The parts in which two versions of a tool differ, of those that both have."""
    pairs = zip(("description", "schema", "code"), before.split(), now.split(), strict=False)
    return [part for part, old, new in pairs if old != new]
