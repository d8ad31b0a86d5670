"""Slack over HTTP, as docs.slack.dev describes it: four Web API methods, and signed payloads.

It shares no code with the SDK, and it has never been compared with the live service.
"""

import hashlib
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlencode

TOKEN, SECRET = "xoxb-1-2-standin", "5ec2e7" * 5 + "ab"
TEAM, ROOM = "T01", "C01"
# The longest text that each part of Block Kit takes.
LONGEST = {"plain_text": 3000, "mrkdwn": 3000}


def parts(value):
    """Every object inside some blocks."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from parts(each)


def words(value, *kinds):
    kinds = kinds or ("text", "link", "plain_text", "mrkdwn")
    return "".join(part["text"] for part in parts(value) if part.get("type") in kinds)


def buttons(message):
    return {p["action_id"]: p for p in parts(message["blocks"]) if p.get("type") == "button"}


def signed(payload, *, secret=SECRET, age=0):
    """The body and the headers of a request from Slack."""
    body, stamp = urlencode({"payload": json.dumps(payload)}), str(int(time.time() - age))
    mac = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256).hexdigest()
    return body, {
        "Content-Type": "application/x-www-form-urlencoded",
        "X-Slack-Request-Timestamp": stamp,
        "X-Slack-Signature": f"v0={mac}",
    }


def _sender(member, team):
    user = {"id": member, "username": member.lower(), "team_id": team}
    return {"team": {"id": TEAM, "domain": "acme"}, "user": user, "api_app_id": "A01"}


def submission(view, typed, member, team=TEAM):
    (field,) = (block for block in view["blocks"] if block["type"] == "input")
    entered = {field["element"]["action_id"]: {"type": "plain_text_input", "value": typed}}
    view = view | {"id": "V01", "state": {"values": {field["block_id"]: entered}}}
    return {"type": "view_submission", "view": view, **_sender(member, team)}


def _well_formed(blocks, most):
    for part in parts(blocks):
        kind = part.get("type")
        if kind in ("text", *LONGEST) and not 0 < len(part["text"]) <= LONGEST.get(kind, 12_000):
            return False
        if kind == "button" and (len(part["text"]["text"]) > 75 or len(part["value"]) > 2000):
            return False
    return len(blocks) <= most


class Slack(ThreadingHTTPServer):
    """Answers whenever `open` is set. `faults` has (status, headers, body) to answer with first."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/"
        self.messages, self.private, self.dialogs, self.requests, self.faults = [], [], [], [], []
        self.rooms, self.open = {ROOM, "C02"}, threading.Event()
        self._triggers, self._numbers = set(), count(1)
        self.open.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.open.set()
        self.shutdown()
        self.server_close()

    def press(self, message, action, member, team=TEAM, value=None):
        trigger = f"trigger.{next(self._numbers)}"
        self._triggers.add(trigger)
        value = value or buttons(message)[action]["value"]
        place = {"type": "message", "message_ts": message["ts"], "channel_id": message["channel"]}
        return _sender(member, team) | {
            "type": "block_actions",
            "container": place,
            "channel": {"id": message["channel"], "name": "approvals"},
            "message": message,
            "trigger_id": trigger,
            "actions": [{"type": "button", "action_id": action, "block_id": "b", "value": value}],
        }

    def answer(self, method, sent):
        """What follows `ok`, or else an error's code."""
        if method == "views.open":
            return self._open_view(sent)
        if sent["channel"] not in self.rooms:
            return "channel_not_found"
        if not _well_formed(sent["blocks"], 50):
            return "invalid_blocks"
        if method == "chat.postEphemeral":
            self.private.append(sent)
            return {"message_ts": "1.0"}
        if method == "chat.postMessage":
            self.messages.append(sent | {"ts": f"1800000000.{next(self._numbers):06}"})
            return {"channel": sent["channel"], "ts": self.messages[-1]["ts"]}
        if method != "chat.update":
            return "unknown_method"
        for at, old in enumerate(self.messages):
            if (old["channel"], old["ts"]) == (sent["channel"], sent["ts"]):
                self.messages[at] = old | sent
                return {"channel": sent["channel"], "ts": sent["ts"]}
        return "message_not_found"

    def _open_view(self, sent):
        view = sent["view"]
        if sent["trigger_id"] not in self._triggers:
            return "exchanged_trigger_id"
        self._triggers.remove(sent["trigger_id"])
        unsubmittable = "submit" not in view and any(b["type"] == "input" for b in view["blocks"])
        if (
            unsubmittable
            or len(view["title"]["text"]) > 24
            or not _well_formed(view["blocks"], 100)
        ):
            return "invalid_arguments"
        self.dialogs.append(view)
        return {"view": view | {"id": "V01"}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        method = self.path.removeprefix("/api/")
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((method, sent))
        self.server.open.wait(60)
        if self.server.faults:
            return self._reply(*self.server.faults.pop(0))
        known = self.headers["Authorization"] == f"Bearer {TOKEN}"
        answer = self.server.answer(method, sent) if known else "invalid_auth"
        body = {"ok": False, "error": answer} if isinstance(answer, str) else {"ok": True, **answer}
        self._reply(200, {}, json.dumps(body))

    def _reply(self, status, headers, body):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass
