import random

import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from gate.judges.evaluation.statistics import auroc, calibration, wilson


@pytest.mark.parametrize("seed", range(5))
def test_auroc_and_brier_agree_with_scikit_learn_even_with_ties(seed):
    chance = random.Random(seed)
    scored = [(round(chance.random(), 1), chance.random() < 0.4) for _ in range(80)]
    scores, truths = zip(*scored, strict=True)
    assert auroc(scored) == pytest.approx(roc_auc_score(truths, scores))
    assert calibration(scored)["brier"] == pytest.approx(brier_score_loss(truths, scores))


def test_calibration_error_is_the_gap_between_stated_and_observed():
    assert calibration([(1.0, True), (1.0, False)])["expected_error"] == 0.5


def test_auroc_needs_both_labels():
    assert auroc([(0.9, True)]) is None


def test_no_misses_in_a_small_sample_still_leaves_doubt():
    assert wilson(0, 41) == pytest.approx((0, 0.0857), abs=1e-4)
