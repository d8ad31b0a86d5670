from uuid import uuid4

import pytest
from langgraph_sdk.errors import BadRequestError, ConflictError, NotFoundError

from tests.agent_server.conftest import say, texts


def test_threads_are_found_by_metadata_status_and_values(client):
    mark = {"batch": str(uuid4())}
    idle, asking = (client.threads.create(metadata=mark)["thread_id"] for _ in range(2))
    client.runs.wait(idle, "form", input={"name": "Al"})
    client.runs.wait(asking, "form", input={"steps": []})
    client.threads.update(idle, metadata={"topic": "names"})

    def found(**how):
        return [each["thread_id"] for each in client.threads.search(metadata=mark, **how)]

    assert found() == [asking, idle] == found(sort_order="asc")[::-1]
    assert found(status="interrupted") == [asking] == found(limit=1)
    assert found(values={"name": "Al"}) == [idle] == found(offset=1)
    assert client.threads.count(metadata=mark | {"topic": "names", "graph_id": "form"}) == 1
    picked = client.threads.search(
        ids=[idle], select=["status"], extract={"last": "values.steps[-1]"}
    )
    assert picked == [{"status": "idle", "extracted": {"last": "Hello, Al"}}]


def test_an_id_is_taken_once(client, thread):
    assert client.threads.create(thread_id=thread, if_exists="do_nothing")["thread_id"] == thread
    with pytest.raises(ConflictError):
        client.threads.create(thread_id=thread)
    with pytest.raises(NotFoundError):
        client.runs.create(new := str(uuid4()), "clerk", input=say("hi"))
    client.runs.wait(new, "clerk", input=say("hi"), if_not_exists="create")


def test_a_state_can_be_read_updated_and_forked(client, thread):
    assert client.threads.get_state(thread)["values"] == {}
    client.runs.wait(thread, "form", input={"name": "Al"})
    history = client.threads.get_history(thread)
    assert [each["next"] for each in history] == [[], ["greet"], ["ask"], ["__start__"]]
    assert client.threads.get_history(thread, before=history[1]["checkpoint"], limit=1) == [
        history[2]
    ]
    made = client.threads.update_state(thread, {"name": "Bo"}, checkpoint=history[1]["checkpoint"])
    assert client.threads.get_state(thread, made["checkpoint"])["values"]["name"] == "Bo"
    assert client.runs.wait(thread, "form")["steps"] == ["Hello, Bo"]
    assert client.threads.get_state(thread, history[0]["checkpoint"])["values"]["name"] == "Al"
    with pytest.raises(BadRequestError, match="nowhere"):
        client.threads.update_state(thread, {}, as_node="nowhere")
    assert client.threads.get(thread)["status"] == "idle"
    with pytest.raises(NotFoundError):
        client.threads.get_state(thread, checkpoint_id="none")


def test_an_edited_message_starts_a_branch(client, thread):
    for text in ("a", "b"):
        client.runs.wait(thread, "clerk", input=say(text))
    first = next(each for each in client.threads.get_history(thread)[::-1] if not each["next"])
    done = client.runs.wait(thread, "clerk", input=say("c"), checkpoint=first["checkpoint"])
    assert texts(done) == ["a", "I heard: a", "c", "I heard: c"]


def test_a_thread_can_begin_with_updates(client):
    steps = [{"updates": [{"values": say("earlier"), "as_node": "model"}]}]
    assert texts(client.threads.create(graph_id="clerk", supersteps=steps)["values"]) == ["earlier"]


def test_a_copy_goes_on_by_itself_and_outlasts_its_source(client, thread, stack):
    client.runs.wait(thread, "clerk", input=say(long := "x " * 9000))
    copy = client.threads.copy(thread)["thread_id"]
    client.threads.delete(thread)
    assert texts(client.runs.wait(copy, "clerk", input=say("b")))[::2] == [long, "b"]
    assert stack.sql("SELECT count(*) FROM checkpoints WHERE thread_id = %s", thread) == [(0,)]
    with pytest.raises(NotFoundError):
        client.threads.get(thread)


