"""Which calls someone wants to see: one form for the page, the API and the export."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any
from uuid import UUID

from django import forms
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q, TextChoices

from gate.core.ledger import Execution, Status
from gate.core.text import storable
from nace_review.agents.models import Agent, Tool
from nace_review.errors import Invalid
from nace_review.ledger.models import Decision, Mark
from nace_review.reports.ids import id_at

LONGEST_NAME = 300
_SLACK = timedelta(minutes=1)  # between the making of a call's id and its created_at

_ANY = ("", "Any")
# Statuses that a reader takes as one. Each is also offered by itself.
_TOGETHER = {
    "approved,edited": "Approved",
    "approved,edited,rejected,responded": "Decided by a person",
}
_LABELS = {
    "approved": "Approved unchanged",
    "edited": "Approved with an edit",
    "ungated": "Ran outside the gate",
}


class Dated(TextChoices):
    """Which of a call's times `since` and `until` apply to."""

    DECIDED = "decided", "The decision"  # for a call that was never held, or still is: the call
    CALLED = "called", "The call"


@dataclass(frozen=True)
class Filters:
    agent: str = ""  # a slug, or else a name
    run: UUID | None = None
    tool: str = ""
    status: str = ""  # one, or several with commas between
    execution: str = ""
    reviewer: str = ""
    risk_min: float | None = None
    risk_max: float | None = None
    since: datetime | None = None
    until: datetime | None = None  # not included
    dated: str = ""  # a Dated; by default, the call
    q: str = ""  # words, all of which must be found
    mark: str = ""

    @classmethod
    def parse(cls, query: Mapping[str, Any]) -> Filters:
        """From a query string. Raises Invalid, which names each bad field."""
        form = FilterForm(query)
        if not form.is_valid():
            raise Invalid({name: " ".join(map(str, said)) for name, said in form.errors.items()})
        return cls(**form.cleaned_data)

    def fixed(self) -> Q:
        """The conditions on what never changes, with the call's own time in the period."""
        # A deleted agent keeps its history, and its slug may have been used again.
        ids = Agent.with_removed.values_list("id", flat=True)
        by_slug, by_name = ids.filter(slug__iexact=self.agent), ids.filter(name__iexact=self.agent)
        return self.period() & _all_of(
            agent__in=list(by_slug or by_name) if self.agent else None,
            name__in=_spellings(self.tool, Tool.objects, "name"),
            risk__gte=self.risk_min,
            risk__lte=self.risk_max,
            created_at__gte=self.since,
            created_at__lt=self.until,
        )

    def period(self) -> Q:
        """A range of ids that covers the span of time."""
        return _all_of(
            id__gte=self.since and id_at(self.since - _SLACK),
            id__lt=self.until and id_at(self.until + _SLACK),
        )

    def carried_over(self) -> tuple[Q, UUID] | None:
        """Calls decided in the period, and the id below which they may be from before it."""
        if self.dated != Dated.DECIDED or not self.since:
            return None
        decided = _all_of(decided_at__gte=self.since, decided_at__lt=self.until)
        return decided, id_at(self.since + _SLACK)

    def changing(self) -> Q:
        """The conditions on what changes until a call is over."""
        return self._state() & _all_of(decided_by__in=self._reviewers())

    def among_approvers(self) -> Q:
        """Calls for several approvers, where the reviewer need not have had the last word."""
        theirs = Decision.objects.filter(
            call=OuterRef("pk"), reviewer__in=self._reviewers() or [], type__in=["approve", "edit"]
        )
        return Q(Exists(theirs), needs__isnull=False)

    def exact(self) -> Q:
        """Every condition but the words."""
        wanted = self._state() & _all_of(run=self.run, marked=self.mark)
        if self.dated == Dated.DECIDED:
            wanted &= replace(self, since=None).fixed()
            wanted &= _all_of(settled_at__gte=self.since, settled_at__lt=self.until)
        else:
            wanted &= self.fixed()
        if self.reviewer:
            wanted &= Q(decided_by__in=self._reviewers()) | self.among_approvers()
        return wanted

    def _state(self) -> Q:
        statuses = self.status.split(",") if self.status else None
        return _all_of(status__in=statuses, execution=self.execution)

    def _reviewers(self) -> list[str] | None:
        return _spellings(self.reviewer, User.objects, "username")


def _spellings(typed: str, known: Any, field: str) -> list[str] | None:
    """The known names that differ from it only in letter case. Exact names can use an index."""
    if not typed:
        return None
    alike = known.filter(**{f"{field}__iexact": typed}).values_list(field, flat=True)
    return sorted({typed, *alike})


def _all_of(**conditions: Any) -> Q:
    return Q(**{name: value for name, value in conditions.items() if value not in (None, "")})


class _Text(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, max_length=LONGEST_NAME, **options)

    def to_python(self, value: Any) -> str:
        return storable(super().to_python(value) or "")


def _labelled(kind: Any) -> list[tuple[str, str]]:
    words = (each.value for each in kind)
    return [(word, _LABELS.get(word) or word.replace("_", " ").capitalize()) for word in words]


class _Choice(forms.ChoiceField):
    def __init__(self, choices: list[tuple[str, str]], **options: Any) -> None:
        fault = {"invalid_choice": f"Use one of: {'; '.join(word for word, _ in choices if word)}."}
        super().__init__(required=False, choices=choices, error_messages=fault, **options)

    def to_python(self, value: Any) -> str:
        return str(value or "").strip().lower()


class _Moment(forms.DateTimeField):
    def __init__(self, label: str) -> None:
        widget = forms.DateTimeInput({"type": "datetime-local"})
        super().__init__(required=False, label=label, widget=widget)

    def to_python(self, value: Any) -> Any:
        moment = super().to_python(value)
        if moment and not 1970 <= moment.year < 9000:
            raise forms.ValidationError("Use a year from 1970 to 8999.")
        return moment


def _risk(label: str) -> forms.FloatField:
    return forms.FloatField(required=False, label=label, min_value=0, max_value=1)


class FilterForm(forms.Form):
    q = _Text(label="Search", widget=forms.SearchInput({"placeholder": "Arguments or reasons"}))
    agent = _Text(widget=forms.TextInput({"list": "agents", "placeholder": "Any"}))
    tool = _Text(widget=forms.TextInput({"list": "tools", "placeholder": "Any"}))
    status = _Choice([_ANY, *sorted([*_TOGETHER.items(), *_labelled(Status)], key=itemgetter(1))])
    execution = _Choice([_ANY, *_labelled(Execution)])
    reviewer = _Text(widget=forms.TextInput({"placeholder": "Anyone"}))
    risk_min = _risk("Risk from")
    risk_max = _risk("Risk to")
    since = _Moment("From")
    until = _Moment("Before")
    dated = _Choice(Dated.choices, label="Dates are of")
    mark = _Choice([_ANY, *_labelled(Mark)])
    run = forms.UUIDField(required=False, widget=forms.HiddenInput)

    def clean(self) -> None:
        if not (self.cleaned_data.get("since") or self.cleaned_data.get("until")):
            self.cleaned_data.pop("dated", None)  # by itself it filters nothing
        for low, high in (("risk_min", "risk_max"), ("since", "until")):
            start, end = self.cleaned_data.get(low), self.cleaned_data.get(high)
            if start is not None and end is not None and start > end:
                self.add_error(high, "The range ends before it starts.")
