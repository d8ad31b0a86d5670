import json

import pytest
from django.contrib.auth.models import Group

from gate import Policy
from gate.core.verdict import Verdict
from gate.masking.masker import MASK
from nace_review.accounts.actor import SYSTEM
from nace_review.api.v1 import shapes
from nace_review.policies.actions import set_policy
from tests.inbox.rows import ask, hold, waiting_run

ODD = {"z": "a\0b\ud800", "a": [1.0, 10**40, -0.0, True], "\udfff\0": {"é": None}}


def test_a_call_has_its_documented_shape(rita):
    verdict = Verdict(0.5, 0.25, 0.125, (0.2,) * 5, model="drex-1", request_id="r1")
    call = hold(verdict=verdict.to_json(), tool_call_id="c1")
    shown = rita.get(f"/calls/{call.id}").json()
    assert shapes.Call(**shown).model_dump().keys() == shown.keys()
    assert shown["verdict"] == verdict.to_json()
    assert (shown["status"], shown["decided_by"]) == ("pending", None)
    assert rita.items("/calls") == [shown]


def test_arguments_come_back_and_are_edited_losslessly(rita):
    call = hold(args=ODD, brief={"schema": {}})
    assert json.dumps(rita.get(f"/calls/{call.id}").json()["args"]) == json.dumps(ODD)
    edited = {"new": ODD, "n": 2.0}
    shown = rita.post(f"/calls/{call.id}/decision", {"type": "edit", "args": edited}).json()
    call.refresh_from_db()
    assert json.dumps(shown["edited_args"]) == json.dumps(call.edited_args) == json.dumps(edited)


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pages_cover_a_filtered_list_once(rita, order):
    run = waiting_run()
    wanted = [str(hold(run=run).id) for _ in range(6)]
    hold(run=run, status="rejected"), hold(run=waiting_run("other"))
    seen, query = [], {"agent": "billing", "status": "pending", "limit": 2, "order": order}
    for _ in range(3):
        page = rita.get("/calls", **query).json()
        seen += [item["id"] for item in page["items"]]
        query["cursor"] = page["next"]
    assert page["next"] is None
    assert seen == (wanted if order == "oldest" else wanted[::-1])
    assert len(rita.items("/calls", run=run.id)) == 7


