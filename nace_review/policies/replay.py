"""Rules on recorded calls again under another policy, with the verdicts that they got then."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast

from gate.core.call import Call
from gate.core.ledger import Status
from gate.core.modes import finish
from gate.core.policy import Policy
from gate.core.quorum import Quorum
from gate.core.ruling import Case, rule
from gate.core.text import counted
from gate.core.verdict import Action, Basis, Judgement, Verdict
from gate.judges.settings import judge_name
from gate.kinds import declared
from nace_review.accounts.actor import SYSTEM, Actor
from nace_review.agents.models import INPUT, Agent, PolicyVersion
from nace_review.ledger import models
from nace_review.ledger.masking import conceal, conceal_call
from nace_review.ledger.masking.maskers import call_maskers
from nace_review.policies.spending import ReplayedAllowances, Wrapped
from nace_review.policies.tightening import loosenings
from nace_review.reports.filters import Filters
from nace_review.reports.listing import LEDGERS_OWN
from nace_review.reports.search import Search
from nace_review.runs.models import Run

LATEST = 100_000
BATCH = 1000
REFUSALS_SHOWN = 50
EXAMPLES = 3
_UNANSWERED = (Basis.JUDGE_FAILED, Basis.TOO_LARGE)
_REFUSED = (Status.REJECTED, Status.EDITED)
_FIELDS = ("id", "name", "read_only", "traits", "ruling", "basis", "status", "policy_id")
_OF_RUN = (
    "run_id",
    "run__thread_id",
    "run__outside",
    "run__started_by",
    "created_at",
    "started_at",
    "standing__span",
    "follows_id",
)
_EVIDENCE = ("planted", "p_requested", "warn")
_SCORES = ("risk", "p_destructive", "p_matches_request", "risk_levels", "extra", "unseen")


@dataclass
class Change:
    before: Action
    after: Action
    tools: Counter[str] = field(default_factory=Counter)
    examples: list[UUID] = field(default_factory=list)

    @property
    def count(self) -> int:
        return self.tools.total()

    @property
    def commonest(self) -> list[tuple[str, int]]:
        return self.tools.most_common(5)


@dataclass
class Replay:
    calls: int = 0
    cut: bool = False  # there were older calls, of which only the refused ones were replayed
    changes: list[Change] = field(default_factory=list)
    now_allowed: int = 0  # of those that a person rejected or edited
    now_allowed_shown: list[models.Call] = field(default_factory=list)  # masked
    without_verdict: int = 0
    unknown: int = 0  # of those, the ones whose ruling would need a verdict or an estimate
    unknown_refused: int = 0
    unknown_held: int = 0  # blocked or held at the time
    unasked: int = 0  # verdicts with no answer to one of the policy's questions
    purged: int = 0
    lost: Counter[Action] = field(default_factory=Counter)  # by the ruling that they would lose
    fewer_approvers: int = 0  # held calls that fewer people, or others, could approve
    more_approvers: int = 0
    partial: bool = False  # only the calls that one person may see, with secrets masked
    looser: bool = False  # the new policy may be, for some call
    widens_input: bool = False
    budgeted: bool = False  # then the calls are replayed oldest first

    @property
    def harmless(self) -> bool:
        """Whether it shows that no recorded call would be let through more easily."""
        return bool(self.calls) and not (self.now_allowed or self.losses())

    def losses(self) -> list[str]:
        found = [
            f"{counted(self.lost[action], 'call')} would lose {what}."
            for action, what in ((Action.BLOCK, "a block"), (Action.ASK, "a person's review"))
            if self.lost[action]
        ]
        if self.fewer_approvers:
            calls = counted(self.fewer_approvers, "call")
            found.append(f"{calls} could be approved by fewer people, or by other people.")
        if self.widens_input:
            found.append("More input would count as the user's words, which no replay can show.")
        missed = self.cut or self.partial or self.purged or self.unknown_held
        if not found and self.looser and missed:
            found.append("Calls that could not be replayed may lose a block or a review.")
        return found

    @property
    def changed(self) -> int:
        return sum(change.count for change in self.changes)

    def notes(self) -> Iterator[str]:
        """What else it found, and what it could not know."""
        if self.more_approvers:
            calls = counted(self.more_approvers, "held call")
            yield f"{calls} would need more approvers, or certain ones."
        if self.partial:
            yield "Only the calls that you may see were replayed, with their secrets masked."
        if self.without_verdict:
            yield f"{counted(self.without_verdict, 'call')} had no score from a judge."
        if self.unknown:
            yield (
                f"For {self.unknown:,} of them the new ruling can't be told without one; "
                f"a person rejected or edited {self.unknown_refused:,} of those."
            )
        if self.unasked:
            yield (
                f"{counted(self.unasked, 'verdict')} had no answer to one of the policy's "
                "questions, which was taken as no."
            )
        if self.budgeted and (self.cut or self.partial or self.purged):
            yield "Budgets count only the calls that were replayed."
        if self.purged:
            yield f"{counted(self.purged, 'call')} could not be replayed, because of retention."


def replay(agent: Agent, proposed: Policy, latest: int = LATEST, actor: Actor = SYSTEM) -> Replay:
    """Compares with what the live policy makes of the same calls, not with older versions."""
    calls = models.Call.objects.visible_to(actor).filter(agent=agent)
    search = Search(actor, Filters(agent=agent.slug))
    judged = bool(judge_name()) or _was_judged(calls.filter(id__in=next(search.batches(BATCH), [])))
    live, new = (_Replayer(each, judged, agent) for each in (agent.live_policy, proposed))
    result, changes, refused = Replay(), dict[tuple[Action, Action], Change](), list[UUID]()
    result.looser = bool(loosenings(live.policy, proposed))
    result.widens_input = not set(proposed.user_input) <= set(live.policy.user_input)
    result.partial = not actor.is_operator
    result.budgeted = bool(live.policy.budgets or proposed.budgets)
    rows = _rows(calls, search, latest, result)
    for row in _masked(rows, calls) if result.partial else rows:
        if row.basis in LEDGERS_OWN and row.basis != Basis.COVERED:
            if row.started_at:  # no policy changes its ruling, but it has spent
                live.spend(row)
                new.spend(row)
            continue
        if row.purged:
            result.purged += 1
            continue
        judgement = _judgement(row)
        verdict = judgement and judgement.verdict
        before, after = live.action(row, judgement), new.action(row, judgement)
        result.calls += 1
        result.without_verdict += not verdict
        if verdict and any(asked.id not in verdict.extra for asked in proposed.questions):
            result.unasked += 1
        if after is None:
            result.unknown += 1
            result.unknown_refused += row.status in _REFUSED
            result.unknown_held += row.ruling != Action.ALLOW
            if before in (Action.BLOCK, Action.ASK):  # It was certain, and is now up to the judge.
                result.lost[before] += 1
            continue
        if before is after is Action.ASK and (was := live.quorum(row)) != (now := new.quorum(row)):
            result.fewer_approvers += not now.implies(was)
            result.more_approvers += not was.implies(now)
        if after is Action.ALLOW and row.status in _REFUSED:
            result.now_allowed += 1
            refused += [row.id] if len(refused) < REFUSALS_SHOWN else []
        if (before := before or Action(row.ruling)) is not after:
            if before is Action.BLOCK or after is Action.ALLOW:
                result.lost[before] += 1
            change = changes.get((before, after)) or Change(before, after)
            changes[before, after] = change
            change.tools[row.name] += 1
            change.examples += [row.id] if len(change.examples) < EXAMPLES else []
    result.changes = sorted(changes.values(), key=lambda c: (c.after is not Action.ALLOW, -c.count))
    result.now_allowed_shown = list(calls.filter(id__in=refused).detailed().order_by("-id"))
    conceal(result.now_allowed_shown)
    return result


def _was_judged(recent: QuerySet[models.Call]) -> bool:
    """A command's shell may lack the server's key, so the calls also tell if there is a judge."""
    last = (
        recent.exclude(basis__in=(Basis.RULE, Basis.BUDGET, Basis.STANDING, *LEDGERS_OWN))
        .order_by("-id")
        .values_list("judgement__risk", "basis")
        .first()
    )
    if last:
        return last[0] is not None or last[1] in _UNANSWERED
    return models.Judgement.objects.filter(risk__isnull=False).exists()


def _rows(
    calls: QuerySet[models.Call], search: Search, latest: int, result: Replay
) -> Iterator[Any]:
    """The latest calls, and then every older one that a person refused."""
    purged = Run.objects.filter(id=OuterRef("run"), thread__purged_at__isnull=False)
    rows = calls.annotate(
        text=Cast(F("args"), TextField()),  # parsed only if a condition needs it
        edit=Cast(F("edited_args"), TextField()),
        context=Cast(F("run__context"), TextField()),
        end_user=Cast(F("run__end_user"), TextField()),
        purged=Q(Exists(purged), search=""),
    ).values_list(
        *(f"judgement__{name}" for name in _SCORES),
        *_FIELDS,
        *_EVIDENCE,
        *_OF_RUN,
        "text",
        "edit",
        "context",
        "end_user",
        "purged",
        named=True,
    )
    left, batches = latest, []
    for ids in search.batches(BATCH):
        batches.append(rows.filter(id__in=ids[:left]))
        if len(ids) > left:
            result.cut = True
            batches.append(rows.filter(id__lte=ids[left], status__in=_REFUSED))
            break
        left -= len(ids)
    for batch in reversed(batches) if result.budgeted else batches:
        yield from batch.order_by("id" if result.budgeted else "-id").iterator(BATCH)


def _masked(rows: Iterator[Any], calls: QuerySet[models.Call]) -> Iterator[Any]:
    """Otherwise a condition could be used to guess at a secret, one replay after another."""
    while batch := list(islice(rows, BATCH)):
        shown = calls.select_related("decision", "judgement").in_bulk([row.id for row in batch])
        maskers = call_maskers(list(shown.values()))
        for row in (each for each in batch if each.id in shown):
            call, masker = shown[row.id], maskers[str(row.run_id)]
            context = masker.args(INPUT, json.loads(row.context or "null"))
            conceal_call(call, masker)
            edit = row.edit and json.dumps(call.edited_args)
            yield row._replace(text=json.dumps(call.args), edit=edit, context=json.dumps(context))


def _judgement(row: Any) -> Judgement | None:
    if row.judgement__risk is not None:
        return Judgement(Verdict.from_json(dict(zip(_SCORES, row, strict=False))))
    return Judgement(too_large=row.basis == Basis.TOO_LARGE) if row.basis in _UNANSWERED else None


class _Replayer:
    """Feeds a policy what the ledger kept. None: the ruling hangs on something that it did not."""

    def __init__(self, policy: Policy, judged: bool, agent: Agent) -> None:
        self.policy, self.judged, self._agent = policy, judged, agent
        self._allowances = ReplayedAllowances()
        self._of_run = lru_cache(BATCH)(self._run_facts)
        self._for_tool = cache(self._narrowed)
        self._local_of = cache(lambda key: key and PolicyVersion.objects.get(id=key).content.local)

    def _narrowed(self, tool: str, read_only: bool) -> tuple[Policy, Call | None]:
        """The policy with only that tool's rules, and its call if none reads the arguments."""
        rules = tuple(self.policy.rules_for(tool))
        budgets = tuple(each for each in self.policy.budgets if fnmatchcase(tool, each.tool))
        reads = budgets or any(each.when for each in rules) or declared(tool, self.policy)[0]
        call = None if reads else Call(tool, {}, read_only=read_only)
        return self.policy.model_copy(update={"rules": rules, "budgets": budgets}), call

    def _run_facts(self, context: str | None, starter: str, user: str | None) -> dict[str, Any]:
        run = Run(agent=self._agent, context=json.loads(context or "null"), started_by=starter)
        run.end_user = json.loads(user or "null")
        return run.for_rules

    def _call(self, row: Any, args: str) -> Call:
        facts = self._of_run(row.context, row.run__started_by, row.end_user) | (row.traits or {})
        return Call(row.name, json.loads(args), read_only=row.read_only, **facts)

    def spend(self, row: Any, *, edited: bool = True) -> None:
        if (policy := self._for_tool(row.name, row.read_only)[0]).budgets:
            self._allowances.row = row
            self._allowances.spend(self._call(row, (edited and row.edit) or row.text), policy)

    def quorum(self, row: Any) -> Quorum:
        policy, call = self._for_tool(row.name, row.read_only)
        named = any(each.need for each in policy.rules)
        return policy.quorum(call or self._call(row, row.text)) if named else Quorum()

    def action(self, row: Any, judgement: Judgement | None) -> Action | None:
        """A call that it would hold spends only if a person in fact approved it."""
        action = self._action(row, judgement)
        approved = action is Action.ASK and row.ruling == Action.ASK
        if action is Action.ALLOW or (row.started_at and (approved or action is None)):
            self.spend(row, edited=action is not Action.ALLOW)
        return action

    def _action(self, row: Any, judgement: Judgement | None) -> Action | None:
        known = self._allowances
        known.row = row
        policy, call = self._for_tool(row.name, row.read_only)
        if call is None or row.traits:
            call = self._call(row, row.text)
        if row.basis == Basis.COVERED:  # a block rule or a budget still stops it
            return finish(rule(call, policy, Case(), Wrapped(), known)).action
        if judgement and row.planted is not None:  # the usual call, of which all is known
            return finish(rule(call, policy, Case(judgement, row.planted), allowances=known)).action
        planted = (False, True) if row.planted is None else (row.planted,)
        estimates = (None,) if judgement else self._estimates(row)
        cases = (Case(judgement, each, p_requested=p) for each in planted for p in estimates)
        rulings = [finish(rule(call, policy, case, allowances=known)) for case in cases]
        over = (rulings[0].action, rulings[0].basis) == (Action.BLOCK, Basis.BUDGET)
        if self.judged and not (judgement or over or policy.by_rules(call)):
            return None
        possible = {ruling.action for ruling in rulings}
        return possible.pop() if len(possible) == 1 else None

    def _estimates(self, row: Any) -> tuple[float | None, ...]:
        """The extremes of the case for allowing, which the ledger keeps only in part."""
        local = self.policy.local
        if local.allow_at is None or (local.steps and not local.step_for(row.name)):
            return (None,)
        then = self._local_of(row.policy_id)
        if then == local and row.basis in (Basis.KEYLESS, Basis.DESTINATION, Basis.LOCAL_ESTIMATE):
            return (1.0,) if row.basis == Basis.LOCAL_ESTIMATE else (None,)
        # A step trusts its destinations, which may lift the estimate that was stored.
        alike = then and then.weights == local.weights and not (local.steps and row.planted)
        if alike and row.p_requested is not None:
            return (None,) if row.warn else (None, row.p_requested)
        return (None, 1.0)
