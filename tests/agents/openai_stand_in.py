"""Speaks OpenAI's chat completions. It calls a tool, in pieces, and then repeats the result.

The tool is `pay`, unless the user says "Call NAME".
"""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def deltas(request):
    last = request["messages"][-1]
    if "tool" in [message["role"] for message in request["messages"][-2:]]:
        content = last["content"]
        return [{"content": content if isinstance(content, str) else content[0]["text"]}], "stop"
    words = str(last["content"])
    name = words.removeprefix("Call ") if words.startswith("Call ") else "pay"
    opening = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": {"name": name}}
    pieces = [opening, *({"function": {"arguments": text}} for text in ('{"amo', 'unt": 5}'))]
    return [{"tool_calls": [{"index": 0, **piece}]} for piece in pieces], "tool_calls"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        head = {"id": uuid.uuid4().hex, "created": 0, "model": request["model"]}
        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": "OK"}}
            return self.reply("application/json", json.dumps({**head, "choices": [choice]}))
        pieces, reason = deltas(request)
        choices = [{"delta": each} for each in ({"role": "assistant"}, *pieces)]
        choices.append({"delta": {}, "finish_reason": reason})
        events = [json.dumps({**head, "choices": [{"index": 0, **each}]}) for each in choices]
        self.reply("text/event-stream", "".join(f"data: {e}\n\n" for e in [*events, "[DONE]"]))

    def reply(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@contextmanager
def openai_stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