def test_our_own_api_and_the_protocol_share_threads(client, thread, stack):
    api = stack.client("dev", "developer")
    client.runs.wait(thread, "clerk", input=say("a"))
    body = {"agent": "clerk", "input": "b", "thread_id": thread}
    run = api.post("/api/v1/runs/wait", json=body).json()
    assert texts(client.threads.get(thread)["values"])[::2] == ["a", "b"]
    assert client.runs.list(thread)[0]["run_id"] == run["id"]
    assert texts(client.runs.join(thread, run["id"]))[-1] == "I heard: b"
    asking = api.post("/api/v1/runs/wait", json={"agent": "form", "input": {"steps": []}}).json()
    assert client.runs.wait(asking["thread_id"], "form", command={"resume": "Al"})["name"] == "Al"


def test_a_threads_stream_has_each_of_its_runs(client, thread):
    for text in ("a", "b"):
        client.runs.wait(thread, "clerk", input=say(text))
    stream = client.threads.join_stream(thread, last_event_id="-")
    parts = [next(stream) for _ in range(6)]
    stream.close()
    assert [part.event for part in parts] == ["metadata", "values", "end"] * 2
    stream = client.threads.join_stream(thread, last_event_id=parts[2].id)
    assert next(stream) == parts[3]
    stream.close()


def test_an_assistant_has_versions_and_gives_its_context_to_runs(client):
    made = client.assistants.create("form", context={"greeting": "Hi"}, name=(name := str(uuid4())))
    key = made["assistant_id"]
    client.assistants.update(key, context={"greeting": "Yo"})
    assert client.runs.wait(None, key, input={"name": "Al"})["steps"] == ["Yo, Al"]
    assert [each["version"] for each in client.assistants.get_versions(key)] == [2, 1]
    assert client.assistants.set_latest(key, 1)["context"] == {"greeting": "Hi"}
    config = {"configurable": {"greeting": "Hey"}}
    assert client.runs.wait(None, key, input={"name": "Al"}, config=config)["steps"] == ["Hey, Al"]
    assert client.assistants.count(name=name) == 1
    client.assistants.delete(key)
    assert client.assistants.search(name=name) == []


def test_each_graph_has_an_assistant_that_shows_its_shape(client):
    (default,) = client.assistants.search(graph_id="form", metadata={"created_by": "system"})
    schemas = client.assistants.get_schemas(default["assistant_id"])
    assert set(schemas["state_schema"]["properties"]) == {"steps", "name"}
    assert set(schemas["context_schema"]["properties"]) == {"greeting"}
    drawn = client.assistants.get_graph("nested", xray=True)
    assert "inner:model" in [node["id"] for node in drawn["nodes"]]
    assert list(client.assistants.get_subgraphs("nested")) == ["inner"]


@pytest.mark.parametrize("number", [2**70, 1e300])  # Postgres gives 1e300 back as an integer
def test_a_huge_number_in_metadata_is_kept_wherever_it_goes(stack, thread, number):
    http, metadata = stack.client("dev"), {"metadata": {"n": number}}
    run = {"assistant_id": "clerk", "input": say("Hello"), **metadata}
    http.patch(f"/langgraph/threads/{thread}", json=metadata).raise_for_status()
    for path, body in [
        (f"threads/{thread}/copy", None),
        ("threads", metadata),
        (f"threads/{thread}/runs", run),
        ("runs", run),
        ("runs/crons", run | {"schedule": "0 0 1 7 *"}),
        ("assistants", {"graph_id": "clerk", **metadata}),
    ]:
        made = http.post(f"/langgraph/{path}", json=body).raise_for_status().json()
        assert float(made["metadata"]["n"]) == number
    modes = {"stream_mode": ["messages-tuple", "debug", "checkpoints"]}
    streamed = http.post(f"/langgraph/threads/{thread}/runs/stream", json=run | modes)
    assert '"status":"success"' in streamed.text
