"""Calls, to look at only. Payloads are left to the pages, which mask their secrets."""

from django.contrib import admin

from nace_review.ledger.models import Call
from nace_review.runs.admin import ReadOnlyAdmin


@admin.register(Call)
class CallAdmin(ReadOnlyAdmin):
    list_display = ("id", "agent", "name", "status", "execution", "created_at")
    fields = (*list_display, "run", "policy", "ruling", "basis", "decided_at", "marked")

    def view_on_site(self, call: Call) -> str:
        return f"/history/{call.id}/"
