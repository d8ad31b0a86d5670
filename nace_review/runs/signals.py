"""What the apps above must hear of. Each is sent in the transaction that makes the change."""

from django.dispatch import Signal

stopped = Signal()  # a run has ended, and may have left calls open. Sent with `run_id`.
reopened = Signal()  # a run that had ended goes on. Sent with `run_id`.
emptied = Signal()  # retention or a client has removed their content. Sent with `threads`.
