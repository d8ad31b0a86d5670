"""The exceptions that callers of the gate can catch."""


class GateError(Exception):
    """The root of every error that this package raises."""


class ToolDenied(GateError):
    """A direct `tool.invoke()` was refused. `code` says why, such as `deny.rejected`."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, reason)
        self.code = code
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.code}: {self.reason}"


class Unstorable(GateError):
    """A value can't be recorded, so the call that holds it can't be accounted for."""


class HookError(GateError):
    """The hook is not on the path of tool calls, so they would run unchecked."""


class LoadError(GateError):
    """Why an agent can't be loaded, in words for its developer."""


class Halted(BaseException):
    """The run must stop here. Not an `Exception`, so that error handlers can't carry on."""
