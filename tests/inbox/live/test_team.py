"""Several people at one card, in real browsers and in a terminal."""

import pytest
from playwright.sync_api import expect

from gate.testing import gate_answers
from tests.inbox.live.site import button, rows, showing
from tests.inbox.live.test_desk import PHONE, assert_accessible
from tests.support.programs import wait_for

POLICY = """
agents:
  puppet:
    rules:
      - tool: pay
        action: ask
        when: args.to == "acme"
        approvers: 2
        reviewers: [finance]
        escalate: {after_seconds: 900, to: [leads]}
"""
FINANCE = ("reviewer", "finance")


@pytest.fixture
def site(site, tmp_path):
    def apply(text):
        (tmp_path / "policy.yaml").write_text(text)
        for step in ("plan", "apply"):
            site.stack.run("policy", step, str(tmp_path / "policy.yaml"))

    for name in ("ann", "bob"):
        site.stack.user(name, *FINANCE)
    site.apply = apply
    return site


def test_two_people_claim_edit_and_approve_one_of_a_turns_calls(site, browser):
    site.apply(POLICY)
    run = site.play([["pay", {"to": "acme", "amount": 9000}], ["pay", {"to": "bo", "amount": 5}]])
    sql = "SELECT id::text FROM ledger_call WHERE run_id = %s AND needs IS NOT NULL"
    call = wait_for(lambda: site.stack.sql(sql, run))[0][0]
    ann = site.desk(browser, "ann", *FINANCE, path=f"/calls/{call}/")
    bob = site.desk(browser, "bob", *FINANCE, path=f"/calls/{call}/", **PHONE)
    expect(bob.locator("#viewers")).to_have_text("ann also has this open")
    expect(ann.locator(".turn li")).to_have_count(2)

    button(bob, "Claim").click()
    expect(ann.locator("#assignment")).to_contain_text("With bob.")
    ann.get_by_label("Only mine").check()
    expect(rows(ann)).to_have_count(0)
    bob.get_by_text("Hand over").click()
    bob.get_by_label("Hand it to").select_option("user:ann")
    button(bob, "Send").click()
    expect(rows(ann)).to_have_count(1)

    button(ann, "Note").click()
    ann.locator("#note-note").fill("I rang their office.")
    button(ann, "Approve with this note").click()
    expect(ann.locator("#decision")).to_contain_text("You have approved. It needs 1 more approval")
    expect(bob.locator("#approvals")).to_contain_text("I rang their office.")
    assert_accessible(bob)

    button(bob, "Edit").click()
    bob.get_by_label("amount", exact=True).fill("8000")
    button(bob, "Review changes").click()
    button(bob, "Propose these changes").click()
    expect(ann.locator("#approvals")).to_contain_text("bob edited this call")
    expect(ann.locator(".arguments")).to_contain_text("8000")
    expect(rows(ann)).to_contain_text("1 of 2")  # it is back with their group
    showing(ann, call)
    assert_accessible(ann)
    button(ann, "Approve").click()
    expect(bob.locator("#outcome")).to_contain_text("Edited by bob and ann.")
    expect(ann.locator("#outcome")).to_contain_text('"amount": 8000')


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desk", "phone"])
def test_reject_stays_where_it_was_after_the_first_of_two_approvals(site, browser, screen):
    site.apply(POLICY)
    call = site.hold("acme")
    ann = site.desk(browser, "ann", *FINANCE, path=f"/calls/{call}/", **screen)
    showing(ann, call)
    before = button(ann, "Reject").bounding_box()
    button(ann, "Approve").click()
    expect(ann.locator("#decision")).to_contain_text("You have approved.")
    assert button(ann, "Reject").bounding_box() == pytest.approx(before, abs=1)
    expect(button(ann, "Approve")).to_be_disabled()


def test_two_people_approve_from_a_terminal(site):
    site.apply(POLICY)
    call = site.hold("acme")

    def terminal(name, *args):
        env = {"NACE_REVIEW_URL": site.stack.url, "NACE_REVIEW_TOKEN": site.stack.token(name)}
        done = site.stack.run("approvals", *args, env=env, check=False)
        return done.stdout + done.stderr

    assert "is with ann" in terminal("ann", "claim", call)
    assert "ann already has this card" in terminal("bob", "claim", call)
    assert "needs 1 more approval from finance" in terminal("ann", "approve", call, "--note", "OK")
    assert "is with finance" in terminal("bob", "hand", call, "--group", "finance")
    listed = terminal("bob", "list")
    assert "after ann" in listed and "private note: OK" in listed
    assert "Only a block by the judge" in terminal("bob", "overrule", call, "--reason", "Fine")
    assert "Approved pay" in terminal("bob", "approve", call, "--revision", "0")


def test_a_block_is_overruled_from_its_record(site, browser, monkeypatch):
    monkeypatch.setattr(site.drex, "answers", gate_answers(0.95, 0.1, 0.9))
    run = site.play(["pay", {"to": "cy", "amount": 5}])
    sql = """SELECT c.id::text FROM ledger_call c JOIN runs_run r ON r.id = run_id
        WHERE run_id = %s AND finished_at IS NOT NULL"""
    call = wait_for(lambda: site.stack.sql(sql, run))[0][0]
    ann = site.desk(browser, "ann", *FINANCE, path=f"/calls/{call}/")
    ann.get_by_role("link", name="Overrule").click()
    ann.get_by_label("Why was the judge wrong?").fill("They asked by phone.")
    button(ann, "Overrule the block").click()
    expect(ann.locator("main")).to_contain_text("A reviewer has overruled the block")
    ann.goto(f"/history/{call}/")
    expect(ann.locator("#overrule")).to_contain_text("ann overruled this block")


def test_a_developer_proposes_a_rule_and_an_operator_finds_and_accepts_it(site, browser):
    site.decide(site.hold())
    dev = site.page(browser, "dev", "developer")
    dev.goto("/policy/puppet/?tool=ping&action=allow")
    dev.get_by_label("Why this change").fill("It only reads.")
    button(dev, "Propose it").dblclick()
    expect(dev.get_by_text("It waits for an operator.")).to_be_visible()
    olga = site.desk(browser, "olga", "operator")
    olga.get_by_role("link", name="a change to the policy").click()
    expect(olga.locator(".diff-add")).to_have_text("rule: allow ping")
    expect(olga.get_by_label("Why this change")).to_have_value("It only reads.")
    assert_accessible(olga)
    button(olga, "Accept and apply").dblclick()
    expect(olga.locator(".messages")).to_contain_text("is live.")
    expect(olga.locator(".proposals")).to_have_count(0)
