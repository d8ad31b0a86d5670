"""One call with its evidence, masked and ready to show. Each part is worked out when first read."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.conf import settings
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from gate.core.interrupts import DECISIONS, InterruptKind, decisions_for
from gate.core.ledger import CLEARED, Execution, Status
from gate.core.messages import Message
from gate.core.policy import Policy
from gate.core.values import same
from gate.core.verdict import Basis
from gate.evidence import Evidence, Finding, Origin, Passage
from gate.kinds import kind_of
from gate.kinds.kind import Caution, Kind
from nace_review.agents.models import AgentKind
from nace_review.inbox import headline
from nace_review.inbox.circumstances import Circumstances
from nace_review.inbox.pointer import Point, click_point
from nace_review.inbox.rendering import has_fold, render_value
from nace_review.inbox.scores import Scores, scores_of
from nace_review.ledger.masking import conceal_call, masker_of
from nace_review.ledger.models import Brief, Call
from nace_review.runs.models import Interrupt

EARLIER_CALLS = 8
TRACK_RECORD = 50
ARGUMENTS_SHOWN = 100
SOURCES_SHOWN = 4
CLOSE_UP, WIDE = 30, 110  # characters on each side of a value
_AGENTS_SCORES = {"risk": "Risk", "p_destructive": "Destructive", "p_matches_request": "Asked for"}
_BY_A_PERSON = (Status.APPROVED, Status.EDITED, Status.REJECTED, Status.RESPONDED)
_ORIGIN_RANK = {
    Origin.UNCHECKED: 0,
    Origin.TOOL: 1,
    Origin.INPUT: 1,
    Origin.MODEL: 2,
    Origin.SYSTEM: 3,
    Origin.USER: 4,
}


@dataclass(frozen=True)
class Argument:
    name: str
    html: SafeString
    sources: list[Finding]  # the most worrying first
    other_sources: list[Finding]


class Card:
    """Masks the call in place. Fetch it with `select_related(*Card.RELATED)`."""

    RELATED = ("brief", "run", "policy", "agent__policy")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.brief: Brief = getattr(call, "brief", None) or Brief()  # retention removes it
        self._real_args = call.final_args if self.pending else call.args
        self._masker = masker_of(call)
        self.facts = Circumstances(call, self._masker)
        conceal_call(call, self._masker)
        self.args, self.edited_args = call.args, call.edited_args
        self._changed: set[str] = set()
        if self.pending and call.edited_args is not None:  # it is the edit that would be approved
            self.args, self._changed = call.edited_args, set(call.changed_args)
        self.conversation = [Message.from_json(each) for each in self.brief.conversation]
        self.request, self.first_request = self.brief.latest_request, self.brief.original_request
        self.earlier_messages, self.run_id = self.brief.earlier_messages, call.run_id
        self.reasons = self.brief.reasons
        self.result = (call.result or {}).get("text", "")
        self.result_images = (call.result or {}).get("images", [])

    @property
    def pending(self) -> bool:
        return self.call.status == Status.PENDING

    @cached_property
    def agents_verdict(self) -> dict[str, float]:
        """What the agent's own middleware said as it asked. It is shown, and decides nothing."""
        if self.call.interrupt_id is None:
            return {}
        asked = Interrupt.objects.filter(id=self.call.interrupt_id, kind=InterruptKind.NACE)
        value = asked.values_list("value", flat=True).first()
        verdict = value.get("verdict") if isinstance(value, dict) else None
        scores = verdict if isinstance(verdict, dict) else {}
        return {
            label: score
            for key, label in _AGENTS_SCORES.items()
            if type(score := scores.get(key, "")) in (int, float) and 0 <= score <= 1
        }

    @property
    def scripted(self) -> bool:
        return self.call.agent.kind == AgentKind.EXAMPLE and not settings.EXAMPLE_MODEL

    @property
    def decided(self) -> bool:
        """By a person. An approved call that a new rule then blocked was not."""
        return self.call.status in _BY_A_PERSON

    @property
    def rerun(self) -> bool:
        """Whether this asks about running a call for a second time."""
        return self.call.basis == Basis.UNKNOWN_OUTCOME

    @cached_property
    def attempt(self) -> Call | None:
        """The earlier call that ran, and that this one may repeat. Other cards may lie between."""
        earlier: Call | None = self.call
        while earlier and earlier.follows_id and earlier.basis in headline.ASKED_AGAIN:
            earlier = Call.objects.detailed().filter(id=earlier.follows_id).first()
            if earlier and earlier.execution != Execution.NOT_RUN:
                conceal_call(earlier, masker_of(earlier))
                return earlier
        return None

    @property
    def differs_from_attempt(self) -> bool:
        return self.attempt is not None and not same(self.attempt.final_args, self.args)

    @cached_property
    def descriptions(self) -> list[dict[str, str]]:
        """The tool's description on the earlier card and on this one, if they differ."""
        if self.call.basis != Basis.TOOL_CHANGED or not self.call.follows_id:
            return []
        now = self.brief.description
        changed = Brief.objects.filter(call_id=self.call.follows_id).exclude(description=now)
        before = changed.values("description").first()
        return [{"description": before["description"]}, {"description": now}] if before else []

    @property
    def under_way(self) -> bool:
        """Cleared to run, and not over yet."""
        unfinished = (Execution.NOT_RUN, Execution.STARTED, Execution.SUSPENDED)
        call = self.call
        return call.status in CLEARED and call.execution in unfinished and call.run.active

    @property
    def offers(self) -> dict[str, bool]:
        offered = decisions_for(self.call.choices)
        return {word: word in offered for word in DECISIONS}

    @cached_property
    def point(self) -> Point | None:
        boxes = [each["box"] for each in self.seen.get("elements", ()) if each["box"]]
        if len(boxes) == 1 and self.edited_args is None:
            left, top, width, height = boxes[0]
            return Point(left + width // 2, top + height // 2)
        return click_point(self.call.final_args)

    @cached_property
    def kind(self) -> Kind | None:
        """Of the masked arguments, as the card shows them."""
        call = replace(self.call.as_call(), args=self.args or {})
        return kind_of(call, self.call.agent.live_policy)

    @property
    def seen(self) -> dict[str, Any]:
        """What was on the page or in the file, which says nothing of an edit that waits."""
        return {} if self._changed else self.brief.seen or {}

    @property
    def element(self) -> dict[str, Any] | None:
        """The one element of a page that the call acts on, if the page shows it."""
        elements = self.seen.get("elements", ())
        return elements[0] if len(elements) == 1 and elements[0]["label"] else None

    @cached_property
    def kind_html(self) -> SafeString:
        """The kind's own part of the card, if it has one."""
        if not (self.kind and (self.kind.shown or self.seen)):
            return SafeString()
        context = {"card": self, "kind": self.kind}
        return render_to_string(f"parts/kinds/{self.kind.name}.html", context)

    @property
    def shown_arguments(self) -> list[Argument]:
        """Those that the kind's own part of the card shows."""
        shown = self.kind.shown if self.kind else ()
        return [each for each in self.arguments if each.name in shown]

    @property
    def listed_arguments(self) -> list[Argument]:
        shown = self.kind.shown if self.kind else ()
        return [each for each in self.arguments if each.name not in shown]

    @property
    def shown_sources(self) -> list[Finding]:
        """For what the kind shows, only what did not come from the model. A mail has its own."""
        beside = getattr(self.kind, "fields", ())
        others = (each for each in self.shown_arguments if each.name not in beside)
        found = (finding for each in others for finding in (*each.sources, *each.other_sources))
        return [finding for finding in found if finding.planted or finding.origin is Origin.USER]

    @cached_property
    def key_arguments(self) -> list[tuple[str, str]]:
        return headline.key_arguments(self.args if self.edited_args is None else self.edited_args)

    @property
    def because(self) -> str:
        if self._held_for_destination and self._borrowed:
            return headline.lowered(self._borrowed[0])
        return headline.because(self.call, self.attempt)

    @cached_property
    def warnings(self) -> list[Caution]:
        return [
            *headline.ledger_cautions(self.call, self.attempt),
            *(self.kind.cautions(self.seen) if self.kind else ()),
            *headline.cautions(self.call, self.evidence, self.reasons, self._passes_secret),
        ]

    @property
    def _held_for_destination(self) -> bool:
        return self.call.basis == Basis.DESTINATION and self.call.status != Status.BLOCKED

    @cached_property
    def _borrowed(self) -> list[str]:
        return list(headline.borrowed_destinations(self.evidence))

    @property
    def notes(self) -> list[str]:
        """Those that the headline does not give already."""
        return self._borrowed[1:] if self._held_for_destination else self._borrowed

    @property
    def _passes_secret(self) -> bool:
        return self._masker.leaks(self.call.name, self._real_args)

    @property
    def unremarkable(self) -> bool:
        """Whether Approve may look like the obvious button: nothing to look into or unchecked."""
        unjudged = (
            self.brief.notes
            or (self.brief.images and not self.scores)
            or self.call.basis in (Basis.JUDGE_FAILED, Basis.TOO_LARGE, Basis.UNSURE)
        )
        parts = (self.kind_html, *(each.html for each in self.listed_arguments))
        folded = self.other_arguments or any(map(has_fold, parts))
        return not (self.warnings or self._borrowed or unjudged or folded or self.facts.over_budget)

    @cached_property
    def scores(self) -> Scores | None:
        return scores_of(self.call)

    @cached_property
    def evidence(self) -> Evidence:
        traced = Evidence.from_json(self.brief.evidence)
        kept = (f for f in traced.findings if not f.steps or f.steps[0] not in self._changed)
        return replace(traced, findings=tuple(kept))

    @cached_property
    def arguments(self) -> list[Argument]:
        found, quoted = defaultdict(list), set()
        for each in sorted(
            self.evidence.findings, key=lambda f: (not f.planted, _ORIGIN_RANK[f.origin])
        ):
            # One long quotation of a message is enough, and the user's words are on show already.
            again = each.message in quoted or each.origin is Origin.USER
            quoted.add(each.message)
            found[each.steps[0] if each.steps else ""].append(
                _trimmed(each, CLOSE_UP if again else WIDE)
            )
        return [
            Argument(
                name,
                render_value(value, name),
                found[name][:SOURCES_SHOWN],
                found[name][SOURCES_SHOWN:],
            )
            for name, value in list((self.args or {}).items())[:ARGUMENTS_SHOWN]
        ]

    @cached_property
    def other_arguments(self) -> dict[str, Any]:
        return dict(list((self.args or {}).items())[ARGUMENTS_SHOWN:])

    @cached_property
    def earlier_calls(self) -> list[tuple[Call, str]]:
        """The run's latest calls before this one, oldest first, each with its main argument."""
        calls = Call.objects.filter(run_id=self.call.run_id, id__lt=self.call.id).order_by("-id")
        latest, policy = list(calls.detailed()[:EARLIER_CALLS])[::-1], self.call.agent.live_policy
        for each in latest:
            conceal_call(each, self._masker)
        return [(each, _main_argument(each, policy)) for each in latest]

    @cached_property
    def track_record(self) -> dict[str, int]:
        """How people decided the latest calls of this tool, by status."""
        call = self.call
        decided = Call.objects.filter(
            agent_id=call.agent_id, name=call.name, decision__isnull=False
        )
        latest = (
            decided.exclude(id=call.id).filter(decision__faults=None).order_by("-id")[:TRACK_RECORD]
        )
        return dict(Counter(latest.values_list("status", flat=True)).most_common())


def _main_argument(call: Call, policy: Policy) -> str:
    kind, args = kind_of(call.as_call(), policy), call.final_args or {}
    texts = (value for value in args.values() if isinstance(value, str))
    telling = (text for _, text in headline.key_arguments(args) if text not in ("true", "false"))
    return (kind and kind.text) or next(telling, "") or next(texts, "")


def _trimmed(finding: Finding, reach: int) -> Finding:
    if not (quote := finding.passage):
        return finding
    before, after = quote.before, quote.after
    if len(before) > reach:
        before = "…" + before[-reach:].split(" ", 1)[-1]
    if len(after) > reach:
        after = after[:reach].rsplit(" ", 1)[0] + "…"
    return replace(finding, passage=Passage(before, quote.match, after))
