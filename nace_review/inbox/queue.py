"""What waits for a person: held calls and other interrupts, as the rows of one list."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from gate.core.quorum import Quorum
from gate.core.text import storable
from gate.core.verdict import Basis
from nace_review import db
from nace_review.accounts import tokens
from nace_review.accounts.actor import Actor
from nace_review.inbox.headline import ASKED_AGAIN
from nace_review.inbox.questions import prompt_of
from nace_review.inbox.team import holder_of
from nace_review.ledger import masking
from nace_review.runs import access

PAGE = 50
MAX_ROWS = 500
ORDERS = {"risk": "Riskiest first", "deadline": "Due first", "age": "Oldest first"}
_ORDER_BY = {"risk": "c.concern DESC, c.id", "deadline": "c.deadline, c.id", "age": "c.id"}
_ASKED_AGAIN_BECAUSE: dict[str, str] = {
    Basis.TOOL_CHANGED: "Tool changed",
    Basis.LOST: "Session lost",
}
_QUESTIONS_BY = {
    "risk": "c.id",
    "deadline": "coalesce(c.deadline, c.created_at), c.id",
    "age": "c.id",
}
SQL = db.statements(__file__, live_token=tokens.LIVE)


@dataclass(frozen=True)
class Row:
    type: str  # "call" or "interrupt"
    id: str
    run: str
    status: str
    created_at: datetime
    agent_id: int
    agent: str
    agent_name: str
    starter_id: int | None
    gist: Any = ""
    name: str = ""
    execution: str | None = None
    deadline: datetime | None = None
    risk: float | None = None
    concern: float = 0.5
    warning: str = ""
    note: str = ""
    kind: str = ""  # of an interrupt
    assignee: dict[str, Any] | None = None
    quorum: Quorum = field(default_factory=Quorum)
    approved: int = 0

    @property
    def holder(self) -> str:
        return holder_of(self.assignee)

    @property
    def with_json(self) -> str:
        assignee: dict[str, Any] = self.assignee or {"groups": self.quorum.groups()}
        return _labels(assignee.get("user"), assignee.get("groups", ()))

    @property
    def url(self) -> str:
        return f"/{self.type}s/{self.id}/"

    @property
    def ranks(self) -> dict[str, float]:
        """For each order, the number to sort by before the id. The page sorts by these too."""
        due = (self.deadline or self.created_at).timestamp()
        return {"risk": -self.concern, "deadline": due, "age": 0}

    @property
    def ranks_json(self) -> str:
        return json.dumps(self.ranks)


@dataclass(frozen=True)
class QueueFilters:
    agent: str = ""
    tool: str = ""
    order: str = "risk"
    limit: int = PAGE
    mine: str = ""  # "on": only cards that are with the viewer or one of their groups

    @classmethod
    def read(cls, query: Mapping[str, Any]) -> QueueFilters:
        order, limit = query.get("order", ""), query.get("limit", "")[:9]
        return cls(
            storable(query.get("agent", "")),
            storable(query.get("tool", "")),
            order if order in ORDERS else cls.order,
            min(max(int(limit), PAGE), MAX_ROWS) if limit.isdecimal() else PAGE,
            "on" if query.get("mine") else "",
        )

    @property
    def query(self) -> str:
        return urlencode({k: v for k, v in vars(self).items() if v != getattr(QueueFilters, k)})


@dataclass(frozen=True)
class Queue:
    filters: QueueFilters
    rows: list[Row]
    more: bool  # further rows match the filters
    waiting: int  # whatever the filters
    agents: dict[str, str]  # names by slug
    tools: list[str]
    me_json: str


def queue_for(actor: Actor, filters: QueueFilters) -> Queue:
    """Operators see every agent's queue; reviewers, those of the agents that they review."""
    scope = access.RunScope.of(actor)
    counts = [t for t in db.query(SQL.pending_counts) if scope.sees(t["id"])]
    wanted = [t for t in counts if filters.agent in ("", t["slug"])]
    params = {
        "agents": list({t["id"] for t in wanted}),
        "tool": filters.tool,
        "n": filters.limit + 1,
    }
    where = "WHERE c.status = 'pending' AND c.agent_id = ANY(%(agents)s)"
    params |= {"me": actor.name, "groups": sorted(actor.group_names)}
    my_call, mine = (f"AND {each}" if filters.mine else "" for each in (SQL.my_call, SQL.mine))
    tool = "AND c.name = %(tool)s" if filters.tool else ""
    rows = _calls(
        f"{where} {tool} {my_call} ORDER BY {_ORDER_BY[filters.order]} LIMIT %(n)s", params
    )
    if not filters.tool:
        rows += _interrupts(
            f"{where} {mine} ORDER BY {_QUESTIONS_BY[filters.order]} LIMIT %(n)s", params
        )
    rows.sort(key=lambda row: (row.ranks[filters.order], row.id))
    tools: Counter[str] = Counter()
    for each in counts:
        tools[each["name"]] += each["count"]
    agents = {filters.agent: filters.agent} | {t["slug"]: t["agent_name"] for t in counts}
    return Queue(
        filters,
        rows[: filters.limit],
        more=len(rows) > filters.limit,
        waiting=tools.total(),
        agents={slug: agents[slug] for slug in sorted(agents) if slug},
        tools=sorted(filter(None, {filters.tool, *dict(tools.most_common(MAX_ROWS))})),
        me_json=_labels(actor.name, sorted(actor.group_names)),
    )


