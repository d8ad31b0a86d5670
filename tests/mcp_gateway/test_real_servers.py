"""The filesystem and Playwright servers, behind `nace-review mcp`, across approvals."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.mcp_gateway.clients import Connected, text_of, wrapped
from tests.support.programs import need

PROGRAMS = Path(__file__).parent / "real/node_modules/.bin"
PAGE = "<title>Shop</title><input id=who><button onclick='document.title = who.value'>Go</button>"


def real(stack, program, *args):
    if not PROGRAMS.is_dir():
        reason = "Run `npm install --no-package-lock --prefix tests/mcp_gateway/real`."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    command = [need("node"), PROGRAMS / program, *args]
    return Connected(wrapped(stack, "real", stack.tokens["real"], command))


def test_the_filesystem_server_writes_only_what_was_approved(stack, payee, tmp_path):
    file = tmp_path / payee.name
    with real(stack, "mcp-server-filesystem", tmp_path) as client:
        call = client.start("write_file", {"path": str(file), "content": "first"})
        payee.card()
        assert not file.exists()
        payee.decide("edit", args={"path": str(file), "content": "second"})
        assert not call.result(30).is_error and file.read_text() == "second"
        edits = [{"oldText": "second", "newText": "third"}]
        call = client.start("edit_file", {"path": str(file), "edits": edits})
        payee.decide("reject", message="Leave it.")
        assert "Leave it." in text_of(call.result(30)) and file.read_text() == "second"


def test_playwright_keeps_its_page_across_approvals(stack, payee, tmp_path):
    (tmp_path / "index.html").write_text(PAGE)
    browser = ["--executable-path", need("chromium", "chromium-browser", "google-chrome")]
    options = ["--headless", "--isolated", "--no-sandbox", "--output-dir", tmp_path, *browser]
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        real(stack, "playwright-mcp", *options) as client,
    ):
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        client.call_tool("browser_navigate", {"url": f"http://127.0.0.1:{site.server_port}/"})
        assert client.call_tool("browser_take_screenshot", {}).content[-1].type == "image"
        for tool, args in (
            ("browser_type", {"target": "#who", "text": payee.name}),
            ("browser_click", {"target": "button", "element": payee.name}),
        ):
            call = client.start(tool, args)
            card = payee.card()
            assert (
                f"/images/{card['id']}/" in stack.session("rita").get(f"/calls/{card['id']}/").text
            )
            payee.decide()
            assert not call.result(60).is_error
        assert f"Page Title: {payee.name}" in text_of(client.call_tool("browser_snapshot", {}))
        site.shutdown()
