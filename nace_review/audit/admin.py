from django.contrib import admin

from nace_review.accounts.admin import OperatorAdmin
from nace_review.audit.models import AuditEntry


@admin.register(AuditEntry)
class AuditEntryAdmin(OperatorAdmin):
    fields = ["id", "at", "kind", "actor", "subject", "data"]
    list_display = ["id", "at", "kind", "actor", "subject"]
    search_fields = ["kind", "actor", "subject"]
    show_full_result_count = False
