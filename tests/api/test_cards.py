"""Private notes, and who is to look at a card, through the API."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

import gate.core.call
from gate import Policy
from nace_review.accounts.actor import SYSTEM
from nace_review.audit.models import AuditEntry
from nace_review.ledger.assignments import escalate_overdue
from nace_review.ledger.overrules import take_grant
from nace_review.policies.actions import set_policy
from nace_review.runs.models import Run
from tests.api.conftest import Api
from tests.inbox.rows import ask, hold, waiting_run

APPROVE = {"type": "approve"}
ESCALATES = {"after_seconds": 900, "to": ["leads"]}


@pytest.fixture
def ann(api_for):
    return api_for("ann", "reviewer", "finance")


@pytest.fixture
def held_for(django_capture_on_commit_callbacks):
    def held_for(call, **terms):
        with django_capture_on_commit_callbacks(execute=True):
            policy = Policy(rules=[{"tool": "pay", "action": "ask", **terms}])
            set_policy(call.agent, policy, acting_user=SYSTEM)
        return f"/calls/{call.id}"

    return held_for


def test_a_second_token_is_still_one_person(ann, api_for, held_for):
    path = held_for(hold(), approvers=2, reviewers=["finance"])
    first = ann.post(f"{path}/decision", APPROVE | {"note": "I rang them."}).json()
    assert [first[name] for name in ("status", "approvers", "reviewers", "approvals")] == [
        *("pending", 2, ["finance"], ["ann"])
    ]
    assert Api(user=ann.user).post(f"{path}/decision", APPROVE).status_code == 409
    last = api_for("bob", "reviewer", "finance").post(f"{path}/decision", APPROVE).json()
    assert (last["status"], last["approvals"]) == ("approved", ["ann", "bob"])
    assert last["note"] == "I rang them."


def test_a_note_is_kept_from_whoever_only_started_the_run(rita, dev, olga):
    call = hold(run=waiting_run(starter=dev.user))
    decision = {"type": "reject", "message": "No.", "note": "Smells of fraud."}
    assert rita.post(f"/calls/{call.id}/decision", decision).json()["note"] == decision["note"]
    for reader in (rita, olga):
        (note,) = reader.get(f"/calls/{call.id}/explanation").json()["private_notes"]
        assert (note["by"], note["note"]) == ("rita", decision["note"])
    dev.client.force_login(dev.user)
    paths = ["/calls", f"/calls/{call.id}/explanation", f"/runs/{call.run_id}", "/calls.jsonl"]
    pages = [f"/calls/{call.id}/", f"/history/{call.id}/", f"/runs/{call.run_id}/"]
    for answer in (*map(dev.get, paths), *map(dev.client.get, pages)):
        assert answer.status_code == 200
        assert b"fraud" not in answer.getvalue()
    assert not AuditEntry.objects.filter(data__contains="fraud").exists()


@pytest.mark.parametrize("kind", ["calls", "interrupts"])
def test_one_claim_wins_and_a_card_can_be_taken_handed_on_and_released(rita, ann, kind):
    path = f"/{kind}/{(hold() if kind == 'calls' else ask()).id}"
    assert rita.post(f"{path}/claim", "").json()["assignee"] == {"user": "rita"}
    for verb in ("claim", "release"):
        lost = ann.post(f"{path}/{verb}", {})
        assert (lost.status_code, lost.json()["detail"]) == (409, "rita already has this card.")
    assert ann.post(f"{path}/claim", {"force": True}).json()["assignee"] == {"user": "ann"}
    handed = ann.post(f"{path}/handover", {"group": "finance"})
    assert handed.json()["assignee"] == {"groups": ["finance"]}
    assert rita.post(f"{path}/release", {}).json()["assignee"] is None


def test_a_claim_stops_no_decision_and_a_decided_card_takes_none(rita, ann):
    path = f"/calls/{hold().id}"
    rita.post(f"{path}/claim", {})
    assert ann.post(f"{path}/decision", APPROVE).status_code == 200
    assert "ann has already approved" in rita.post(f"{path}/claim", {}).json()["detail"]


@pytest.mark.parametrize(
    "to", [{"user": "rita"}, {"user": "dev"}, {"user": "\0"}, {"group": "none"}, {}]
)
def test_a_card_is_not_handed_to_someone_who_could_not_approve_it(rita, dev, ann, held_for, to):
    path = held_for(hold(), reviewers=["finance"])
    assert ann.post(f"{path}/handover", to).status_code == 422
    assert rita.post(f"{path}/claim", {}).status_code == 403


@pytest.mark.parametrize(("minutes", "status"), [(14, 403), (16, 200)])
def test_an_escalation_adds_a_group_and_keeps_the_count(api_for, held_for, minutes, status):
    lea, call = api_for("lea", "reviewer", "leads"), hold()
    call.created_at = timezone.now() - timedelta(minutes=minutes)
    call.save()
    path = held_for(call, approvers=2, reviewers=["finance"], escalate=ESCALATES)
    escalate_overdue(), escalate_overdue()
    assert lea.post(f"{path}/decision", APPROVE).status_code == status
    shown, late = lea.get(path).json(), status == 200
    assert (shown["status"], shown["assignee"]) == (
        "pending",
        {"groups": ["leads"]} if late else None,
    )
    assert AuditEntry.objects.filter(kind="call.escalated").count() == late


def test_an_outside_agents_grant_holds_for_its_next_process_and_only_once(rita):
    made = gate.core.call.Call("pay", {"amount": 5}, key="first")
    call = hold(ruling="block", basis="risk", status="blocked", likeness=made.likeness)
    Run.objects.update(outside=True)
    path, reason = f"/calls/{call.id}/overrule", {"reason": "It was asked for."}
    assert "by itself" in rita.post(path, reason | {"try_again": True}).json()["detail"]
    assert rita.post(path, reason).json()["new_run"] is None
    later, of_another = waiting_run(), waiting_run("other")
    later.outside = of_another.outside = True
    assert take_grant(of_another, made) is None
    assert take_grant(later, made).basis == take_grant(later, made).basis == "overruled"
    assert take_grant(later, replace(made, key="second")) is None
