"""Every change to a run, a call or an interrupt.

People act through the functions named here. Whoever holds a run's lease also uses `leases`,
`calls` and `pauses`. Each change locks the run's row first, so none can deadlock or miss another.
"""

from nace_review.runs.actions.decisions import Decision, answer, decide, expire_overdue
from nace_review.runs.actions.marks import mark_ruling
from nace_review.runs.actions.runs import cancel_run, retry_run, start_run

__all__ = [
    "Decision",
    "answer",
    "cancel_run",
    "decide",
    "expire_overdue",
    "mark_ruling",
    "retry_run",
    "start_run",
]
