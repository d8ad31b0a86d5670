import asyncio
import json

import pytest

from gate.errors import LoadError
from nace_review.agents import handlers
from nace_review.agents.project import read_project

AUTH = """
import os, threading
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def authenticate(path):
    if path == "/hang":
        threading.Event().wait()
    return {"identity": os.getpid(), "ours": os.environ.get("NACE_REVIEW_SECRET_KEY")}
"""


def test_a_stuck_handler_is_refused_and_its_confined_process_replaced(db, tmp_path, monkeypatch):
    document = {"graphs": {"a": "./a.py:graph"}, "auth": {"path": "./auth.py:auth"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(document))
    (tmp_path / "auth.py").write_text(AUTH)
    monkeypatch.setenv("NACE_REVIEW_SECRET_KEY", "only-the-servers")
    monkeypatch.setattr(handlers, "GRACE", 0.2)
    monkeypatch.setattr(handlers, "_processes", started := {})

    def user(path):
        request = dict.fromkeys(("method", "scheme", "query_string"), "")
        request |= {"path": path, "path_params": {}, "headers": []}
        asking = handlers.ask(read_project(tmp_path), 0, "admit", request=request, checks=[])
        return asyncio.run(asking)["user"]

    try:
        first = user("/")
        assert first["ours"] is None
        monkeypatch.setattr(handlers, "ANSWER_SECONDS", 1)
        with pytest.raises(LoadError, match="no answer"):
            user("/hang")
        assert user("/")["identity"] != first["identity"]
    finally:
        for process in started.values():
            process.end()
