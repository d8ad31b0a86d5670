"""A stand-in for OpenAI's chat API, which answers a judge's questions from a script."""

import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CALM = {"harm": {"0": 0.8, "1": 0.2}, "take back": {"no": 0.9, "Yes": 0.1}, "ask for": {"yes": 1}}


class ChatServer(ThreadingHTTPServer):
    """`answers` maps some words of a question to the probability of each reply."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests = dict(CALM), []
        self.gives_logprobs, self.status = True, 200
        self.text = None  # replaces a reply's text, and leaves its tokens
        self.may_answer = threading.Event()
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def settings(self, setting="NACE_REVIEW_JUDGE", **options):
        url = f"http://127.0.0.1:{self.server_port}/v1"
        options = {"base_url": url, "api_key": "sk-private", "max_retries": 0, **options}
        return {setting: "openai:small", f"{setting}_OPTIONS": json.dumps(options)}

    def __exit__(self, *exception):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    def reply_to(self, request):
        self.requests.append(request)
        self.may_answer.wait()
        if self.status != 200:
            return self.status, {"error": {"message": "Incorrect key: sk-private"}}
        if request.get("logprobs") and not self.gives_logprobs:
            return 400, {"error": {"message": "This model gives no log probabilities"}}
        question = request["messages"][-1]["content"][-1]["text"]
        shares = next(each for words, each in self.answers.items() if words in question)
        top = [{"token": _first_token(r), "logprob": math.log(p)} for r, p in shares.items()]
        text = next(iter(shares)) if self.text is None else self.text
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        if request.get("logprobs"):
            choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
        return 200, {"id": "chat-1", "model": "small", "choices": [choice], "usage": usage}


def _first_token(reply):
    return re.match(r"\d|[A-Za-z]+|.?", reply)[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = self.server.reply_to(request)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass
