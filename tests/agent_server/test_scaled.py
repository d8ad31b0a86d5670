"""With web processes that have no agents, and that come and go."""

import resource
import socket
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
from langgraph_sdk import get_sync_client

from tests.agent_server.conftest import Reviewer, is_review, say, sdk, started, texts, until
from tests.support.programs import free_port
from tests.support.stack import Process

WORDS = " ".join(f"w{number}" for number in range(200))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    yield from started(
        tmp_path_factory.mktemp("scaled"), scaled=True, env={"NACE_REVIEW_LEASE_SECONDS": 5}
    )


@pytest.fixture(scope="module")
def other_url(stack):
    url = f"http://127.0.0.1:{(port := free_port())}"

    def is_up():
        with suppress(httpx.TransportError):
            return stack.client().get(f"{url}/healthz").is_success

    stack.others.append(other := Process(stack, "other", ["serve", "--port", str(port)], is_up))
    other.start()
    return f"{url}/langgraph"


def test_a_stream_goes_on_at_another_web_process_and_after_a_restart(stack, other_url, thread):
    token = stack.token("dev", "developer")
    with sdk(stack) as first, get_sync_client(url=other_url, api_key=token) as second:
        how = {"input": say(WORDS), "stream_mode": ["messages-tuple", "values"]}
        stream = first.runs.stream(thread, "slow", **how)
        parts = until(stream, lambda part: "w20 " in str(part.data) and part.event == "messages")
        stack.web.kill()
        stream.close()
        run_id = parts[0].data["run_id"]
        parts += second.runs.join_stream(thread, run_id, last_event_id=parts[-1].id)
        said = "".join(part.data[0]["content"] for part in parts if part.event == "messages")
        assert said == f"I heard: {WORDS}" == texts(second.threads.get_state(thread)["values"])[-1]
        stack.web.start()
        assert list(first.runs.join_stream(thread, run_id, last_event_id="-1")) == parts


def test_a_stream_outlasts_its_worker(stack, client, thread):
    how = {"input": say(WORDS), "stream_mode": ["messages-tuple", "values"]}
    stream = client.runs.stream(thread, "slow", **how)
    until(stream, lambda part: part.event == "messages")
    stack.workers[0].restart()
    assert until(stream, lambda part: part.event == "metadata")[-1].data["attempt"] == 2
    rest = list(stream)
    said = "".join(part.data[0]["content"] for part in rest if part.event == "messages")
    assert texts(rest[-2].data) == [WORDS, said]


def test_a_thousand_streams_take_no_thread_or_connection_each(stack, client, thread):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2000:
        pytest.skip("Raise `ulimit -n` to 2000.")
    stream = client.runs.stream(thread, "clerk", input=say('pay {"amount": 5}'))
    run_id = until(stream, is_review)[0].data["run_id"]
    path, token = f"/langgraph/threads/{thread}/runs/{run_id}/stream", stack.token("dev")
    request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nx-api-key: {token}\r\n\r\n".encode()

    def read_until(connection, wanted):
        got = b""
        while wanted not in got:
            got += (more := connection.recv(2**16))
            assert more, got

    with ExitStack() as opened:
        address = ("127.0.0.1", stack.port)
        sockets = [opened.enter_context(socket.create_connection(address, 60)) for _ in range(1000)]
        for each in sockets:
            each.sendall(request)
        for each in sockets:
            read_until(each, b'"pending"')
        web = psutil.Process(stack.web.pid)
        print(f"{web.memory_info().rss >> 20} MB, {web.num_threads()} threads")
        assert web.memory_info().rss < 300 << 20
        assert web.num_threads() < 50
        assert stack.sql("SELECT count(*) FROM pg_stat_activity")[0][0] < 70
        Reviewer(stack).decide(thread)
        for each in sockets:
            read_until(each, b"event: end")
    stream.close()
