"""Runs, to look at only. Payloads are left to the pages, which mask their secrets."""

from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.functional import cached_property

from nace_review.accounts.admin import OperatorAdmin
from nace_review.runs.models import Run

LISTED = 10_000


class LatestOnly(Paginator):
    """Counting a ledger of millions would take seconds."""

    @cached_property
    def count(self) -> int:
        return self.object_list.values("id")[:LISTED].count()  # type: ignore[attr-defined]


class ReadOnlyAdmin(OperatorAdmin):
    ordering = ["-id"]
    sortable_by = ()
    paginator = LatestOnly
    show_full_result_count = False
    list_select_related = ["agent"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).only(*map(str, self.fields or ()))


@admin.register(Run)
class RunAdmin(ReadOnlyAdmin):
    list_display = ("id", "agent", "status", "started_by", "created_at")
    fields = (*list_display, "finished_at", "outside", "attempts", "steps", "worked_seconds")

    def view_on_site(self, run: Run) -> str:
        return f"/runs/{run.id}/"
