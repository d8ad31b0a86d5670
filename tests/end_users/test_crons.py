from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.utils import timezone

from nace_review.agents.models import Agent, AgentKind
from nace_review.api.agent_server.schedules import fire_due, next_time
from nace_review.api.models import Cron
from nace_review.runs.models import Run
from tests.end_users.conftest import refusal
from tests.support.programs import wait_for

HELLO = {"messages": [{"role": "user", "content": "hello"}]}
YEARLY = "0 0 1 7 *"


def make_due(stack, cron):
    due = "UPDATE api_cron SET next_run_date = now() WHERE id = %s RETURNING id"
    stack.sql(due, cron["cron_id"])


def test_a_cron_runs_as_its_end_user_and_only_they_see_it(sdk, stack):
    cara, bob = sdk("cara"), sdk("bob")
    cron = cara.crons.create(
        "shop",
        schedule=YEARLY,
        input=HELLO,
        config={"configurable": {"tier": "gold"}},
        on_run_completed="keep",
    )
    assert [each["cron_id"] for each in cara.crons.search(assistant_id="shop")] == [cron["cron_id"]]
    assert (bob.crons.search(), bob.crons.count()) == ([], 0)
    assert refusal(bob.crons.delete, cron["cron_id"]) == 404
    assert refusal(bob.crons.update, cron["cron_id"], enabled=False) == 404

    make_due(stack, cron)
    (thread,) = wait_for(lambda: cara.threads.search(status="idle"))
    assert thread["values"]["messages"][-1]["content"] == "cara of blue"
    assert cara.crons.search()[0]["next_run_date"] == cron["next_run_date"]
    assert cara.crons.update(cron["cron_id"], enabled=False)["next_run_date"] is None
    cara.crons.delete(cron["cron_id"])
    assert cara.crons.count() == 0


def test_a_cron_needs_its_thread_and_goes_with_it(sdk, stack):
    dan = sdk("dan")
    thread = dan.threads.create()["thread_id"]
    assert refusal(sdk("bob").crons.create_for_thread, thread, "shop", schedule=YEARLY) == 404
    cron = dan.crons.create_for_thread(thread, "shop", schedule=YEARLY, input=HELLO)
    assert dan.crons.update(cron["cron_id"], metadata={"n": 1})["metadata"] == {"n": 1}
    dan.threads.delete(thread)
    assert dan.crons.search(thread_id=thread) == []


def test_a_cron_stops_without_its_assistant(sdk, stack):
    flo = sdk("flo")
    assistant = flo.assistants.create("shop")["assistant_id"]
    cron = flo.crons.create(assistant, schedule=YEARLY, input=HELLO)
    flo.assistants.delete(assistant)
    make_due(stack, cron)
    (stopped,) = wait_for(lambda: flo.crons.search(enabled=False))
    assert stopped["error"] == f"The assistant or graph {assistant} was not found."


@pytest.mark.parametrize(("status", "stays"), [(403, False), (429, True)])
def test_the_handlers_are_asked_again_each_time_that_a_cron_fires(sdk, stack, status, stays):
    user = sdk(f"leaver-{status}")
    cron = user.crons.create("shop", schedule=YEARLY, input=HELLO, on_run_completed="keep")
    user.threads.search(metadata={"refuse my runs": status})
    make_due(stack, cron)
    (refused,) = wait_for(lambda: [each for each in user.crons.search() if each["error"]])
    assert (refused["error"], refused["enabled"]) == ("Not now.", stays)
    assert user.threads.search() == []


@pytest.mark.parametrize(
    "faulty",
    [
        {"schedule": "61 * * * *"},
        {"schedule": "* * * * * *"},
        {"schedule": "0 0 31 2 *"},
        {"timezone": "Mars/Olympus"},
        {"webhook": "/done"},
        {"input": {"messages": 5}},
    ],
)
def test_a_faulty_cron_is_refused_at_once(sdk, faulty):
    sent = {"schedule": YEARLY, "input": HELLO} | faulty
    assert refusal(sdk("eve").crons.create, "shop", **sent) == 422


def test_an_end_time_may_have_any_offset(sdk):
    end = datetime.fromisoformat("4308-11-10T22:00+18:00")
    cron = sdk("eve").crons.create("shop", schedule=YEARLY, end_time=end)
    assert datetime.fromisoformat(cron["end_time"]) == end


def test_a_schedule_follows_its_zones_clock_until_its_end():
    cron = Cron(schedule="0 9 * * *", timezone="Europe/Paris")
    before_summer = datetime(2027, 3, 27, 8, tzinfo=UTC)
    assert next_time(cron, before_summer) == datetime(2027, 3, 28, 7, tzinfo=UTC)
    cron.end_time = before_summer + timedelta(hours=1)
    assert next_time(cron, before_summer) is None


@pytest.fixture
def overdue(transactional_db, make_user):
    Agent.objects.create(slug="digest", kind=AgentKind.MADE, enabled=True)
    payload, owner = {"assistant_id": "digest", "input": HELLO}, make_user("dev", "developer")
    long_ago = timezone.now() - timedelta(days=900)
    return Cron.objects.create(
        schedule=YEARLY, payload=payload, starter=owner, next_run_date=long_ago
    )


def test_a_cron_fires_once_however_many_workers_and_missed_times(overdue):
    together = Barrier(4)

    def tick(_):
        together.wait()
        fire_due()
        connection.close()

    with ThreadPoolExecutor(4) as workers:
        list(workers.map(tick, range(4)))
    assert [run.started_by for run in Run.objects.all()] == ["dev"]


def test_a_cron_stops_when_its_owner_loses_their_role(overdue):
    overdue.starter.groups.clear()
    fire_due()
    overdue.refresh_from_db()
    assert not overdue.enabled and not Run.objects.exists()
