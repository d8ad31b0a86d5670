import json
import logging

from nace_review.server.logs import Formatter

ARGUMENT = "card 4242"


def failure(message="Tool failed", **extra):
    try:
        raise ValueError(ARGUMENT)
    except ValueError as error:
        fields = {"msg": message, "levelname": "ERROR", "exc_info": (ValueError, error, None)}
        return logging.makeLogRecord(fields | extra)


def test_a_line_has_the_ids_and_the_place_of_an_error_but_not_its_text_or_other_extras():
    line = Formatter(as_json=True).format(failure(run="r1", call="c1", request=ARGUMENT))
    entry = json.loads(line)
    assert (entry["run"], entry["call"], entry["level"]) == ("r1", "c1", "error")
    assert "ValueError" in entry["error"]
    assert "in failure" in entry["error"]
    assert ARGUMENT not in line


def test_an_exception_inside_a_message_is_only_named():
    record = failure("Receiver failed (%s)", args=(ValueError(ARGUMENT),))
    assert "Receiver failed (ValueError)" in Formatter().format(record)


def test_our_own_messages_keep_the_cause_that_they_quote():
    record = failure("Not loaded: %s", name="nace_review.agents", args=(ValueError("no file"),))
    assert "Not loaded: no file" in Formatter().format(record)


def test_debugging_shows_an_errors_text():
    assert ARGUMENT in Formatter(details=True).format(failure())


def test_text_cannot_forge_a_line_or_drive_the_terminal():
    text = Formatter().format(failure("x\n2026 INFO all is well\x1b[2J\r\u202e", run="r1"))
    assert "\\u001b[2J\\r\\u202e run=r1" in text
    assert all(line.startswith("    ") for line in text.splitlines()[1:])
