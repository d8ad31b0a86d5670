"""What becomes of an outside process's run when its agent or its thread changes."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from gate.core.messages import Message
from gate.core.scene import Scene
from gate.evidence import has_planted_destination, trace
from gate.evidence.terms import terms_of
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import ensure_outside_agent, register, update_agent
from nace_review.ledger import outputs
from nace_review.ledger.models import Result
from nace_review.runs import outside
from nace_review.runs.models import Run, Thread
from tests.inbox.rows import hold, waiting_run


@pytest.fixture
def lapsed(agent_api):
    ensure_outside_agent("billing", acting_user=SYSTEM)
    agent_api.post("/outside/runs", {})
    Run.objects.update(lease_until=timezone.now() - timedelta(hours=1))
    outside.end_lapsed()
    run = Run.objects.get()
    assert (run.status, run.lapsed) == ("failed", True)
    return run


@pytest.mark.parametrize(("path", "status"), [("heartbeat", "running"), ("end", "succeeded")])
def test_a_process_that_wakes_gets_its_run_back(agent_api, lapsed, path, status):
    body = {"exit_code": 0} if path == "end" else {}
    assert agent_api.post(f"/outside/runs/{lapsed.id}/{path}", body).status_code == 200
    assert Run.objects.values_list("status", "lapsed", "error").get() == (status, False, "")


@pytest.mark.parametrize("meanwhile", ["disabled", "purged"])
def test_not_once_its_agent_is_disabled_or_its_thread_purged(agent_api, lapsed, meanwhile):
    if meanwhile == "disabled":
        update_agent(lapsed.agent, enabled=False, acting_user=SYSTEM)
    else:
        Thread.objects.update(purged_at=timezone.now())
    assert agent_api.post(f"/outside/runs/{lapsed.id}/heartbeat", {}).status_code == 409
    assert agent_api.post(f"/outside/runs/{lapsed.id}/end", {"exit_code": 0}).status_code == 200
    assert Run.objects.get().status == "failed"


def test_a_token_in_a_hosted_agents_name_opens_no_run(agent_api):
    register("billing", graph="billing", acting_user=SYSTEM)
    assert agent_api.post("/outside/runs", {}).status_code == 409
    assert not Run.objects.exists()


def test_the_results_that_name_a_destination_are_found_without_reading_the_others(db):
    def rows_scanned():
        counter = "SELECT pg_stat_get_xact_tuples_returned('ledger_result'::regclass)"
        return connection.cursor().execute(counter).fetchone()[0]

    run = waiting_run()
    texts = ["Write to ann@far.example", "See https://far.example/in", "Ask bo@near.example"]
    for text in texts:
        terms = terms_of(text, str(run.id))
        Result.objects.create(call=hold(run=run), shown={"text": text}, terms=terms)
    connection.cursor().execute("ANALYZE ledger_result")
    before = rows_scanned()
    found = outputs.naming({"to": "ann@far.example", "link": "https://far.example/in"}, run)
    assert [message.text for message in found] == texts[:2]
    assert rows_scanned() == before


@pytest.mark.parametrize("examine", [has_planted_destination, trace])
def test_a_scene_that_waits_for_its_results_keeps_no_other_from_being_traced(examine):
    args, result = {"to": "ann@far.example"}, Message("tool", "ann@far.example", "read", "1")
    known = Scene([], outputs=[result])
    with ThreadPoolExecutor(1) as busy:

        def look_up():
            busy.submit(examine, args, known).result(30)
            return [result]

        assert examine(args, Scene([], look_up=look_up)) == examine(args, known)
