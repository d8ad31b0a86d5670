"""Which calls a standing approval covers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from gate.core.call import Call, changes
from gate.core.conditions import holds
from gate.core.policy import Policy
from gate.core.ruling import Case
from gate.core.scene import Scene
from gate.core.text import hides_characters
from gate.core.values import digest
from gate.core.verdict import Action, Basis, Ruling
from gate.evidence import Evidence, Origin
from gate.judges.case import examine, warns
from gate.kinds import authored, kind_of
from gate.masking.masker import Masker
from nace_review import db
from nace_review.accounts.actor import person
from nace_review.agents.models import fingerprint
from nace_review.ledger import models
from nace_review.ledger.models import Standing
from nace_review.ledger.situation import seen_by
from nace_review.ledger.writes import SQL
from nace_review.runs import access
from nace_review.runs.models import Run

# The judge could not clear the call, so only an approval of the same arguments will do.
UNCHECKED = (Basis.JUDGE_FAILED, Basis.TOO_LARGE, Basis.UNSURE, Basis.QUESTION)
# Why a call may be held, and still be covered. A budget or a possible repeat is not among them.
COVERABLE = (
    *(Basis.RULE, Basis.KEYLESS, Basis.RISK, Basis.DESTRUCTIVE, Basis.DESTINATION),
    *(Basis.AGENT_ASKS, *UNCHECKED),
)


def place_of(run: Run, span: str) -> str:
    """What a standing approval holds in: a run, or one end user's part of a thread or an agent."""
    places = {"run": f"run {run.id}", "thread": f"thread {run.conversation_in_process}"}
    place, whose = places.get(span, f"agent {run.agent_id}"), end_user_of(run)
    return place if whose is None else f"{digest(whose)} in {place}"


def end_user_of(run: Run) -> str | None:
    return run.end_user["identity"] if run.end_user else None


def ended(row: models.Call) -> Ruling | None:
    """An ask, if the standing approval that cleared a call is over before the call has started."""
    if not row.standing_id or db.query(SQL.stands, {"standing": row.standing_id})[0]["stands"]:
        return None
    basis = Basis.AGENT_ASKS if row.basis == Basis.STANDING else Basis(row.basis)
    reason = "The standing approval that covered it was revoked, or ran out, before it started."
    return Ruling(Action.ASK, basis, reason)


def covering_new(
    run: Run, call: Call, policy: Policy, ask: Ruling, case: Case, scene: Scene, masker: Masker
) -> Standing | None:
    """For a call that would be held. Call it on a database thread."""

    @cache
    def traced() -> Evidence | None:
        evidence, estimate = examine(authored(call, policy), scene, policy, masker)
        doubted = warns(case.judgement.verdict if case.judgement else None, estimate, policy)
        seen = seen_by(call, policy, scene)
        return None if doubted or alarming(call, policy, evidence, seen, masker) else evidence

    if ask.basis not in COVERABLE:
        return None
    found = _in_force(run, call.name, policy)
    return next((s for s in found if covers(s, call, call.likeness, ask.basis, traced)), None)


def covers(
    standing: Standing, call: Call, likeness: str, basis: str, traced: Callable[[], Evidence | None]
) -> bool:
    """`traced` gives the call's evidence, or None if its card would have a warning."""
    if basis not in COVERABLE or changes(standing.tool_version, call.version):
        return False
    if standing.tool_digest != tool_digest(call, standing.when):
        return False
    if not standing.when:
        return standing.likeness == likeness
    if basis in UNCHECKED or not holds(standing.when, call) or (evidence := traced()) is None:
        return False
    # A destination from a tool's output needs a person, unless the approval itself names it.
    named = standing.when.casefold().replace("'", '"')
    return all(f'"{each.value.casefold()}"' in named for each in evidence.planted)


def tool_digest(call: Call, when: str) -> str:
    """The same arguments mean something else in another folder, or on another site."""
    return digest(fingerprint(call.description, call.schema), call.folder, when or call.site)


def alarming(call: Call, policy: Policy, evidence: Evidence, seen: Any, masker: Masker) -> bool:
    """Whether its card would warn of a fact about the call."""
    kind = kind_of(call, policy)
    return bool(
        call.doubt
        or (kind and any(kind.cautions(seen or {})))
        or any(each.origin is Origin.UNCHECKED for each in evidence.planted)
        or masker.leaks(call.name, call.args)
        or hides_characters([call.name, call.args])
    )


def _in_force(run: Run, tool: str, policy: Policy) -> Iterator[Standing]:
    """Those whose giver could approve a call of this run in person."""
    places = {span: place_of(run, span) for span in ("run", "thread", "agent")}
    rows: list[Any] = db.query(SQL.standing_for, places | {"tool": tool})
    for row in rows:
        standing = db.instance(Standing, row)
        groups = dict(zip(row["group_ids"], row["group_names"], strict=True))
        giver = person(row["user_id"], standing.reviewer, row["is_superuser"], groups)
        own = access.needs_another(giver, run.starter_id, row["forbid_self_approval"])
        if standing.span in policy.spans and access.reviews(giver, row["groups"]) and not own:
            yield standing
