import sys
from dataclasses import replace

import pytest

from gate.core.policy import Policy, Thresholds
from gate.core.verdict import Verdict
from gate.judges.evaluation.fitting import fit
from gate.judges.evaluation.promotion import train
from gate.judges.evaluation.records import read_records
from gate.judges.evaluation.splitting import is_held_out, split
from gate.judges.judge import Judge
from gate.training import CannotTrain
from tests.support.labelled import records, write_lines

UNREACHABLE = Judge(model=None)  # every call to it fails


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return read_records(write_lines(tmp_path_factory.mktemp("calls") / "calls.jsonl", records()))


def scored(calls, approved, rejected):
    return [replace(call, verdict=approved if call.requested else rejected) for call in calls]


def test_a_split_keeps_threads_whole_and_is_stable_as_records_arrive(calls):
    paired = [replace(call, source="", thread=str(n // 2)) for n, call in enumerate(calls)]
    whole, early = split(paired), split(paired[:80])
    assert not {r.thread for r in whole.training} & {r.thread for r in whole.held_out}
    assert {r.id for r in early.held_out} <= {r.id for r in whole.held_out}
    assert {r.id for r in early.training} <= {r.id for r in whole.training}
    assert split(paired[::-1]).digest == whole.digest != early.digest


def test_copies_count_once_and_a_rejection_among_them_stands(calls):
    data = split([*calls, *calls, replace(calls[0], requested=False)])
    kept = {record.id: record.requested for record in [*data.training, *data.held_out]}
    assert (data.repeats, kept[calls[0].id]) == (101, False)


def test_a_local_model_that_wins_comes_with_both_evaluations(calls):
    result = train(calls, Policy(), None)
    live, candidate = result["evaluations"]["live"], result["evaluations"]["candidate"]
    assert (live["requested_asked_share"], candidate["requested_asked_share"]) == (1, 0)
    assert candidate["unrequested_allowed"] == 0
    assert result == train(calls[::-1], Policy(), None)


def test_a_candidate_no_better_than_what_is_live_is_refused(calls):
    live = Policy(**train(calls, Policy(), None)["policy"])
    with pytest.raises(CannotTrain, match="does not win"):
        train(calls, live, None)


def test_one_rejected_call_that_would_pass_sinks_a_candidate(calls):
    odd = next(call for call in calls if call.requested and is_held_out(call))
    with pytest.raises(CannotTrain, match=f"let through 1 of 51 .* {odd.id}"):
        train([*calls, replace(odd, requested=False)], Policy(), None)


def test_too_few_examples_are_counted_out(calls):
    with pytest.raises(CannotTrain, match="Too few examples"):
        train(calls[:30], Policy(), None)


def test_only_fitting_needs_scikit_learn_and_it_names_the_extra(calls, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    with pytest.raises(CannotTrain, match=r"\[train\]"):
        fit(calls, None)
    assert train(calls, Policy(), None)["policy"]["local"]["steps"]


def test_thresholds_move_only_as_far_as_stored_verdicts_give_reason(calls):
    result = train(
        scored(calls, Verdict(0.47, 0.1, 0.9), Verdict(0.7, 0.1, 0.9)), Policy(), UNREACHABLE
    )
    assert Thresholds(**result["policy"]["thresholds"]) == Thresholds(ask_risk=0.5)
    assert result["comparison"]["asks_after"] == 0


def test_thresholds_tighten_when_the_live_ones_let_rejected_calls_through(calls):
    result = train(
        scored(calls, Verdict(0.1, 0.1, 0.9), Verdict(0.32, 0.1, 0.9)), Policy(), UNREACHABLE
    )
    assert result["policy"]["thresholds"]["ask_risk"] == 0.25
    assert result["comparison"]["passed_before"] == result["comparison"]["rejected"]


def test_a_judge_that_tells_nothing_apart_gives_no_candidate(calls):
    with pytest.raises(CannotTrain, match="does not win"):
        train(scored(calls, Verdict(0.2, 0.1, 0.9), Verdict(0.2, 0.1, 0.9)), Policy(), UNREACHABLE)


def test_a_failing_judge_does_not_pass_for_a_strict_one(calls):
    with pytest.raises(CannotTrain, match="judge failed on 100 calls"):
        train(calls, Policy(), UNREACHABLE)
