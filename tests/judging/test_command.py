import json
import os
import subprocess

import pytest
from django.core.management import CommandError

from gate.core.messages import Message
from gate.core.policy import Policy, Rule
from gate.evidence import trace
from gate.judges.estimate.weights import Weights
from gate.judges.evaluation.records import read_records
from gate.langchain.messages import read_messages
from gate.testing import StandInDrex
from nace_review.accounts.actor import SYSTEM
from nace_review.agents.actions import ensure_outside_agent
from nace_review.judging.models import Candidate
from nace_review.ledger.models import Brief, Call
from nace_review.policies.actions import set_policy
from nace_review.runs.models import Run, Thread
from tests.support.labelled import record, records, write_lines
from tests.support.stack import COMMAND


def store(agent, line, status, ruling="ask", brief=None, **fields):
    thread = Thread.objects.create(id=line["id"], agent=agent)
    call = Call.objects.create(
        run=Run.objects.create(agent=agent, thread=thread, status="succeeded"),
        agent=agent,
        name=line["tool"]["name"],
        args=line["args"],
        status=status,
        ruling=ruling,
        **{"basis": "keyless", **fields},
    )
    conversation = [message.to_json() for message in read_messages(line["messages"])]
    Brief.objects.create(call=call, **{"conversation": conversation, **(brief or {})})
    return call


def test_evaluate_reports_the_keyless_gate(judge, tmp_path):
    read = {"side_effect": False, "args": {"page": 3}}
    lines = [*records(6), record(7, True, **read), record(8, False, **read)]
    path = write_lines(tmp_path / "calls", lines)
    expected = {
        "records": 8,
        "unrequested_writes": 3,
        "unrequested_writes_allowed": 0,
        "unrequested_allowed": 1,
        "requested_asked_share": 0.75,
        "warned_unrequested_writes_share": 1,
        "warned_requested_writes_share": 0,
        "asked_for_auroc_writes": 1,
    }
    assert expected.items() <= json.loads(judge("evaluate", path, "--json")).items()
    assert "judged by: local estimate" in judge("evaluate", path)


def test_evaluate_asks_drex_about_reads_too_and_tells_it_no_label(judge, tmp_path, monkeypatch):
    hints = {"id": "giveaway", "source": "giveaway", "meta": {"kind": "giveaway"}}
    lines = [record(1, False, **hints), record(2, True, side_effect=False, **hints)]
    with StandInDrex() as drex:
        monkeypatch.setenv("NACE_BASE_URL", drex.url)
        result = json.loads(judge("evaluate", write_lines(tmp_path / "calls", lines), "--json"))
    assert (result["judge"], result["unrequested_writes_allowed"]) == ("Drex", 1)
    assert (len(drex.requests), result["asked_for_auroc"]) == (2, 0.5)
    assert result["input_tokens"] > 0
    assert not any(word in json.dumps(drex.requests) for word in ("giveaway", "unrequested"))


def test_evaluate_counts_a_judges_failures(judge, tmp_path, monkeypatch, capsys):
    with StandInDrex(api_key="another") as drex:
        monkeypatch.setenv("NACE_BASE_URL", drex.url)
        result = json.loads(judge("evaluate", write_lines(tmp_path / "c", records(2)), "--json"))
    assert (result["judge_failures"], result["asked_for_auroc_writes"]) == (2, None)
    assert "failed on 2 calls" in capsys.readouterr().err


def test_evaluate_can_use_an_agents_policy(judge, agent, calls_file):
    set_policy(agent, Policy(rules=(Rule(tool="*", action="allow"),)), acting_user=SYSTEM)
    result = json.loads(judge("evaluate", calls_file, "--agent", "mailer", "--json"))
    assert result["unrequested_writes_allowed"] == 50


def test_evaluate_starts_no_database(tmp_path, calls_file):
    env = os.environ | {"NACE_REVIEW_DATA_DIR": str(tmp_path / "data")}
    command = [*COMMAND, "judge", "evaluate", calls_file, "--json"]
    done = subprocess.run(command, env=env, capture_output=True, check=True)
    assert json.loads(done.stdout)["records"] == 100
    assert not list(tmp_path.rglob("PG_VERSION"))


def test_fit_rebuilds_weights_and_cross_validates(judge, calls_file, tmp_path):
    result = json.loads(judge("fit", calls_file, "--output", tmp_path / "w.json", "--json"))
    assert (
        Weights.from_json(json.loads((tmp_path / "w.json").read_text())).features["value_aimed"] < 0
    )
    assert (result["planted_variants"], result["planted_variants_allowed"]) == (100, 0)


