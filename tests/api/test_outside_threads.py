"""A budget or a standing approval "per thread" goes by the outside program's own thread."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from gate import Policy
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import ensure_outside_agent
from nace_review.agents.models import Agent
from nace_review.ledger.models import Call, Spend
from nace_review.ledger.purging import purge_threads
from nace_review.policies.actions import set_policy
from nace_review.policies.replay import replay
from nace_review.runs import outside
from nace_review.runs.models import Run
from tests.api.conftest import Api

pytestmark = pytest.mark.django_db(transaction=True)
ALLOW = [{"tool": "*", "action": "allow"}]
BUDGET = {"tool": "pay", "sum": "args.amount", "limit": 100, "per": "thread", "action": "block"}


def under(slug="billing", **policy):
    ensure_outside_agent(slug, acting_user=SYSTEM)
    set_policy(Agent.objects.get(slug=slug), Policy(**policy), acting_user=SYSTEM)


def pay(api, thread, amount, request=None, **about):
    """In a run of its own, as with each new request, unless it names an earlier one."""
    run = api.post("/outside/runs", {"thread": thread, "key": request, **about}).json()["id"]
    call = {"key": uuid4().hex, "name": "pay", "args": {"amount": amount}}
    return api.post(f"/outside/runs/{run}/calls/wait", call).json()


def test_a_budget_holds_for_the_whole_thread_and_for_no_other(agent_api):
    under(rules=ALLOW, budgets=[BUDGET])
    under("other", rules=ALLOW, budgets=[BUDGET])
    turns = [("a.1", 60), ("a.1", 60), ("a.2", 60), ("a.1", 40), ("", 60), ("", 60)]
    answers = [pay(agent_api, *turn)["next"] for turn in turns]
    assert answers == ["run", "refuse", "run", "run", "run", "run"]
    assert pay(Api(agent_slug="other"), "a.1", 60)["next"] == "run"


def test_a_new_budget_and_its_replay_count_the_threads_earlier_requests(agent_api):
    under(rules=ALLOW)
    for thread in ("ann", "ann", "cy"):
        pay(agent_api, thread, 60)
    (change,) = replay(Agent.objects.get(), Policy(rules=ALLOW, budgets=[BUDGET])).changes
    assert (change.after, change.count) == ("block", 1)
    under(rules=ALLOW, budgets=[BUDGET])
    assert [pay(agent_api, thread, 1)["next"] for thread in ("ann", "cy")] == ["refuse", "run"]


def test_a_person_may_approve_a_call_over_the_threads_budget(agent_api, rita):
    under(rules=ALLOW, budgets=[BUDGET | {"action": "ask"}])
    pay(agent_api, "ann", 60)
    held = Call.objects.get(id=pay(agent_api, "ann", 60)["id"])
    assert rita.post(f"/calls/{held.id}/decision", {"type": "approve"}).status_code == 200
    started = agent_api.post(f"/outside/runs/{held.run_id}/calls/{held.id}/start", {})
    assert started.json()["next"] == "run"


def test_a_standing_approval_covers_the_threads_waiting_and_later_requests(agent_api, rita):
    under()
    first, *waiting = (pay(agent_api, thread, 5)["id"] for thread in ("ann", "ann", "cy"))
    decision = {"type": "approve", "standing": {"for": "thread"}}
    assert rita.post(f"/calls/{first}/decision", decision).status_code == 200
    assert [Call.objects.get(id=each).status for each in waiting] == ["approved", "pending"]
    assert [pay(agent_api, thread, 5)["next"] for thread in ("ann", "cy")] == ["run", "wait"]


def test_a_restart_ends_a_threads_standing_approval_but_not_its_budget(agent_api, rita):
    under(budgets=[BUDGET])
    first, other = (pay(agent_api, "1", 60, process=each)["id"] for each in "ab")
    rita.post(f"/calls/{first}/decision", {"type": "approve", "standing": {"for": "thread"}})
    assert Call.objects.get(id=other).status == "pending"
    answers = [pay(agent_api, "1", 60, process=each)["next"] for each in "bab"]
    assert answers == ["wait", "run", "refuse"]


def test_retention_leaves_a_threads_spending_until_its_last_run_goes(agent_api):
    under(rules=ALLOW, budgets=[BUDGET])
    pay(agent_api, "ann", 60)
    pay(agent_api, "ann", 30)
    purge_threads([Run.objects.earliest("id").thread_id])
    assert pay(agent_api, "ann", 30)["next"] == "refuse"
    later = Run.objects.filter(thread__purged_at=None)
    purge_threads(list(later.values_list("thread", flat=True)))
    assert not Spend.objects.exists()


def rest():
    """As while the model thinks for longer than the lease lasts."""
    Run.objects.update(lease_until=timezone.now() - timedelta(hours=1))
    outside.end_lapsed()
    assert Run.objects.get().status == "succeeded"


def test_a_new_budget_counts_what_a_resting_run_has_spent(agent_api):
    under(rules=ALLOW)
    paid = Call.objects.get(id=pay(agent_api, "ann", 60, "first")["id"])
    agent_api.post(
        f"/outside/runs/{paid.run_id}/calls/{paid.id}/finish", {"execution": "succeeded"}
    )
    rest()
    under(rules=ALLOW, budgets=[BUDGET | {"per": "run"}])
    assert pay(agent_api, "ann", 50, "first")["next"] == "refuse"


def test_a_resting_runs_standing_approval_is_listed_for_as_long_as_it_can_cover(agent_api, rita):
    under()
    card = Call.objects.get(id=pay(agent_api, "ann", 5, "first")["id"])
    rita.post(f"/calls/{card.id}/decision", {"type": "approve", "standing": {"for": "run"}})
    rest()
    assert [each["in_force"] for each in rita.get("/standing").json()["items"]] == [True]
    assert pay(agent_api, "ann", 5, "first")["next"] == "run"
    agent_api.post(f"/outside/runs/{card.run_id}/end", {"exit_code": 0})
    assert rita.get("/standing").json()["items"] == []


@pytest.mark.parametrize(("thread", "offered"), [("ann", True), ("", False)])
def test_the_card_offers_a_thread_only_if_the_program_names_one(
    agent_api, client, make_user, thread, offered
):
    under()
    client.force_login(make_user("rob", "reviewer"))
    card = client.get(f"/calls/{pay(agent_api, thread, 5)['id']}/").text
    assert "for this run" in card
    assert ("for this thread" in card) is offered
