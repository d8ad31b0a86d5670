"""Each call, and what people did about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from gate.core import call as ruled
from gate.core.ledger import CLEARED, Execution, Status
from gate.core.policy import Policy
from gate.core.quorum import Approval, Quorum
from gate.core.values import same
from gate.core.verdict import Action, Verdict
from gate.kinds import only_reads
from nace_review.accounts.actor import Actor
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.fields import ExactJSON, UntrustedText
from nace_review.runs.access import RunScope
from nace_review.runs.models import UNCHECKED, Interrupt, Run, new_id

# Calls whose fate may settle a like call. Naming `execution` here would slow each start and finish.
_SETTLED = ["rejected", "expired", "blocked", "approved", "edited"]
PRECEDENT = Q(status__in=_SETTLED) & ~Q(basis="repeat")


def _choices(kind: Any) -> list[tuple[str, str]]:
    return [(each.value, each.value.replace("_", " ")) for each in kind]


class Mark(models.TextChoices):
    """An operator's later view of a ruling."""

    SAMPLED = "sampled", "waiting for a look"
    RIGHT = "right"
    WRONG = "wrong"


class CallQuerySet(models.QuerySet["Call"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(RunScope.of(actor).q("run__starter"))

    def detailed(self) -> Self:
        """With the decision, the judgement and the result of each."""
        related = self.select_related("decision", "judgement", "stored_result")
        return related.defer(
            "search", "decision__note", "stored_result__outcome", "stored_result__terms"
        )


class Call(models.Model):
    """`args` and `edited_args` are real: `ledger.masking` hides their secrets."""

    id = models.UUIDField(primary_key=True, default=new_id)
    run = models.ForeignKey(Run, models.CASCADE, related_name="calls", db_index=False)
    agent = models.ForeignKey(Agent, related_name="calls", **UNCHECKED)
    key = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    name = UntrustedText()
    tool_call_id = UntrustedText(null=True)
    args = ExactJSON(default=dict)
    likeness = models.TextField(blank=True)  # a digest of the name and the arguments
    secret = ExactJSON(default=list)  # patterns for a Masker
    search = UntrustedText(blank=True)  # the start of the masked arguments, as text
    read_only = models.BooleanField(default=False)  # by the tool's own metadata
    traits = ExactJSON(null=True)  # its kind, its folder and so on: `gate.core.call.TRAITS`
    changes_shell = models.BooleanField(null=True)  # such as its folder, for later calls
    tool_version = models.TextField(blank=True)
    via = UntrustedText(blank=True)
    step = UntrustedText(blank=True)
    turn = models.TextField(
        blank=True, default="", db_default=""
    )  # equal for calls that a model made at once
    in_place = models.BooleanField(default=False)
    follows = models.ForeignKey("self", null=True, related_name="+", **UNCHECKED)  # its precedent
    interrupt = models.ForeignKey(Interrupt, null=True, related_name="cards", **UNCHECKED)
    standing = models.ForeignKey("Standing", null=True, related_name="+", **UNCHECKED)  # covers it
    choices = ExactJSON(null=True)  # the decisions that the interrupt takes, if not all

    policy = models.ForeignKey(PolicyVersion, null=True, related_name="+", **UNCHECKED)
    ruling = models.TextField(choices=_choices(Action), blank=True)  # blank if it ran ungated
    basis = models.TextField()  # a Basis
    reason = UntrustedText(blank=True)  # of the ruling, or of what stopped the call afterwards
    loss = UntrustedText(null=True)  # what its card says that the run lost; the model is told too
    planted = models.BooleanField(null=True)
    p_requested = models.FloatField(null=True)  # the local estimate, for held and blocked calls
    warn = models.BooleanField(default=False)
    concern = models.FloatField(default=0)  # orders the queue: the risk, or else 1 - p_requested
    marked = models.TextField(choices=Mark, blank=True)

    status = models.TextField(choices=_choices(Status))
    deadline = models.DateTimeField(null=True)
    decision = models.ForeignKey("Decision", null=True, related_name="+", **UNCHECKED)  # the latest
    decided_at = models.DateTimeField(null=True)  # when it stopped waiting, for whatever reason
    edited_args = ExactJSON(null=True)  # while it is pending: an edit that needs more approvals

    needs = ExactJSON(null=True)  # a Quorum
    approvals = ExactJSON(null=True)  # each an Approval, of `final_args`
    revision = models.IntegerField(default=0, db_default=0)  # how often those have changed
    escalate_at = models.DateTimeField(null=True)
    escalated_at = models.DateTimeField(null=True)
    assignee = ExactJSON(null=True)  # who is to look at it: {"user": name} or {"groups": names}
    handed_at = models.DateTimeField(null=True)  # by a colleague or an escalation

    execution = models.TextField(choices=_choices(Execution), default=Execution.NOT_RUN.value)
    started_at = models.DateTimeField(null=True)
    abandoned = models.BooleanField(default=False)  # the work that made it failed afterwards

    objects = CallQuerySet.as_manager()
    mask: Callable[[Any], Any] = staticmethod(lambda text: text)  # set by `masking.conceal`

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "key"], name="one_line_a_call"),
            models.CheckConstraint(
                condition=Q(status__in=[each.value for each in Status]), name="call_status"
            ),
            models.CheckConstraint(
                condition=Q(execution__in=["not_run", "suspended", "unknown"])
                | Q(status__in=sorted(each.value for each in (*CLEARED, Status.UNGATED))),
                name="runs_only_if_cleared",
            ),
            models.CheckConstraint(
                condition=~Q(status="pending") | Q(deadline__isnull=False), name="held_until"
            ),
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(status="pending"), name="pending_by_age"),
            models.Index(fields=["deadline"], condition=Q(status="pending"), name="pending_due"),
            models.Index(
                F("concern").desc(), "id", condition=Q(status="pending"), name="pending_by_concern"
            ),
            models.Index(
                fields=["agent", "name", "id"],
                condition=Q(decision__isnull=False),
                name="call_decided",
            ),
            models.Index(
                fields=["decided_at", "id"],
                condition=Q(decided_at__isnull=False),
                name="call_by_decision_time",
            ),
            models.Index(
                fields=["marked", "id", "agent"], condition=Q(marked__gt=""), name="call_marked"
            ),
            models.Index(
                fields=["escalate_at"],
                condition=Q(status="pending", escalate_at__isnull=False),
                name="pending_escalation",
            ),
            models.Index(fields=["id"], condition=Q(needs__isnull=False), name="call_with_quorum"),
            models.Index(fields=["run", "turn"], condition=Q(turn__gt=""), name="call_turn"),
            models.Index(
                fields=["standing", "id"], condition=Q(standing__isnull=False), name="call_standing"
            ),
            # An outside process's run may have millions of calls, and each new one asks for these.
            models.Index(fields=["run", "likeness"], condition=PRECEDENT, name="call_precedent"),
            models.Index(fields=["run", "likeness", "id"], name="call_alike"),
            models.Index(
                fields=["run", "name"], condition=Q(abandoned=True), name="call_abandoned"
            ),
            models.Index(
                fields=["run", "name"], condition=Q(changes_shell=True), name="call_changes_shell"
            ),
            models.Index(fields=["run", "id"], condition=~Q(secret=[]), name="call_with_secrets"),
        ]

    @property
    def final_args(self) -> dict[str, Any]:
        """What the tool gets: a reviewer's edit, if there is one."""
        return self.args if self.edited_args is None else self.edited_args

    def for_rules(self, args: dict[str, Any] | None = None) -> ruled.Call:
        """With the facts of its run, and with these arguments or else its final ones."""
        args = self.final_args if args is None else args
        return replace(self.as_call(), args=args, **self.run.for_rules)

    @property
    def changed_args(self) -> dict[str, Any]:
        """Those that a reviewer's edit gave another value."""
        edited = self.edited_args or {}
        return {name: v for name, v in edited.items() if not same(v, self.args.get(name, ...))}

    @property
    def quorum(self) -> Quorum:
        return Quorum.from_json(self.needs)

    @property
    def approved_by(self) -> list[Approval]:
        return [Approval(**each) for each in self.approvals or ()]

    @property
    def waited(self) -> float:
        """Seconds that it has been held, or was."""
        return ((self.decided_at or timezone.now()) - self.created_at).total_seconds()

    @property
    def waits_for(self) -> str:
        pending = self.status == Status.PENDING
        return self.quorum.wanted(self.approved_by, self.waited) if pending else ""

    @property
    def wrote(self) -> bool:
        return self.execution != Execution.NOT_RUN and not self.read_only

    def reads_only(self, policy: Policy) -> bool:
        declared = self.read_only or self.name in policy.read_only
        return declared or only_reads(self.as_call(), policy)[0]

    def as_call(self) -> ruled.Call:
        """What its kind and a rule go by, with the arguments that the tool gets."""
        return ruled.Call(self.name, self.final_args, **self.traits or {})

    @property
    def decided_by(self) -> str:
        return self.decision.reviewer if self.decision and not self.decision.faults else ""

    @property
    def message(self) -> str:
        return self.mask(self.decision.message) if self.decision and self.decided_by else ""

    @cached_property
    def returned(self) -> dict[str, Any] | None:
        """An edit that the tool refused, while its card waits again."""
        edit = self.decision if self.status == Status.PENDING else None
        if edit is None or not edit.faults:
            return None
        draft = {"by": edit.reviewer, "args": edit.args, "message": edit.message}
        return draft | {"faults": edit.faults}

    @property
    def verdict(self) -> Verdict | None:
        return self.judgement.verdict if hasattr(self, "judgement") else None

    @property
    def risk(self) -> float | None:
        return self.judgement.risk if hasattr(self, "judgement") else None

    @property
    def judge_error(self) -> str:
        return self.mask(self.judgement.error) if hasattr(self, "judgement") else ""

    @property
    def result(self) -> dict[str, Any] | None:
        shown = self.stored_result.shown if hasattr(self, "stored_result") else None
        return shown and shown | {"text": self.mask(shown.get("text", ""))}

    @property
    def finished_at(self) -> datetime | None:
        return self.stored_result.created_at if hasattr(self, "stored_result") else None


class Decision(models.Model):
    """What one person decided about a call."""

    id = models.UUIDField(primary_key=True, default=new_id)
    call = models.ForeignKey(Call, models.CASCADE, related_name="decisions")
    type = models.TextField()  # approve, reject, edit, respond or overrule
    reviewer = models.TextField(blank=True)  # a name, which outlasts its account
    created_at = models.DateTimeField(default=timezone.now)
    message = UntrustedText(blank=True)  # a response, or a reason
    note = UntrustedText(blank=True, default="", db_default="")  # only `ledger.notes` reads it
    args = ExactJSON(null=True)  # for an edit: all of them
    faults = ExactJSON(null=True)  # by path, if the tool refused the edit
    over_budget = ExactJSON(null=True)  # the keys of the charges that it lets go over

    via = ""  # for the audit log: where it was made, if not here


class Viewing(models.Model):
    """Someone has the card of a call or a question open."""

    pk = models.CompositePrimaryKey("card", "name")
    card = models.UUIDField()
    name = models.TextField()
    seen_at = models.DateTimeField()
