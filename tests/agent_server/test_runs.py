import httpx
import psycopg
import pytest
from django.utils import timezone
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from nace_review.streams import log
from tests.agent_server.conftest import say, texts, until
from tests.support.programs import wait_for

MANY_WORDS = " ".join(f"w{number}" for number in range(150))


def data_of(parts, event):
    return [part.data for part in parts if part.event == event]


def test_a_run_streams_its_words_and_its_values(client, thread):
    created = []
    modes = {"stream_mode": ["values", "messages-tuple"], "on_run_created": created.append}
    parts = list(client.runs.stream(thread, "clerk", input=say("one two"), **modes))
    assert parts[0].data["run_id"] == created[0]["run_id"] == parts[-1].data["run_id"]
    chunks = data_of(parts, "messages")
    assert [chunk["content"] for chunk, _ in chunks] == ["I ", "heard: ", "one ", "two", ""]
    assert {metadata["langgraph_node"] for _, metadata in chunks} == {"model"}
    assert list(map(texts, data_of(parts, "values"))) == [
        ["one two"],
        ["one two", "I heard: one two"],
    ]
    assert client.runs.get(thread, created[0]["run_id"])["status"] == "success"


def test_every_stream_mode_shows_a_call(client, thread):
    modes = ["updates", "messages", "custom", "events", "tasks", "checkpoints", "debug", "tools"]
    parts = list(
        client.runs.stream(thread, "clerk", input=say('mail {"to": "Bo"}'), stream_mode=modes)
    )
    assert [list(update) for update in data_of(parts, "updates")] == [
        ["model"],
        ["tools"],
        ["model"],
    ]
    assert data_of(parts, "messages/partial")[-1][0]["content"] == "I heard: mailed Bo"
    assert data_of(parts, "messages/complete")[0][0]["content"] == "mailed Bo"
    assert data_of(parts, "custom") == [{"mailing": "Bo"}]
    assert {"on_tool_end", "on_chat_model_stream"} <= {e["event"] for e in data_of(parts, "events")}
    assert texts(data_of(parts, "tasks")[-2]["input"])[-1] == "mailed Bo"
    assert texts(data_of(parts, "checkpoints")[-1]["values"])[-1] == "I heard: mailed Bo"
    assert {each["type"] for each in data_of(parts, "debug")} == {
        "checkpoint",
        "task",
        "task_result",
    }
    assert [each["event"] for each in data_of(parts, "tools")] == ["on_tool_start", "on_tool_end"]


@pytest.mark.parametrize("subgraphs", [True, False])
def test_a_subgraphs_events_come_only_if_asked_for(client, thread, subgraphs):
    how = {"stream_mode": ["updates", "lifecycle"], "stream_subgraphs": subgraphs}
    parts = list(client.runs.stream(thread, "nested", input=say("hi"), **how))
    assert any(part.event.startswith("updates|inner:") for part in parts) == subgraphs
    life = [part.data["event"] for part in parts if part.event.startswith("lifecycle|inner:")]
    assert life == ["started", "completed"]


def test_a_run_can_be_waited_for_or_joined_with_or_without_a_thread(client, thread):
    assert texts(client.runs.wait(thread, "clerk", input=say("a"))) == ["a", "I heard: a"]
    run = client.runs.create(thread, "clerk", input=say("b"), metadata={"why": "test"})
    assert texts(client.runs.join(thread, run["run_id"]))[2:] == ["b", "I heard: b"]
    assert [each["metadata"] for each in client.runs.list(thread)] == [{"why": "test"}, {}]
    made = []
    assert texts(client.runs.wait(None, "clerk", input=say("c"), on_run_created=made.append))[1:]
    with pytest.raises(NotFoundError):
        client.threads.get(made[0]["thread_id"])


def test_a_failure_is_the_streams_last_event(client, thread):
    *_, last = client.runs.stream(thread, "clerk", input=say("fail"))
    assert (last.event, last.data) == (
        "error",
        {"error": "ValueError", "message": "The model broke."},
    )
    assert client.threads.get(thread)["status"] == "error"


def test_a_graphs_question_ends_the_run_and_a_resume_answers_it(client, thread):
    parts = list(
        client.runs.stream(thread, "form", input={"steps": []}, context={"greeting": "Hi"})
    )
    (asked,) = data_of(parts, "values")[-1]["__interrupt__"]
    assert asked["value"] == "Your name?"
    assert client.threads.get(thread)["status"] == "interrupted"
    assert client.threads.get_state(thread)["interrupts"] == [asked]
    with pytest.raises(httpx.HTTPStatusError, match="409"):
        client.runs.wait(thread, "form", command={"resume": {"0" * 32: "Bo"}})
    done = client.runs.wait(thread, "form", command={"resume": "Bo", "update": {"steps": ["x"]}})
    assert done["steps"] == ["x", "Hi, Bo"]
    assert [run["status"] for run in client.runs.list(thread)] == ["success", "interrupted"]


