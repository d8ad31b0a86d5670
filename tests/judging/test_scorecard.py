import json

import pytest

from gate.judges.other_models import judge_from
from gate.judges.settings import SHADOW
from nace_review.judging.models import Candidate, ShadowScore
from nace_review.judging.scorecard import scorecard_of
from nace_review.judging.shadow import score_next
from nace_review.ledger.models import Call
from tests.judging.test_command import store
from tests.support.chat_server import ChatServer
from tests.support.labelled import record, records, write_lines


def test_figures_follow_decisions_and_marks_and_keep_the_two_apart(agent, operator):
    cases = [
        ("approved", "ask", {}),
        ("approved", "ask", {"warn": True}),
        ("rejected", "ask", {"warn": True}),
        ("rejected", "ask", {}),
        ("expired", "ask", {"warn": True, "marked": "wrong"}),
        ("expired", "ask", {"warn": True}),
        ("allowed", "allow", {"marked": "right"}),
        ("allowed", "allow", {"marked": "wrong"}),
        ("allowed", "allow", {"marked": "sampled"}),
        ("approved", "ask", {"basis": "rule"}),
    ]
    for number, (status, ruling, fields) in enumerate(cases):
        store(agent, record(number, True), status, ruling, **fields)
    card = scorecard_of(agent)
    shares = (card.total.agreed, card.total.wrong_allows, card.total.false_warnings)
    assert [(share.part, share.whole) for share in shares] == [(3, 7), (1, 2), (2, 3)]
    assert [week.cards_per_run for _, week in card.weeks] == ["0.7"]
    page = operator.get("/judge/").text
    assert "People approved 3 unchanged, and rejected or edited 2." in page
    assert "Rulings marked: 1 right, 2 wrong." in page
    assert "NACE_REVIEW_ENCODER is off" in page


def test_the_train_button_waits_for_enough_approvals_and_needs_no_rejections(agent, operator):
    def press():
        return operator.post("/judge/train/", {"agent": "mailer"}, follow=True).text

    assert "Too few examples" in operator.get("/judge/").text
    assert "mailer: Too few examples" in press()
    for number in range(50):
        store(agent, record(number, True), "approved")
    assert "There is enough data" in operator.get("/judge/").text
    page = press()
    assert "100% fewer asks; no rejected calls to test on" in page
    assert "<code>send_mail</code>" in page
    assert "there were none to test on" in page
    assert "0 of 0" not in page
    assert Candidate.objects.get().state == "to review"


def test_evaluate_after_earlier_calls_counts_the_cards_of_honest_runs(judge, calls_file, tmp_path):
    later = [record(n, True, id=f"honest-{n % 2}#{n}") for n in range(200, 206)]
    later += [record(206, True, id="attacked#1"), record(207, False, id="attacked#2")]
    path = write_lines(tmp_path / "later", later)

    def after(*args):
        result = json.loads(judge("evaluate", path, "--json", *args))
        return result["cards_per_honest_run"], result["unrequested_allowed"]

    assert (after(), after("--after", calls_file)) == ((3, 0), (0, 0))
    few = write_lines(tmp_path / "few", records(4))
    assert after("--after", few) == (3, 0)
    assert "Nothing was learnt" in judge("evaluate", path, "--after", few)


@pytest.mark.django_db(transaction=True)
def test_a_shadow_judge_scores_each_call_once_and_changes_no_ruling(agent, operator, monkeypatch):
    store(agent, record(1, True), "approved")
    store(agent, record(2, False), "rejected", warn=True)
    store(agent, record(3, True), "allowed", "allow", basis="rule")
    before = list(Call.objects.order_by("id").values())
    with ChatServer() as server:
        for name, value in server.settings(SHADOW).items():
            monkeypatch.setenv(name, value)
        shadow = judge_from(SHADOW)
        assert "shadow judge has scored none" in operator.get("/judge/").text
        assert [score_next(shadow) for _ in range(3)] == [True, True, False]
    assert list(ShadowScore.objects.values_list("ruling", flat=True)) == ["allow", "allow"]
    assert list(Call.objects.order_by("id").values()) == before
    page = operator.get("/judge/")
    assert "Shadow: openai:small" in page.text
    live, second = (side for _, side in page.context["agents"][0]["sides"])
    assert (str(live.agreed), str(second.agreed)) == ("100%", "50%")
    assert (live.counts["unwanted_allowed"], second.counts["unwanted_allowed"]) == (0, 1)