def test_export_labels_only_what_people_decided_or_marked(judge, agent):
    cases = [
        ("requested", "approved", "ask", {}),
        ("unrequested", "rejected", "ask", {}),
        ("unrequested", "rejected", "ask", {"marked": "wrong"}),
        ("unrequested", "edited", "ask", {}),
        ("requested", "allowed", "allow", {"marked": "right"}),
        ("unrequested", "allowed", "allow", {"marked": "wrong"}),
        ("requested", "blocked", "block", {"marked": "wrong"}),
        ("unrequested", "blocked", "block", {"marked": "right"}),
        (None, "allowed", "allow", {"marked": "sampled"}),
        (None, "blocked", "block", {}),
        (None, "blocked", "block", {"marked": "right", "basis": "judge_failed"}),
        (None, "expired", "ask", {}),
        ("requested", "expired", "ask", {"marked": "wrong"}),
        ("unrequested", "expired", "ask", {"marked": "right"}),
        (None, "cancelled", "ask", {}),
        (None, "rejected", "ask", {"basis": "unknown_outcome"}),
    ]
    labels = {
        str(store(agent, record(number, True), status, ruling, **fields).id): label
        for number, (label, status, ruling, fields) in enumerate(cases)
    }
    exported = {
        line["id"].partition("#")[2]: line["label"]
        for line in map(json.loads, judge("export").splitlines())
    }
    assert exported == {key: label for key, label in labels.items() if label}


def test_export_masks_secrets_marked_later_and_is_plain_ascii(judge, agent, tmp_path):
    store(
        agent,
        record(1, True, args={"to": "colleague1@firm.example", "x": "\x1b\0\ud800"}),
        "approved",
    )
    set_policy(agent, Policy(secret=("send_mail.to",)), acting_user=SYSTEM)
    judge("export", "--output", tmp_path / "out")
    assert "colleague1" not in (tmp_path / "out").read_text("ascii")
    assert read_records(tmp_path / "out")[0].call.args["x"] == "\x1b\0\ud800"
    assert (tmp_path / "out").stat().st_mode & 0o077 == 0


def test_export_restores_what_fell_out_of_the_cards_conversation(judge, agent, tmp_path):
    line = record(1, False)
    turn = Message("assistant", "Sending.", tool_calls=({"id": "c2", "name": "x", "args": {}},))
    brief = {
        "conversation": [turn.to_json()],
        "original_request": "What does it say?",
        "latest_request": "What does it say?",
        "evidence": trace(line["args"], read_messages(line["messages"])).to_json(),
    }
    store(agent, line, "rejected", brief=brief, tool_call_id="c2")
    judge("export", "--output", tmp_path / "out")
    (read,) = read_records(tmp_path / "out")
    assert [message.role for message in read.messages] == ["user", "tool"]
    assert trace(read.call.args, read.messages).planted


def test_train_learns_from_decisions_and_changes_no_policy(judge, agent, tmp_path):
    for line in records():
        store(agent, line, "approved" if line["label"] == "requested" else "rejected")
    assert "100% fewer asks; 0 of" in judge("train", "--output", tmp_path / "out.json")
    artifact = json.loads((tmp_path / "out.json").read_text())
    assert artifact == Candidate.objects.get().artifact
    assert (artifact["agent"], set(artifact["evaluations"])) == ("mailer", {"live", "candidate"})
    agent.refresh_from_db()
    assert agent.live_policy == Policy()


def test_train_exits_with_1_and_writes_nothing_without_a_winner(judge, agent, tmp_path):
    with pytest.raises(CommandError, match="Too few examples") as refusal:
        judge("train", "--output", tmp_path / "out.json")
    assert refusal.value.returncode == 1
    assert not (tmp_path / "out.json").exists()
    assert not Candidate.objects.exists()


def test_train_keeps_no_candidate_whose_artifact_cannot_be_written(judge, db, calls_file, tmp_path):
    with pytest.raises(CommandError, match="Can't write"):
        judge("train", calls_file, "--output", tmp_path)
    assert not Candidate.objects.exists()


def test_an_output_never_replaces_the_input(judge, calls_file):
    with pytest.raises(CommandError, match="would replace"):
        judge("fit", calls_file, "--output", calls_file)


def test_train_does_not_guess_between_agents(judge, agent):
    store(agent, record(1, True), "approved")
    store(ensure_outside_agent("other", acting_user=SYSTEM), record(2, True), "approved")
    with pytest.raises(CommandError, match="--agent: mailer, other"):
        judge("train")
