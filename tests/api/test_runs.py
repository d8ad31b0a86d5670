import json

import pytest

from gate.masking.masker import MASK
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import register
from nace_review.api.v1 import shapes
from nace_review.runs.models import Run
from tests.inbox.rows import hold, waiting_run

LISTS = ["/runs", "/calls", "/interrupts", "/threads"]

HELLO = {"agent": "billing", "input": "Hello"}


@pytest.fixture(autouse=True)
def billing(db):
    return register("billing", acting_user=SYSTEM)


def test_a_run_starts_with_exactly_the_input_and_context_sent(dev):
    sent = {"z": "\0\ud800", "a": [1.0, 10**40]}
    started = dev.post("/runs", {"agent": "billing", "input": sent, "context": sent})
    shown = started.json()
    assert (started.status_code, shown["status"], shown["error"]) == (201, "queued", None)
    assert shapes.Run(**shown).model_dump().keys() == shown.keys()
    assert dev.get(f"/runs/{shown['id']}").json() == shown
    run = Run.objects.get()
    assert json.dumps(run.input) == json.dumps(run.context) == json.dumps(sent)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"agent": "nobody"}, "agent"),
        ({"agent": "\0\ud800"}, "agent"),
        ({"input": 5}, "input"),
        ({"input": {"n": float("nan")}}, "input"),
        ({"input": {"n": json.loads("[" * 110 + "]" * 110)}}, "input"),
        ({"input": {"messages": [{"role": "pirate"}]}}, "input.messages.0"),
        ({"thread_id": "a\0"}, "thread_id"),
        ({"thread_id": 5}, "thread_id"),
        ({"context": []}, "context"),
        ({"thread": "t"}, "thread"),
    ],
)
def test_bad_input_is_named_before_anything_is_queued(dev, change, field):
    refused = dev.post("/runs", HELLO | change)
    assert (refused.status_code, list(refused.json()["fields"])) == (422, [field])
    assert not Run.objects.exists()


def test_only_a_developer_starts_a_run(rita, olga, agent_api):
    assert {api.post("/runs", HELLO).status_code for api in (rita, olga, agent_api)} == {403}


def test_a_thread_takes_one_run_at_a_time_and_is_free_after_a_cancel(dev):
    body = HELLO | {"thread_id": "chat/1"}
    first = dev.post("/runs", body).json()
    card = hold(run=Run.objects.get())
    assert dev.post("/runs", body).status_code == 409
    assert dev.post(f"/runs/{first['id']}/cancel").json()["status"] == "cancelled"
    assert dev.get(f"/calls/{card.id}").json()["status"] == "cancelled"
    second = dev.post("/runs", body).json()
    assert [run["id"] for run in dev.items("/runs", thread_id="chat/1")] == [
        second["id"],
        first["id"],
    ]
    assert [run["id"] for run in dev.items("/runs", status="cancelled")] == [first["id"]]


def test_an_idempotency_key_gives_the_first_run_back(dev):
    first, again = (dev.post("/runs", HELLO, **{"Idempotency-Key": "k"}) for _ in range(2))
    assert (again.status_code, again.json()["id"]) == (201, first.json()["id"])
    other = dev.post("/runs", HELLO | {"input": "Bye"}, **{"Idempotency-Key": "k"})
    assert list(other.json()["fields"]) == ["Idempotency-Key"]


def test_a_failed_run_shows_its_traceback_to_developers_only_and_can_be_retried(dev, rita, olga):
    run = waiting_run(starter=dev.user)
    assert dev.post(f"/runs/{run.id}/retry").status_code == 409
    Run.objects.update(status="failed", error="ValueError", traceback="Traceback")
    seen = [api.get(f"/runs/{run.id}").json()["traceback"] for api in (dev, rita, olga)]
    assert seen == ["Traceback", None, None]
    assert rita.post(f"/runs/{run.id}/retry").status_code == 403
    assert dev.post(f"/runs/{run.id}/retry").json()["status"] == "queued"


def test_threads_are_listed_once_each_by_their_latest_run(dev, api_for):
    for thread in ("a", "b", "a"):
        run = dev.post("/runs", HELLO | {"thread_id": thread}).json()
        dev.post(f"/runs/{run['id']}/cancel")
    first = dev.get("/threads", limit=1, agent="billing").json()
    assert [(each["id"], each["latest_run"]) for each in first["items"]] == [("a", run["id"])]
    assert [each["id"] for each in dev.items("/threads", cursor=first["next"])] == ["b"]
    assert api_for("dora", "developer").items("/threads") == []


def test_a_reviewer_is_listed_only_the_agents_that_they_review(dev, rita, billing):
    assert [agent["slug"] for agent in rita.items("/agents")] == ["billing"]
    billing.reviewer_groups.create(name="finance")
    assert (len(rita.items("/agents")), len(dev.items("/agents"))) == (0, 1)


def test_an_input_that_its_schema_marks_secret_is_masked_in_the_output(dev, billing):
    billing.input_schema = {"properties": {"pin": {"type": "string", "format": "password"}}}
    billing.save()
    run = dev.post("/runs", HELLO | {"input": {"pin": "hunter2"}}).json()
    Run.objects.update(status="succeeded", output={"pin": "hunter2"})
    assert dev.get(f"/runs/{run['id']}").json()["output"] == {"pin": MASK}


@pytest.mark.parametrize("route", [*LISTS, "/calls.csv", "/calls.jsonl"])
def test_a_mistyped_or_repeated_filter_is_refused_and_not_ignored(olga, route):
    response = olga.get(route, agnet="billing")
    assert (response.status_code, list(response.json()["fields"])) == (422, ["agnet"])
    response = olga.get(route, agent=["billing", "other"])
    assert (response.status_code, list(response.json()["fields"])) == (422, ["agent"])


@pytest.mark.parametrize("route", LISTS)
def test_a_blank_parameter_is_as_good_as_none(olga, route):
    hold()
    names = ["agent", "cursor", "limit", "order", *(["status"] if route != "/threads" else [])]
    names += ["run"] if route in ("/calls", "/interrupts") else []
    assert olga.items(route, **dict.fromkeys(names, "")) == olga.items(route)


def test_a_key_that_is_no_slug_starts_the_one_agent_that_has_its_graph(dev):
    def start(name):
        return dev.post("/runs", {"agent": name, "input": "Hello"})

    register("help-v2", graph="Help.v2", acting_user=SYSTEM)
    register("renamed", graph="old", acting_user=SYSTEM)
    assert start("Help.v2").json()["agent"] == "help-v2"
    assert start("old").status_code == 422
    register("stricter", graph="Help.v2", acting_user=SYSTEM)
    assert start("Help.v2").status_code == 422