def test_a_breakpoint_stops_a_run_until_one_with_no_input(client, thread):
    client.runs.wait(thread, "form", input={"name": "Al"}, interrupt_before=["greet"])
    assert client.threads.get_state(thread)["next"] == ["greet"]
    assert client.runs.wait(thread, "form")["steps"] == ["Hello, Al"]


@pytest.mark.parametrize(
    ("strategy", "heard"),
    [("enqueue", 4), ("interrupt", 3), ("rollback", 2)],
)
def test_a_second_run_follows_its_strategy(client, thread, strategy, heard):
    how = {"input": say(MANY_WORDS), "stream_mode": "messages-tuple"}
    first = client.runs.stream(thread, "slow", **how)
    until(first, lambda part: part.event == "messages")
    with pytest.raises(ConflictError):
        client.runs.create(thread, "slow", input=say("no"), multitask_strategy="reject")
    done = client.runs.wait(thread, "slow", input=say("next"), multitask_strategy=strategy)
    assert (len(texts(done)), texts(done)[-1]) == (heard, "I heard: next")
    assert list(first)[-1].data["status"] == ("success" if heard == 4 else "interrupted")


@pytest.mark.parametrize(("then", "status"), [("cancel", "interrupted"), ("continue", "success")])
def test_a_client_that_hangs_up_may_cancel_its_run(client, thread, then, status):
    stream = client.runs.stream(thread, "slow", input=say(MANY_WORDS), on_disconnect=then)
    until(stream, lambda part: part.event == "values")
    stream.close()
    wait_for(lambda: client.runs.list(thread)[0]["status"] == status)


def test_a_run_for_later_can_be_cancelled_before_it_starts(client, thread):
    run = client.runs.create(thread, "clerk", input=say("never"), after_seconds=600)
    assert run["status"] == "pending"
    client.runs.cancel(thread, run["run_id"])
    assert (
        texts(client.runs.wait(thread, "clerk", input=say("soon"), after_seconds=0.1))[0] == "soon"
    )
    assert client.runs.get(thread, run["run_id"])["status"] == "interrupted"


def test_a_stream_can_be_rejoined_after_any_of_its_events(client, thread):
    how = {
        "stream_mode": ["values", "messages-tuple", "messages"],
        "input": say('mail {"to": "Al"}'),
    }
    parts = list(client.runs.stream(thread, "clerk", **how))
    run_id = parts[0].data["run_id"]
    for place, part in enumerate(parts[:-1]):
        assert (
            list(client.runs.join_stream(thread, run_id, last_event_id=part.id))
            == parts[place + 1 :]
        )


def test_an_unknown_event_id_gets_a_gap_and_then_the_whole_run(client, thread):
    parts = list(client.runs.stream(thread, "clerk", input=say("hi")))
    gap, *again = client.runs.join_stream(thread, parts[0].data["run_id"], last_event_id="theirs")
    assert (gap.data, again) == ({"reason": "unknown_id"}, parts)


def test_a_stream_whose_events_have_expired_gives_a_gap_and_the_last_values(client, thread, stack):
    parts = list(client.runs.stream(thread, "clerk", input=say("hi")))
    client.runs.wait(thread, "clerk", input=say("later"))
    run_id, old = parts[0].data["run_id"], "now() - interval '2 days'"
    stack.sql(f"UPDATE runs_run SET finished_at = {old} WHERE id = %s", run_id)
    stack.sql(f"UPDATE streams_batch SET created_at = {old} WHERE stream = %s", run_id)
    with psycopg.connect(stack.postgres.url) as connection:
        connection.execute(log.SQL.expire, {"cutoff": timezone.now() - log.KEPT})
    gap, values, _ = client.runs.join_stream(thread, run_id, last_event_id=parts[1].id)
    assert (gap.data, texts(values.data)) == ({"reason": "expired"}, ["hi", "I heard: hi"])


def test_what_is_left_out_says_so(client, thread):
    with pytest.raises(UnprocessableEntityError, match="does not support webhooks"):
        client.runs.create(thread, "clerk", input=say("hi"), webhook="/hook")
    with pytest.raises(NotFoundError, match="does not support that route"):
        client.http.get("/a2a/clerk")


def test_streams_store_each_message_once(client, thread, stack):
    size = """SELECT (SELECT sum(length(json)) FROM streams_part WHERE thread_id = %s) + (
        SELECT sum(length(events)) FROM streams_batch
        WHERE stream IN (SELECT id FROM streams_clientrun WHERE thread_id = %s))"""
    sizes = []
    for _ in range(3):
        for _ in range(5):
            modes = ["values", "messages-tuple", "debug"]
            list(client.runs.stream(thread, "clerk", input=say("x" * 2000), stream_mode=modes))
        sizes.append(stack.sql(size, thread, thread)[0][0])
    assert sizes[2] - sizes[1] < 1.1 * sizes[0]


def test_a_field_that_the_graphs_context_lacks_is_dropped(client):
    context = {"greeting": "Hi", "theme": "dark"}
    done = client.runs.wait(None, "form", input={"steps": [], "name": "Al"}, context=context)
    assert done["steps"] == ["Hi, Al"]
