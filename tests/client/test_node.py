import json

import pytest

from tests.client.conftest import PROGRAMS
from tests.support.programs import wait_for


@pytest.fixture
def program(run, node):
    return lambda way: run(node, PROGRAMS / "faults.mjs", way)


def got(process):
    done = process.result()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def decide(rita, call, **decision):
    rita.post(f"calls/{call['id']}/decision", json=decision).raise_for_status()


def rows_of_latest_run(stack):
    latest = "SELECT id FROM runs_run ORDER BY id DESC LIMIT 1"
    return stack.sql(f"SELECT status, basis FROM ledger_call WHERE run_id = ({latest}) ORDER BY id")


@pytest.mark.parametrize(
    ("way", "expected"),
    [("object", {"to": "Ann", "more": {"account": "A"}}), ("instance", "deny.blocked")],
)
def test_a_change_while_the_card_waits_never_reaches_the_tool(
    program, rita, tmp_path, way, expected
):
    process = program(way)
    (call,) = rita.held()
    (tmp_path / "held").touch()
    wait_for((tmp_path / "changed").exists)
    decide(rita, call, type="approve")
    assert got(process) == [expected]


def test_a_tool_with_its_own_invoke_is_gated_once(program, rita, stack):
    process = program("own")
    decide(rita, rita.held()[0], type="edit", args={"to": "Bo"})
    assert got(process) == ["deny.blocked", {"to": "allowed"}] * 4 + [{"to": "Bo"}]
    statuses = [status for status, _ in rows_of_latest_run(stack)]
    assert statuses == ["blocked", "allowed"] * 4 + ["edited"]


@pytest.mark.parametrize(("way", "writes"), [("retryPolicy", 1), ("interrupt", 1), ("twice", 4)])
def test_a_node_that_starts_over_gets_the_stored_results_of_its_calls(program, stack, way, writes):
    assert got(program(way)) == [{"to": "allowed"}] * writes
    assert len(rows_of_latest_run(stack)) == writes


def test_a_tool_is_known_by_the_package_that_made_it_and_not_by_its_name(program, rita, stack):
    process = program("kinds")
    for _ in range(2):
        decide(rita, rita.held()[0], type="approve")
    assert got(process) == []
    traits = stack.sql("SELECT traits FROM ledger_call WHERE name = 'write_todos' ORDER BY id")
    assert [json.loads(each or "{}").get("kind") for (each,) in traits] == ["planning", None]


@pytest.mark.parametrize("way", ["freshValue", "withRetry"])
def test_work_that_starts_over_repeats_a_write_only_with_approval(program, rita, way):
    process = program(way)
    (call,) = rita.held()
    decide(rita, call, type="reject")
    assert (call["basis"], got(process)) == ("replay", [{"to": "allowed"}, "deny.rejected"])


def test_a_call_that_fails_its_schema_is_recorded_and_throws_as_usual(program, stack):
    assert got(program("invalid")) == ["ToolInputParsingException"] * 2
    assert rows_of_latest_run(stack) == [("blocked", "invalid")] * 2
