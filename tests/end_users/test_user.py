"""What `authenticate` returned reaches the project's code, and nobody else."""

import pytest

from gate.errors import Halted
from nace_review.api.agent_server.schedules import renew_end_users
from nace_review.api.models import Cron
from nace_review.runs.end_users import decrypted, encrypted
from tests.support.programs import wait_for

PASS = "open-sesame"
MODES = ["values", "updates", "messages-tuple", "events", "tasks", "checkpoints", "debug"]
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def test_a_users_tokens_are_nowhere_in_the_database_or_before_staff(sdk, stack):
    una, reviewer = sdk("una"), stack.client("olga", "operator", "reviewer")
    thread = una.threads.create()["thread_id"]
    streamed = list(una.runs.stream(thread, "shop", input=say("hello"), stream_mode=MODES))
    assert streamed[-1].data["status"] == "success"
    una.crons.create("shop", schedule="0 0 1 7 *", input=say("hello"))
    una.runs.create(thread, "shop", input=say("refund"))
    una.runs.create(thread, "shop", input=say("hello"), after_seconds=3600)
    (card,) = wait_for(lambda: reviewer.get("/api/v1/calls?status=pending").json()["items"])

    for (table,) in stack.sql(TABLES):
        rows = str(stack.sql(f"SELECT t::text FROM {table} t"))
        assert PASS not in rows and PASS.encode().hex() not in rows, table
    pages, run = stack.session("olga"), card["run"]
    shown = [pages.get(path) for path in (f"/calls/{card['id']}/", f"/runs/{run}/")]
    shown += map(reviewer.get, (f"/api/v1/runs/{run}", f"/api/v1/calls/{card['id']}"))
    for each in shown:
        assert PASS not in each.raise_for_status().text and "fernet:" not in each.text
    una.threads.delete(thread)


def test_a_resumed_run_has_its_users_latest_tokens(sdk):
    thread = sdk("val").threads.create()["thread_id"]
    assert sdk("val").runs.wait(thread, "shop", input=say("pass"))["__interrupt__"]
    done = sdk("val", **{"x-pass": "anew"}).runs.wait(thread, "shop", command={"resume": "yes"})
    assert done["messages"][-1]["content"] == "OPEN-ANEW"


def test_a_factory_gets_whoever_reads_a_state_or_a_graph(sdk):
    wes = sdk("wes")
    thread = wes.threads.create()["thread_id"]
    wes.runs.wait(thread, "shop", input=say("hello"))
    for each in (thread, wes.threads.copy(thread)["thread_id"]):
        before = wes.threads.get_history(each)[1]
        assert before["next"] == ["for blue"]
        assert wes.threads.get_state(each, checkpoint=before["checkpoint"])["next"] == ["for blue"]
    assert "for blue" in [node["id"] for node in wes.assistants.get_graph("shop")["nodes"]]


def test_a_stored_user_outlasts_a_change_of_the_secret_key(db, settings):
    user = {"identity": "ann", "display_name": "Ann", "permissions": [], "pass": PASS}
    cron, old = Cron.objects.create(runs_as=encrypted(user)), settings.SECRET_KEY
    settings.SECRET_KEY = "another"
    with pytest.raises(Halted, match="another secret key"):
        decrypted(cron.runs_as)
    settings.SECRET_KEY_FALLBACKS = [old]
    renew_end_users()
    settings.SECRET_KEY_FALLBACKS = []
    assert decrypted(Cron.objects.get().runs_as) == user
