import io
import re
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from gate.core.policy import Policy
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.models import Agent
from nace_review.policies.actions import set_policy
from nace_review.policies.reading import BadFile, read
from tests.support.ledger import agent_with, recorded

FILE = Path("nace-policy.yaml")
ALLOW_PAY = "agents:\n  shop:\n    rules:\n      - tool: pay\n        action: allow\n"
BUDGET = ALLOW_PAY + "    budgets:\n      - tool: pay\n        per: day\n        "


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)


def policy(*args):
    call_command("policy", *args, stdout=(out := io.StringIO()))
    return out.getvalue()


def live(slug="shop"):
    return Agent.objects.get(slug=slug).policy


def test_init_writes_what_is_live_whatever_the_names_hold():
    names = ["no", "1.10", "null", "a: b # c", "[x]*", "é😀\x1b\x85\u2028\n\"'", "delete_user"]
    agent = agent_with(
        "007",
        tools=names,
        rules=[{"tool": n, "action": "ask", "when": "!(args.x\n> 1)", "note": n} for n in names],
        read_only=names,
        questions=[{"id": "on", "text": "Yes?", "ask_at": None, "block_at": 1e-7}],
        local={"allow_at": 0.9},
    )
    policy("init")
    assert read(FILE)[0].policy == agent.live_policy
    assert policy("plan").count("No changes.") == 2
    with pytest.raises(CommandError, match="exists"):
        policy("init")


def test_each_suggestion_works_once_its_comment_mark_is_removed():
    agent_with(tools=["odd[name]"])
    policy("init")
    FILE.write_text(FILE.read_text().replace("# - ", "- "))
    (proposal,) = read(FILE)
    assert "ask pay when args.amount > 500" in map(str, proposal.policy.rules)
    assert "pay.password" in proposal.policy.secret
    assert (proposal.policy.read_only, proposal.warnings) == (("look_up",), [])


def test_plan_names_the_rejected_call_and_apply_makes_a_version(make_user):
    agent = agent_with(local={"allow_at": 0.9})
    call = recorded(agent, status="rejected", risk=0.5, message="No.\x1b[2J\nFine")
    recorded(agent, status="approved")
    FILE.write_text(ALLOW_PAY)
    said = policy("plan")
    assert "+ rule: allow pay" in said and "ask -> allow: 2 (pay 2)" in said
    assert "1 call that a person rejected or edited would now be allowed" in said
    assert (
        str(call.id) in said and "1 call had no score from a judge" in said and "\x1b" not in said
    )
    assert live().number == 2

    assert "version 3 is live" in policy("apply", "--user", make_user("olga", "operator").username)
    assert (live().author, live().content.local.allow_at) == ("olga", 0.9)
    assert "No changes" in policy("apply")
    planned, applied = (re.findall(r"Digest.*: (\w+)", policy(verb)) for verb in ("plan", "apply"))
    assert planned == applied != []


def test_apply_refuses_a_file_that_was_edited_after_its_plan():
    policy("init")
    FILE.write_text(ALLOW_PAY.replace("allow", "ask"))
    policy("plan")
    FILE.write_text(ALLOW_PAY)
    with pytest.raises(CommandError, match="has changed since its plan"):
        policy("apply")
    assert live().content == Policy()
    policy("plan")
    FILE.write_text("# A comment changes nothing.\n" + ALLOW_PAY)
    assert "version 2 is live" in policy("apply")


def test_apply_needs_no_plan_while_the_file_has_seen_the_live_version():
    policy("init")
    for number, action in ((2, "ask"), (3, "block")):
        FILE.write_text(ALLOW_PAY.replace("allow", action))
        assert f"version {number} is live" in policy("apply")
    set_policy(live().agent, Policy(max_refusals=2), acting_user=SYSTEM)
    FILE.write_text(ALLOW_PAY)
    with pytest.raises(CommandError, match="moved from version 3 to version 4"):
        policy("apply")


