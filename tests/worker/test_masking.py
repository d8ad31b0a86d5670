"""A secret argument, followed through a real run to everything that people can read."""

import io
import json
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import call_command
from django.test import Client
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import SecretStr

from gate.core.call import Call
from gate.core.policy import Policy
from gate.masking import credentials
from gate.masking.masker import MASK
from gate.testing import tool_call
from nace_review.accounts.actions import add_user, create_token
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import learn_tool
from nace_review.errors import Invalid
from nace_review.inbox.queue import rows_by_id
from nace_review.notifications import unsent
from nace_review.policies.actions import set_policy
from tests.support.world import agent_graph, allow, node_graph

PASSWORD, CODE = "hunter2 & co", "otp-55117"
LEAKS = ("hunter2", CODE)


@tool
def sign_in(user: str, password: SecretStr) -> str:
    """Signs in."""
    return f"GET /?password={password.get_secret_value().replace(' & ', '+%26+')} worked"


@tool
def say(text: str) -> str:
    """Says something."""
    return f"Said: {text}"


@tool
def confirm(text: str) -> str:
    """Asks for a one-time code."""
    code = {"type": "string", "format": "password", "description": text}
    return f"Got {interrupt({'question': text}, response_schema=code)}"


@pytest.fixture(scope="module")
def reader(world):
    user = add_user("sam", ["reviewer", "operator", "developer"], password=None, acting_user=SYSTEM)
    token = create_token(user=user, acting_user=SYSTEM)
    client = Client(headers={"Authorization": f"Bearer {token}"})
    client.force_login(user)
    return client


def readable(reader, run):
    paths = ["/", "/history/", "/history/calls.csv", "/history/calls.jsonl", "/runs/"]
    paths += [f"/runs/{run.id}/", f"/api/v1/runs/{run.id}", "/api/v1/calls", "/api/v1/interrupts"]
    calls, questions = run.calls, list(run.row.interrupts.all())
    for call in calls:
        paths += [f"/calls/{call.id}/", f"/history/{call.id}/"]
        paths += [f"/api/v1/calls/{call.id}/explanation"]
        paths += [f"/calls/{call.id}/edit/"] if call.status == "pending" else []
    paths += [f"/interrupts/{each.id}/" for each in questions]
    texts = {}
    for path in paths:
        response = reader.get(path)
        assert response.status_code == 200, path
        texts[path] = response.getvalue().decode()
    ids = [[str(each.id) for each in rows] for rows in (calls, questions)]
    texts["socket"] = repr(rows_by_id(*ids))
    texts["notification"] = repr(unsent.with_arguments([{"id": i, "tool": ""} for i in ids[0]]))
    call_command("judge", "export", stdout=(labels := io.StringIO()), stderr=io.StringIO())
    return texts | {"labels": labels.getvalue()}


def leaks(texts):
    return [(where, leak) for where, text in texts.items() for leak in LEAKS if leak in text]


def test_no_reader_and_no_judge_gets_a_secret_wherever_it_travels(world, drex, reader, caplog):
    drex.judge(risk=0.5)
    script = [
        tool_call("sign_in", user="ana", password=PASSWORD),
        tool_call("confirm", text=f"Is it {PASSWORD}?"),
        tool_call("say", text=f"{PASSWORD} and {CODE}"),
        f"Done with {PASSWORD}.",
    ]
    run = world.start(agent_graph(script, [sign_in, say, confirm]), f"Sign in with {PASSWORD}.")
    for _ in range(2):
        run.card()
        assert leaks(readable(reader, run)) == []
        run.approve()
    run.interrupt()
    assert leaks(readable(reader, run)) == []
    run.answer(CODE)

    card = run.card()
    texts = readable(reader, run)
    assert leaks(texts) == []
    assert "A secret is in an argument" in texts[f"/calls/{card.id}/"]
    assert "A secret is in an argument" not in texts[f"/calls/{run.calls[0].id}/"]
    with pytest.raises(Invalid, match="masked secret"):
        run.edit({"text": f"{MASK} and {MASK}, please"})
    run.edit({"text": f"{MASK} and {MASK}"})
    run.ends()
    assert run.calls[-1].edited_args == {"text": f"{PASSWORD} and {CODE}"}
    elsewhere = {"judge": json.dumps(drex.requests), "log": caplog.text}
    assert leaks(readable(reader, run) | elsewhere) == []


def test_a_later_run_keeps_the_threads_secrets_from_the_judge(world, drex):
    def turn(messages):
        if len(messages) == 1:
            return tool_call("sign_in", user="ana", password=PASSWORD)
        return tool_call("say", text="Hello") if messages[-1].text == "Go on." else "Done."

    run = world.start(agent_graph(turn, [sign_in, say]), f"Sign in with {PASSWORD}.")
    run.ends()
    chatter = [{"role": "user", "content": text} for text in ["Well."] * 25 + ["Go on."]]
    world.send(run.agent, {"messages": chatter}, run.thread_id).ends()
    assert drex.requests[-1]["state"]["original_request"] == f"Sign in with {MASK}."


