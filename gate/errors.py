"""The exceptions that callers of the gate can catch."""


class GateError(Exception):
    """The root of every error that this package raises."""
