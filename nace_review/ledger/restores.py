"""After a restore, the runs that the backup caught unfinished may have gone on since."""

from django.db import transaction
from django.db.models import TextField, Value
from django.db.models.functions import Concat, Now

from gate.core.ledger import Status
from gate.core.verdict import Basis
from nace_review.audit import actions as audit
from nace_review.ledger.models import Call
from nace_review.ledger.precedents import RESTORED
from nace_review.runs.models import ACTIVE, Run, RunStatus


@transaction.atomic
def mark_restored() -> None:
    runs = Run.objects.filter(outside=False, status__in=[*ACTIVE, RunStatus.FAILED])
    count = runs.update(restored_at=Now())
    held = Call.objects.filter(run__in=runs, status=Status.PENDING, read_only=False)
    reason = Concat(Value(f"{RESTORED} "), "reason", output_field=TextField())
    held.exclude(basis=Basis.RESTORED).update(basis=Basis.RESTORED, reason=reason)
    audit.record("database.restored", actor="system", subject="runs", runs=count)
