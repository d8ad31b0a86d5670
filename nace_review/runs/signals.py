"""What the apps above this one may want to hear of."""

from django.dispatch import Signal

# A run that had ended goes on. Sent with `run_id`, in the transaction that makes the change.
reopened = Signal()
