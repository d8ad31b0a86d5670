import json
import os
import time

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.inbox.live.site import rows


def hear(socket, **wanted):
    """The events up to and including the first that has these fields."""
    heard = [json.loads(socket.recv(30))]
    while not wanted.items() <= heard[-1].items():
        heard.append(json.loads(socket.recv(30)))
    return heard


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        hear(socket, type="never")
    return closed.value.rcvd.code


def cookie(session):
    return f"nace_session={session.cookies['nace_session']}"


def test_a_script_hears_of_a_pause_and_of_its_end(site):
    with site.socket("bot", "reviewer") as socket:
        assert hear(socket) == [{"type": "ready", "waiting": 0}]
        run = site.play(["read", {"text": "x"}], ["pay", {"to": "ann", "amount": 5}])
        held = hear(socket, type="call")[-1]
        assert (held["run"], held["name"], held["status"], held["waiting"]) == (
            run,
            "pay",
            "pending",
            1,
        )
        site.decide(held["id"], "approve")
        ended = hear(socket, execution="succeeded")[-1]
        assert (ended["id"], ended["status"], ended["waiting"]) == (held["id"], "approved", 0)


def test_strangers_and_other_sites_are_refused(site):
    signed_in = cookie(site.stack.session("rita", "reviewer"))
    for headers in (
        {"Origin": site.stack.url},
        {"Authorization": "Bearer nrt_wrong"},
        {"Authorization": f"Bearer {site.stack.token('roleless')}"},
        {"Cookie": signed_in, "Origin": "http://other.example"},
    ):
        with pytest.raises(InvalidStatus):
            site.socket_with(**headers)


def test_a_large_message_closes_the_socket(site):
    with site.socket("bot", "reviewer") as socket:
        socket.send("x" * 2000)
        assert close_code(socket) == 1009


def test_signing_out_or_revoking_a_token_closes_its_socket_before_the_next_card(site):
    session = site.stack.session("leaver", "reviewer")
    with (
        site.socket_with(Cookie=cookie(session), Origin=site.stack.url) as tab,
        site.socket("leaver") as script,
    ):
        hear(tab), hear(script)
        session.post("/accounts/logout/")
        site.stack.sql(
            "UPDATE accounts_token SET revoked_at = now()"
            " WHERE user_id = (SELECT id FROM auth_user WHERE username = 'leaver')"
        )
        site.hold()
        for socket in (tab, script):
            with pytest.raises(ConnectionClosed) as closed:
                hear(socket, type="call")
            assert closed.value.rcvd.code == 4401


def test_withdrawn_access_holds_for_the_very_next_card(site):
    with (
        site.socket("ina", "reviewer", "finance") as insider,
        site.socket("otto", "reviewer") as outsider,
        site.socket("dev", "developer") as developer,
    ):
        site.stack.sql(
            "INSERT INTO agents_agent_reviewer_groups (agent_id, group_id) SELECT a.id, g.id"
            " FROM agents_agent a, auth_group g WHERE a.slug = 'puppet' AND g.name = 'finance'"
        )
        hear(insider, id=site.hold())
        start = {"agent": "support", "input": "delete him"}
        open_run = site.stack.client("dev").post("/api/v1/runs", json=start).json()["id"]
        for socket, waiting in ((outsider, 1), (developer, 0)):
            heard = hear(socket, type="call")[-1]
            assert (heard["run"], heard["waiting"]) == (open_run, waiting)


@pytest.mark.parametrize("site", ["scaled"], indirect=True)
def test_an_idle_socket_still_delivers(site):
    with site.socket("bot", "reviewer") as socket:
        # The idleness is what is tested. Redis's other channel layer gives up after five seconds.
        time.sleep(61 if os.environ.get("CI") else 6)
        hear(socket, id=site.hold())


@pytest.mark.parametrize("site", ["scaled"], indirect=True)
def test_the_inbox_matches_the_database_after_redis_restarts_a_burst_and_a_spell_offline(
    site, browser
):
    def matches(count):
        expect(page).to_have_title(f"({count}) Inbox · Nace Review")
        due = "SELECT id::text FROM ledger_call WHERE status = 'pending' ORDER BY concern DESC, id"
        ids = [row[0] for row in site.stack.sql(due)[:50]]
        expect(rows(page)).to_have_count(len(ids))
        expect(rows(page).last).to_have_attribute("data-id", ids[-1])
        assert rows(page).evaluate_all("all => all.map(row => row.dataset.id)") == ids

    first, second = site.hold(), site.hold()
    page = site.desk(browser)
    page.evaluate("window.neverReloaded = true")
    site.stack.redis.stop()
    site.stack.sql("UPDATE ledger_call SET status = 'cancelled' WHERE id = %s", first)
    site.stack.redis.start()
    matches(1)
    site.hold()
    matches(2)

    site.clone(second, 500)
    matches(502)

    page.context.set_offline(True)
    expect(page.get_by_text("This inbox may be out of date")).to_be_visible()
    site.stack.sql("UPDATE ledger_call SET status = 'cancelled' WHERE key LIKE 'copy_%%'")
    page.context.set_offline(False)
    matches(2)
    expect(page.get_by_text("This inbox may be out of date")).to_be_hidden()
    assert page.evaluate("window.neverReloaded")
