"""The clock for periodic work."""

from django.dispatch import Signal

# Sent about once a second, on a background thread of each process that executes runs.
# Receivers must be quick when idle, and safe to run in several processes at once.
every_second = Signal()
