"""Reads a policy file, and says on which line each fault is."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode, YAMLError

from gate.core.policy import Policy
from gate.core.text import escaped
from nace_review.agents.models import Agent
from nace_review.errors import ReviewError
from nace_review.policies import checks, keys
from nace_review.policies.checks import InvalidPolicy, Location, PolicyProblem

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000  # with each alias counted in full
MAX_DEPTH = 10
_STANDARD = "tag:yaml.org,2002:"
_EMPTY: dict[str, Any] = {  # what a key with nothing after it stands for
    name: () if key.shape is tuple else {}
    for name, key in keys.keys_of(Policy).items()
    if key.model or key.shape in (tuple, dict)
}
_MAPS = {name for name, key in keys.keys_of(Policy).items() if key.shape is dict}


class BadFile(ReviewError):
    pass


@dataclass(frozen=True)
class FilePolicy:
    agent: Agent
    policy: Policy
    warnings: list[str]  # each with its file and line


def read(path: Path) -> list[FilePolicy]:
    file = _File(path)
    proposals, faults = list[FilePolicy](), list[str]()
    agents = {agent.slug: agent for agent in Agent.objects.select_related("policy")}
    for slug, section in file.agents().items():
        at: Location = ("agents", slug)
        agent = agents.get(slug) or {s.lower(): a for s, a in agents.items()}.get(slug.lower())
        try:
            if agent is None:
                raise InvalidPolicy(
                    [PolicyProblem((), f"there is no such agent{checks.hint(slug, agents)}")]
                )
            if any(each.agent == agent for each in proposals):
                raise InvalidPolicy([PolicyProblem((), "this agent is in the file twice")])
            if not isinstance(section, dict):
                raise InvalidPolicy(
                    [PolicyProblem((), "it should hold keys and values, or {} for the defaults")]
                )
            given = {k: _EMPTY.get(k) if v is None else v for k, v in section.items()}
            policy = checks.policy_from(given, agent.live_policy)
        except InvalidPolicy as invalid:
            faults += [file.locate(at, problem) for problem in invalid.problems]
        else:
            warnings = checks.warnings(policy, agent)
            proposals.append(
                FilePolicy(agent, policy, [file.locate(at, each) for each in warnings])
            )
    if faults:
        raise BadFile("\n".join(faults))
    return proposals


class _File:
    """Every value is read as text, so a tool named `no` or `1.10` keeps its name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Location, int] = {(): 1}
        self._values = 0

    def locate(self, agent: Location, problem: PolicyProblem) -> str:
        place = (*agent, *problem.place)
        while place not in self._lines:
            place = place[:-1]
        return str(self._fault(self._lines[place], f"{agent[1]}: {problem}"))

    def agents(self) -> dict[str, Any]:
        root = self._parse()
        top = self._value(root, ()) if root else None
        for key in top if isinstance(top, dict) else ():
            if key != "agents":
                raise self._fault(self._lines[key,], f"unknown key {key}; the only one is agents")
        if not isinstance(top, dict) or not isinstance(top.get("agents"), dict):
            line = self._lines.get(("agents",), 1)
            raise self._fault(line, "expected `agents:`, with each agent's slug below it")
        return dict(top["agents"])

    def _parse(self) -> Node | None:
        try:
            with self._path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES:
                raise BadFile(f"{self._path} is larger than {MAX_BYTES // 2**20} MB.")
            return YAML(typ="safe", pure=True).compose(data)
        except FileNotFoundError:
            raise BadFile(f"There is no {self._path}. `policy init` writes one.") from None
        except OSError as error:
            raise BadFile(f"Cannot read {self._path}: {error.strerror}") from None
        except RecursionError:
            raise BadFile(f"{self._path} is nested too deeply.") from None
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            if mark is None:
                line = data.count(b"\n", 0, getattr(error, "position", 0)) + 1
                raise self._fault(line, "this is not text; save the file as UTF-8") from None
            problem = getattr(error, "problem", "")
            tip = "Indent with spaces." if "\\t" in problem else ""
            tip = tip or "Check the indentation, and quote a value that has * ! : or # in it."
            raise self._fault(mark.line + 1, f"this is not valid YAML: {problem}. {tip}") from None

    def _value(self, node: Node, place: Location) -> Any:
        line = node.start_mark.line + 1
        self._lines.setdefault(place, line)
        self._count(line, len(place))
        if not str(node.tag).startswith(_STANDARD):
            raise self._fault(line, "put a value that starts with ! in quotes")
        if isinstance(node, MappingNode):
            return {k: self._value(v, (*place, k)) for k, v in self._entries(node, place).items()}
        if isinstance(node, SequenceNode):
            return [self._value(item, (*place, at)) for at, item in enumerate(node.value)]
        if place[-1:] == ("note",):
            return node.value
        return None if node.tag == f"{_STANDARD}null" else node.value

    def _entries(self, node: MappingNode, place: Location, merges: int = 0) -> dict[str, Node]:
        own, merged, lines = dict[str, Node](), dict[str, Node](), dict[str, int]()
        for key, value in node.value:
            line = key.start_mark.line + 1
            self._count(line, merges)
            if not isinstance(key.value, str):
                raise self._fault(line, "a key should be a plain word")
            as_typed = place == ("agents",) or (len(place) == 3 and place[2] in _MAPS)
            name = key.value.strip() if as_typed else key.value.strip().lower()
            if name in lines:
                raise self._fault(line, f"duplicate key {name}, which is on line {lines[name]} too")
            lines[name] = line
            if name != "<<":
                own[name] = value
                continue
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode):
                    raise self._fault(line, "<< takes an alias of keys and values")
                merged = self._entries(source, place, merges + 1) | merged
        self._lines |= {(*place, name): line for name, line in lines.items()}
        return merged | own

    def _count(self, line: int, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._fault(line, "this is nested too deeply, or repeats an alias too often")

    def _fault(self, line: int, text: str) -> BadFile:
        return BadFile(escaped(f"{self._path}, line {line}: {text}"))