def test_whoever_comes_second_is_told_who_decided_what(rita, api_for):
    path = f"/calls/{hold().id}/decision"
    first = rita.post(path, {"type": "reject", "message": "No\0\ud800"})
    assert (first.status_code, first.json()["decided_by"]) == (200, "rita")
    second = api_for("omar", "reviewer").post(path, {"type": "approve"})
    assert second.status_code == 409
    assert "rita has already rejected" in second.json()["detail"]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ("{", "body"),
        ("[]", "body"),
        (b"\xff\xff\xff", "body"),
        ('{"type": "edit", "args": {"amount": ' + "9" * 5000 + "}}", "body"),
        ({"type": "approve", "\ud800": 1}, "body"),
        ({}, "type"),
        ({"type": "bless"}, "type"),
        ({"type": "reject", "message": 5}, "message"),
        ({"type": "edit"}, "args"),
        ({"type": "approve", "args": {"to": "x", "amount": 1}}, "args"),
        ({"type": "edit", "name": "other", "args": {"to": "x", "amount": 1}}, "name"),
        ({"type": "edit", "args": {"to": "x", "amount": 5000}}, "args.amount"),
        ('{"type": "edit", "args": {"to": "x", "amount": NaN}}', "args"),
        ('{"type": "edit", "args": {"to": "x", "amount": -1e999}}', "args"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_decision_names_its_field_and_decides_nothing(rita, body, field):
    call = hold()
    refused = rita.post(f"/calls/{call.id}/decision", body)
    assert (refused.status_code, list(refused.json()["fields"])) == (422, [field])
    assert rita.get(f"/calls/{call.id}").json()["status"] == "pending"


@pytest.mark.parametrize("name", ["run", "agent", "status", "cursor", "limit", "order"])
def test_a_bad_filter_is_named(rita, name):
    assert list(rita.get("/calls", **{name: "\0"}).json()["fields"]) == [name]


def test_only_the_agents_reviewers_decide_and_only_they_operators_and_the_starter_see(
    rita, dev, olga, api_for, agent_api, client
):
    finance = api_for("fin", "reviewer", "finance")
    run = waiting_run(starter=dev.user)
    run.agent.reviewer_groups.add(Group.objects.get(name="finance"))
    call, question = hold(run=run), ask(run=run)
    stranger = api_for("dora", "developer")
    for api, sees in [(rita, 0), (stranger, 0), (dev, 1), (olga, 1), (finance, 1)]:
        for kind, row in [("calls", call), ("runs", run), ("interrupts", question)]:
            assert len(api.items(f"/{kind}")) == sees
            assert api.get(f"/{kind}/{row.id}").status_code == (200 if sees else 404)
    for api in (rita, dev, olga, agent_api):
        assert api.post(f"/calls/{call.id}/decision", {"type": "approve"}).status_code == 403
        assert api.post(f"/interrupts/{question.id}/answer", {"value": 1}).status_code == 403
    assert agent_api.get("/calls").status_code == 403
    client.force_login(finance.user)
    assert client.get("/api/v1/calls").status_code == 401


def test_a_secret_marked_later_is_masked_wherever_its_value_appears(rita):
    call = hold(args={"to": "hunter2", "amount": 5}, reason="It sends to hunter2.")
    question = ask("Is it hunter2?", run=call.run)
    set_policy(call.agent, Policy(secret=["pay.to"]), acting_user=SYSTEM)
    assert rita.items("/calls")[0]["args"] == {"to": MASK, "amount": 5}
    answers = [
        rita.get("/calls"),
        rita.get("/interrupts"),
        rita.post(f"/interrupts/{question.id}/answer", {"value": "hunter2"}),
        rita.post(f"/calls/{call.id}/decision", {"type": "approve"}),
    ]
    assert all(MASK in str(each.json()) and b"hunter2" not in each.content for each in answers)


def test_an_interrupt_takes_one_answer_that_fits_its_schema(rita):
    question = ask(ODD, {"type": "integer"})
    (shown,) = rita.items("/interrupts", run=question.run_id, status="pending")
    assert shapes.Interrupt(**shown).model_dump().keys() == shown.keys()
    assert json.dumps(shown["value"]) == json.dumps(ODD)
    path = f"/interrupts/{question.id}/answer"
    assert list(rita.post(path, {"value": "7"}).json()["fields"]) == ["value"]
    assert list(rita.post(path, {}).json()["fields"]) == ["value"]
    assert rita.post(path, {"value": 7}).json()["status"] == "answered"
    again = rita.post(path, {"value": 8})
    assert (again.status_code, "rita" in again.json()["detail"]) == (409, True)
    assert rita.items("/interrupts", status="pending") == []


def test_a_secret_that_travels_to_another_call_is_masked_there_too(rita):
    first = hold("login", {"password": "hunter2"}, secret=["login.password"], status="allowed")
    hold("say", {"text": "It is hunter2"}, run=first.run, secret=first.secret, status="allowed")
    assert rita.items("/calls")[1]["args"] == {"text": f"It is {MASK}"}


def test_the_export_takes_the_historys_filters(rita):
    run = waiting_run()
    wanted, _ = hold(run=run, args=ODD), hold("other", run=run)
    (line,) = b"".join(rita.get("/calls.jsonl", tool="pay")).splitlines()
    assert json.dumps(json.loads(line)["args"]) == json.dumps(ODD)
    table = rita.get("/calls.csv", tool="pay", status="pending")
    assert table["Content-Type"].startswith("text/csv")
    assert [row[:36] for row in b"".join(table).decode().splitlines()[1:]] == [str(wanted.id)]
    assert list(rita.get("/calls.csv", risk_min="high").json()["fields"]) == ["risk_min"]


def test_a_token_may_have_spaces_round_it(rita):
    header = rita.client.defaults["HTTP_AUTHORIZATION"].replace(" ", "  ")
    assert rita.client.get("/api/v1/calls", headers={"Authorization": header}).status_code == 200


def test_an_edit_that_came_back_is_shown_masked_and_either_secret_can_be_sent_again(rita):
    edit = {"to": "bo", "pin": "new-secret-2"}
    returned = {"by": "sam", "args": edit, "message": "", "faults": {"args": "Not new-secret-2."}}
    for source, pin in (("returned", "new-secret-2"), ("call", "old-secret-1")):
        args = {"to": "ann", "pin": "old-secret-1"}
        call = hold(args=args, secret=["pay.pin"], brief={"schema": {}}, returned=returned)
        response = rita.get(f"/calls/{call.id}")
        assert "-secret-" not in response.text
        shown = response.json()["returned"] if source == "returned" else response.json()
        decision = {"type": "edit", "args": shown["args"] | {"to": "cy"}}
        assert rita.post(f"/calls/{call.id}/decision", decision).json()["returned"] is None
        call.refresh_from_db()
        assert (call.edited_args, call.returned) == ({"to": "cy", "pin": pin}, None)


def test_a_response_is_taken_only_where_the_call_lists_it(rita):
    plain, asks = hold(), hold(choices=["respond"])
    assert [call["decisions"] for call in rita.items("/calls")] == [
        ["approve", "edit", "reject"],
        ["respond"],
    ]
    decision = {"type": "respond", "message": " Blue. "}
    assert rita.post(f"/calls/{plain.id}/decision", decision).status_code == 422
    shown = rita.post(f"/calls/{asks.id}/decision", decision).json()
    assert (shown["status"], shown["message"]) == ("responded", " Blue. ")
