"""Log lines, as text or JSON, that carry run and call ids and no arguments or keys."""

import json
import logging
import traceback
from datetime import UTC, datetime

from gate.core.text import escaped

IDS = ("run", "call")


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool = False, details: bool = False) -> None:
        super().__init__()
        self.as_json = as_json
        self.details = details

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        ids = {name: str(value) for name in IDS if (value := getattr(record, name, None))}
        message = self._message(record)
        error = self._describe(record.exc_info[1]) if record.exc_info else ""
        if self.as_json:
            entry = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return json.dumps(
                entry | {"message": message} | ids | ({"error": error} if error else {})
            )
        tags = "".join(f" {name}={value}" for name, value in ids.items())
        text = f"{time} {record.levelname} {record.name}: {message}{tags}\n{error}".rstrip()
        # Indented and escaped, so that no text can pass for a line of its own or drive a terminal.
        return escaped(text).replace("\n", "\n    ")

    def _message(self, record: logging.LogRecord) -> str:
        """Libraries put exceptions into their messages too. Our own code chooses what it quotes."""
        ours = str(record.name).startswith(("gate.", "nace_review."))
        if self.details or ours or not record.args or not isinstance(record.args, tuple):
            return record.getMessage()
        args = (
            type(arg).__name__ if isinstance(arg, BaseException) else arg for arg in record.args
        )
        return str(record.msg) % tuple(args)

    def _describe(self, error: BaseException | None) -> str:
        """An exception's text often quotes the value at fault, so it is left out by default."""
        if error is None:
            return ""
        if self.details:
            return "".join(traceback.format_exception(error))
        frames = "".join(traceback.format_tb(error.__traceback__))
        kind = f"{type(error).__module__}.{type(error).__qualname__}"
        return f"{frames}{kind} (NACE_REVIEW_LOG_LEVEL=debug shows its text)"