def _labels(user: str | None, groups: Collection[str]) -> str:
    """For the page, which keeps a row under its filter if it shares a label with the viewer."""
    return json.dumps([*([f"user:{user}"] if user else ()), *(f"group:{name}" for name in groups)])


def rows_by_id(calls: Collection[str], interrupts: Collection[str]) -> list[Row]:
    """As they are now, pending or not."""
    where = "WHERE c.id = ANY(%s::uuid[])"
    return [
        *(_calls(where, [list(calls)]) if calls else ()),
        *(_interrupts(where, [list(interrupts)]) if interrupts else ()),
    ]


def _calls(tail: str, params: db.Params) -> list[Row]:
    rows, calls = [], db.query(f"{SQL.calls} {tail}", params)
    maskers = masking.run_maskers([(c["run"], c["agent_id"], c.pop("recorded")) for c in calls])
    for found in calls:
        args = found.pop("value")
        gist = json.loads(args) if args else "Large arguments"
        gist = maskers[found["run"]].args(found["name"], gist)
        flags = _flags(found.pop("basis"), found.pop("planted"), found.pop("warn"))
        flags["quorum"] = Quorum.from_json(found.pop("needs"))
        flags["approved"] = len(found.pop("approvals") or ())
        rows.append(Row("call", **found, gist=gist or "No arguments", **flags))
    return rows


def _interrupts(tail: str, params: db.Params) -> list[Row]:
    rows, interrupts = [], db.query(f"{SQL.interrupts} {tail}", params)
    maskers = masking.thread_maskers([found["thread_id"] for found in interrupts])
    for found in interrupts:
        value = json.loads(found.pop("value") or "null")
        gist = prompt_of(found["kind"], value) or value or ""
        masker = maskers[found.pop("thread_id")]
        rows.append(Row("interrupt", **found, gist=masker.text(gist)))
    return rows


def _flags(basis: str, planted: bool | None, warn: bool) -> dict[str, Any]:
    if basis in ASKED_AGAIN:
        return {"warning": _ASKED_AGAIN_BECAUSE.get(basis, "May be a repeat")}
    if warn:
        return {"warning": "May be unrequested"}
    if basis == Basis.JUDGE_FAILED:
        return {"note": "Not scored"}
    return {"note": "Destination from data"} if planted else {}
