"""On real runs, so that whatever the worker stores is looked for."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from langchain_core.tools import tool

from gate.testing import tool_call
from nace_review.accounts.actor import SYSTEM
from nace_review.audit import chain
from nace_review.errors import Conflict
from nace_review.policies.replay import replay
from nace_review.reports import background, listing, retention, search
from nace_review.reports.filters import Filters
from nace_review.reports.ids import FIRST
from nace_review.runs.models import Run, Thread
from tests.support.ledger import agent_with, run_of
from tests.support.programs import wait_for
from tests.support.world import agent_graph
from tests.worker.conftest import transactional_db, world  # noqa: F401

# ruff: noqa: F811


@tool
def send(text: str) -> str:
    """Sends a text."""
    return text + " long" * 3000


def held(world, word):
    running = world.start(agent_graph([tool_call("send", text=word), word, word], [send]), word)
    running.card()
    return running


def age(*runs):
    old = timezone.now() - timedelta(days=31)
    ours = Run.objects.filter(id__in=[run.id for run in runs])
    ours.update(created_at=old)
    ours.exclude(finished_at=None).update(finished_at=old)


def tables_with(word):
    with connection.cursor() as cursor:
        found = set()
        for table in connection.introspection.table_names():
            sql = f"SELECT FROM {table} t WHERE t::text LIKE ANY(%s) LIMIT 1"
            cursor.execute(sql, [[f"%{word}%", f"%{word.encode().hex()}%"]])
            found |= {table} if cursor.rowcount else set()
        return found


def purged(running):
    while background.purge_threads():
        pass
    return Thread.objects.get(id=running.thread_id).purged_at


def test_only_old_finished_threads_lose_their_content(world, settings, client, make_user):
    old, waiting, recent = (held(world, word) for word in ("walrus", "heron", "marten"))
    for running in (old, recent):
        running.approve()
        running.ends()
    age(old, waiting)
    wait_for(lambda: listing.catch_up() or "history_listing" in tables_with("walrus"))
    assert {"runs_blob", "checkpoint_blobs", "runs_runmessage", "ledger_brief"} <= tables_with(
        "walrus"
    )
    assert not purged(old)  # off by default

    settings.RETENTION_DAYS = 30
    wait_for(lambda: purged(old))
    assert tables_with("walrus") == set()
    assert not purged(waiting) and not purged(recent)
    assert chain.verify("").entries

    (call,) = search.find(SYSTEM, Filters(run=old.id))
    assert (call.status, call.decided_by, call.execution) == ("approved", "rita", "succeeded")
    assert replay(old.agent, old.agent.live_policy).purged == 1
    client.force_login(make_user("olga", "operator"))
    for page in ("history", "calls"):
        assert "Retention removed" in client.get(f"/{page}/{call.id}/").text
    assert client.get(f"/runs/{old.id}/").status_code == 200
    with pytest.raises(Conflict, match="retention"):
        world.send(old.agent, "More.", old.thread_id)
    waiting.approve()
    assert waiting.messages[-1]["content"] == "heron"


def test_a_thread_that_was_taken_up_again_meanwhile_is_kept(transactional_db):
    first = run_of(agent_with())
    age(first)
    Run.objects.create(agent=first.agent, thread=first.thread, status="waiting")
    wait_for(lambda: retention.purge([first.thread_id], timezone.now()))
    assert Thread.objects.get(id=first.thread_id).purged_at is None


def test_small_steps_reach_every_thread(transactional_db, monkeypatch):
    monkeypatch.setattr(retention, "RUNS_READ", 3)
    monkeypatch.setattr(retention, "THREADS_PURGED", 2)
    runs = [run_of(agent_with()) for _ in range(12)]
    age(*runs[3:])
    position = FIRST
    while position is not None:
        position = retention.step(timezone.now() - timedelta(days=30), position)
    done = [Thread.objects.get(id=run.thread_id).purged_at is not None for run in runs]
    assert done == [False] * 3 + [True] * 9