def test_a_secret_field_of_the_input_reaches_neither_the_judge_nor_the_card(world, drex, reader):
    class State(MessagesState):
        token: str

    drex.judge(risk=0.5)
    builder = StateGraph(State).add_node("work", lambda state: say.invoke(state["token"]) and None)
    fields = {"token": {"type": "string", "writeOnly": True}}
    limits = {"input_schema": {"type": "object", "properties": fields}}
    run = world.start(builder.add_edge(START, "work").compile(), {"token": CODE}, limits=limits)
    assert run.card().args == {"text": CODE}
    assert leaks(readable(reader, run) | {"judge": json.dumps(drex.requests)}) == []


@pytest.mark.parametrize("source", ["node", "storage"])
def test_an_error_is_masked_before_it_is_cut(world, source):
    quote = CODE * 10_000

    class Unreadable(dict):
        def items(self):
            raise RuntimeError(quote)

    def work(state, runtime):
        sign_in.invoke({"user": "ana", "password": CODE})
        if source == "storage":
            runtime.store.search(("notes",), filter=Unreadable(any=1))
        raise RuntimeError(quote)

    failed = world.start(node_graph(work), rules=allow("sign_in")).ends("failed")
    assert MASK in failed.error and len(failed.error) < 2100
    for text in (failed.error, failed.traceback):
        assert "otp-" not in text and "117 " not in text and "117•" not in text


@tool
def connect(host: str, options: dict) -> str:
    """Connects, and says too much."""
    return f"Connected to {host} with {options['auth']['apiKey']}"


def test_the_usual_names_and_known_keys_are_masked_with_no_mark(world, drex, reader):
    drex.judge(risk=0.5)
    key = f"sk-ant-{CODE}-0123456789abcdef"
    options = {"auth": {"apiKey": "hunter2-Xy"}, "max_tokens": 5}
    script = [
        tool_call("say", text=f"Using {key}"),
        tool_call("connect", host="db", options=options),
        tool_call("say", text="It was hunter2-Xy"),
        f"Done with {key} and hunter2-Xy.",
    ]
    run = world.start(agent_graph(script, [connect, say]), f"Use {key}, and API key hunter2-Xy.")
    assert "A secret is in an argument" in reader.get(f"/calls/{run.card().id}/").text
    run.approve()
    run.card()
    run.edit({"host": "db2", "options": {"auth": {"apiKey": MASK}, "max_tokens": 5}})
    run.card()
    assert leaks(readable(reader, run)) == []
    run.approve()
    run.ends()
    assert run.calls[1].edited_args == {"host": "db2", "options": options}
    assert leaks(readable(reader, run) | {"judge": json.dumps(drex.requests)}) == []
    assert str(run.id) not in reader.get("/history/calls.jsonl?q=hunter2").getvalue().decode()


def test_calls_from_before_the_usual_names_were_masked_are_masked_too(world, reader, monkeypatch):
    script = [
        tool_call("say", text="Trying hunter2-Xy"),
        tool_call("connect", host="db", options={"auth": {"apiKey": "hunter2-Xy"}}),
    ]
    with monkeypatch.context() as as_before:
        as_before.setattr(credentials, "is_named_secret", lambda *_: False)
        run = world.start(agent_graph(script, [connect, say]), "Try hunter2-Xy", rules=allow("say"))
        assert "hunter2" in run.card().search
    migration = import_module("nace_review.ledger.migrations.0003_calls_with_usual_secrets")
    migration.mark_calls(apps, None)
    assert leaks(readable(reader, run)) == []
    assert str(run.id) not in reader.get("/history/calls.jsonl?q=hunter2").getvalue().decode()


@pytest.mark.parametrize("marked_by", ["policy", "schema"])
def test_dropping_a_mark_unmasks_only_threads_that_start_later(world, reader, marked_by):
    def mark(secret):
        if marked_by == "policy":
            policy = Policy(secret=("say.text",) if secret else ())
            set_policy(run.agent, policy, acting_user=SYSTEM)
        else:
            schema = {"properties": {"text": {"type": "string", "writeOnly": secret}}}
            learn_tool(run.agent, Call("say", {}, schema=schema))

    graph = agent_graph(lambda messages: tool_call("say", text=messages[0].text), [say])
    run = world.start(graph, CODE)
    run.card()
    mark(True)
    mark(False)
    assert leaks(readable(reader, run)) == []
    later = world.send(run.agent, {"messages": [{"role": "user", "content": "Again"}]})
    assert reader.get(f"/api/v1/calls/{later.card().id}").json()["args"] == {"text": "Again"}
