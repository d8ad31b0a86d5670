import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gate.remote import connections
from gate.remote.server import Server, Unreachable


class Handler(BaseHTTPRequestHandler):
    """Answers with the client's port, which tells one connection from another."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path.endswith("slow"):
            self.server.go_on.wait(60)
        body = b'{"port": %d}' % self.client_address[1]
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        self.close_connection = self.path.endswith("last")


class Listener(ThreadingHTTPServer):
    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.hung_up.set()


@pytest.fixture
def listener(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 600)
    with Listener(("127.0.0.1", 0), Handler) as listener:
        listener.hung_up, listener.go_on = threading.Event(), threading.Event()
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield listener
        listener.go_on.set()
        listener.shutdown()


@pytest.fixture
def ask(listener):
    return Server(f"http://127.0.0.1:{listener.server_port}", "token").ask


def test_requests_share_a_connection_until_it_has_been_idle(ask, monkeypatch):
    first = ask("one")
    assert ask("two") == first
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0)
    assert ask("three") != first


def test_a_connection_that_the_server_closed_fails_no_request(ask, listener):
    last = ask("last")
    assert listener.hung_up.wait(60)
    assert ask("next") != last


def test_a_late_answer_is_not_taken_for_the_next(ask):
    first = ask("one")
    with pytest.raises(Unreachable):
        ask("slow", seconds=0.01)
    assert ask("next") != first


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_connection_alone(ask):
    first = ask("one")
    if not (child := os.fork()):
        code = 1
        try:
            code = int(ask("two") == first)
        finally:
            os._exit(code)
    assert os.waitpid(child, 0)[1] == 0
    assert ask("three") == first