def test_apply_changes_nothing_if_any_live_version_moved_since_the_plan():
    agent_with("desk", max_refusals=3)
    FILE.write_text(ALLOW_PAY + "  desk: {max_refusals: 2}\n")
    with pytest.raises(CommandError, match="has not been planned"):
        policy("apply")
    policy("plan")
    agent_with("desk", deadline_seconds=60)
    with pytest.raises(CommandError, match="moved from version 2 to version 3"):
        policy("apply")
    assert live().content == Policy()
    assert "- deadline_seconds: 60" in policy("plan")
    policy("apply", str(FILE.rename("elsewhere.yaml")))
    assert (live().number, live("desk").content.max_refusals) == (2, 2)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (ALLOW_PAY + "    threshold: {}", 6, "unknown key; did you mean thresholds?"),
        (ALLOW_PAY + "        wen: x", 6, "did you mean when?"),
        (ALLOW_PAY + "        when: args.amount >", 6, "rules #1 when"),
        (ALLOW_PAY + "        when: amount > 5", 6, "did you mean args.amount?"),
        (ALLOW_PAY + "        when:", 6, "not empty"),
        (ALLOW_PAY + "        when: !args.dry_run", 6, "in quotes"),
        (ALLOW_PAY + "        Action: block", 6, "duplicate key action, which is on line 5"),
        (ALLOW_PAY + "      - tool: pay", 6, "action: this key is missing"),
        (ALLOW_PAY + "      - tool: *", 6, "quote a value"),
        (ALLOW_PAY + "    thresholds:\n      ask_risk: 40", 7, "less than or equal to 1, not 40"),
        (ALLOW_PAY + "    thresholds:\n      ask_risk: 0,4", 7, "valid number, not 0,4"),
        (ALLOW_PAY + "    thresholds:\n      ask_risk: 0.9", 6, "can't be above block_risk"),
        (ALLOW_PAY + "    on_judge_error: allow", 6, "'block' or 'ask'"),
        (ALLOW_PAY + "    standing: week", 6, "'hour' or 'day', not week"),
        (
            ALLOW_PAY + "    budgets:\n      - {tool: pay, per: day}",
            7,
            "limit: this key is missing",
        ),
        (BUDGET + "limit: -1", 9, "greater than or equal to 0"),
        (BUDGET + "limit: .nan", 9, "limit: it should be"),
        (BUDGET + "limit: 5\n        sum: amount", 10, "did you mean args.amount?"),
        (BUDGET + "limit: 5\n        sum: args.amount > 5", 10, "it must give a number"),
        (BUDGET + "limit: 5\n        by: user", 10, "did you mean started_by?"),
        (BUDGET + "limit: 5\n        action: allow", 10, "'block' or 'ask'"),
        (ALLOW_PAY + "    secret: pay.password", 6, "should be a list"),
        (ALLOW_PAY + "    local: {allow_at: 0}", 6, "judge train"),
        (ALLOW_PAY + "\tsecret: []", 6, "Indent with spaces"),
        (ALLOW_PAY + "  shops: {}", 6, "no such agent; did you mean shop?"),
        (ALLOW_PAY + "  SHOP: {}", 6, "twice"),
        (ALLOW_PAY + "---\nagents: {}", 6, "another document"),
        (ALLOW_PAY + "    secret: &a [*a]", 6, "nested too deeply"),
        (ALLOW_PAY + "    thresholds: &a {<<: *a}", 6, "nested too deeply"),
        (ALLOW_PAY + "# caf\xe9", 6, "UTF-8"),
        ("agents:\n  shop:\n", 2, "{} for the defaults"),
        ("rules: []", 1, "the only one is agents"),
        ("", 1, "expected `agents:`"),
    ],
)
def test_a_fault_is_reported_with_its_line(text, line, cause):
    FILE.write_bytes(text.encode("latin-1"))
    with pytest.raises(BadFile, match=f"{FILE}, line {line}: .*{re.escape(cause)}"):
        policy("plan")


def test_names_that_match_nothing_are_pointed_out():
    FILE.write_text(ALLOW_PAY + "        when: args.amout < 5\n      - {tool: pai, action: ask}")
    said = policy("plan")
    assert "line 6: shop: rules #1 when: pay has no argument amout; did you mean amount?" in said
    assert "line 7: shop: rules #2: pai matches no known tool; did you mean pay?" in said


@pytest.mark.parametrize(
    "saved",
    [
        ALLOW_PAY.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        ALLOW_PAY.encode("utf-16"),
        f"{ALLOW_PAY}        note:".encode(),
        ALLOW_PAY.title().replace("Pay", "pay").encode(),
        b"---\nagents:\n  shop:\n    <<: {rules: [{tool: pay, action: allow}]}\n    secret:\n",
        b'{"agents": {"shop": {"rules": [{"tool": "pay", "action": "allow"}]}}}',
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    FILE.write_bytes(saved)
    assert read(FILE)[0].policy == Policy(rules=[{"tool": "pay", "action": "allow"}])


def test_approvers_survive_the_file_and_mistakes_in_them_name_their_line(make_user, capsys):
    make_user("ann", "reviewer", "finance")
    terms = "        approvers: 2\n        reviewers: [finance]\n"
    terms += "        escalate: {after_seconds: 900, to: [finanse]}\n"
    FILE.write_text(ALLOW_PAY + terms)
    with pytest.raises(BadFile, match=r"line 6\b.*only an ask rule takes this"):
        policy("plan")
    FILE.write_text(ALLOW_PAY.replace("allow", "ask") + terms)
    said = policy("plan") + capsys.readouterr().err
    assert re.search(r"line 6\b.*it needs 2 people, and 1 could approve", said)
    assert re.search(r"line 8\b.*finanse is no group; did you mean finance", said)
    policy("apply"), policy("init", "--force")
    assert read(FILE)[0].policy.rules[0].need.escalate_to == ("finanse",)
