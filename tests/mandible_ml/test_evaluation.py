import numpy as np
import pytest

from mandible_ml.evaluation import NEVER_HELD_OUT, assign_folds, best_threshold, logistic_scores, performance
from mandible_ml.settings import ClassifierSettings

IS_CASE = np.arange(104) % 2 == 1


def test_figures_of_a_case_worked_by_hand():
    # Of the six pairs of a case and a control, the case scores higher in five.
    scores, is_case = np.array([0.1, 0.2, 0.6, 0.4, 0.9]), np.array([False, False, False, True, True])
    result = performance(scores, np.full(5, 0.5), is_case, np.zeros(5, int))
    assert (result.auc, result.sensitivity, result.specificity) == pytest.approx((5 / 6, 1 / 2, 2 / 3))
    assert result.accuracy == 3 / 5
    assert result.brier_score == pytest.approx(((0.01 + 0.04 + 0.36) / 3 + (0.36 + 0.01) / 2) / 2)
    assert not result.beats_chance
    assert best_threshold(scores, is_case) == pytest.approx(0.3)


def test_perfect_separation_of_few_people_keeps_a_wide_interval():
    result = performance(IS_CASE[:20].astype(float), np.full(20, 0.5), IS_CASE[:20], np.arange(20) % 5)
    assert (result.auc, result.ci_high) == (1, 1)
    assert 0.5 < result.ci_low < 0.85


def test_folds_are_stratified_and_keep_one_persons_jaws_together():
    sources = np.arange(104) // 4
    folds = assign_folds(IS_CASE, ClassifierSettings(), sources)
    assert all(len(set(folds[sources == source])) == 1 for source in range(26))
    assert [IS_CASE[folds == fold].mean() for fold in range(10)] == [0.5] * 10


def test_the_fixed_split_is_the_papers():
    held_out = assign_folds(IS_CASE, ClassifierSettings(fixed_split=True)) != NEVER_HELD_OUT
    assert (IS_CASE[held_out].sum(), (~IS_CASE[held_out]).sum()) == (12, 12)


def test_noise_seldom_beats_chance_even_with_features_enough_to_memorise():
    rng = np.random.default_rng(0)
    folds = assign_folds(IS_CASE, ClassifierSettings(folds=3))
    results = [
        performance(*logistic_scores(rng.normal(size=(104, 60)), IS_CASE, folds), IS_CASE, folds) for _ in range(100)
    ]
    assert np.mean([each.auc for each in results]) == pytest.approx(0.5, abs=0.03)
    assert sum(not each.ci_low < 0.5 < each.ci_high for each in results) <= 5
