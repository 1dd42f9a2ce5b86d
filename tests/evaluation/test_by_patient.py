"""Error rates, by simulation of patients whose errors cluster. -s prints the figures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from stainshift.evaluation.by_patient import MIN_PATIENTS, Patients, sign_flip_test
from stainshift.evaluation.metrics import Scores
from stainshift.evaluation.results import Level

PREVALENCE, SKILL, SPREAD = 0.15, np.array([2.0, 1.0]), 0.8


def cohort(count, rng, advantage=0.0):
    """Patients of uneven size and mix of classes. Each is hard in their own way for each model."""
    patients = np.arange(count).repeat(np.ceil(30 * rng.lognormal(0, 1, count)).astype(int))
    mix = rng.beta(2 * PREVALENCE, 2 * (1 - PREVALENCE), count)
    truth = (rng.random(len(patients)) < mix[patients]).astype(int)
    ease, scores = SKILL + rng.normal(0, SPREAD, (count, 2)), []
    for skill in (advantage, 0):
        chance = special.expit(skill + ease + rng.normal(0, SPREAD, (count, 1)))[patients, truth]
        calls = np.where(rng.random(len(truth)) < chance, truth, 1 - truth)
        scores.append(Scores("ab", truth, np.eye(2)[calls]))
    return Level(scores, patients)


@pytest.mark.parametrize(("count", "runs"), [(6, 200), (15, 200), (50, 100)])
def test_equal_models_rarely_differ_and_intervals_cover_the_truth(count, runs):
    normal = stats.norm.ppf(np.linspace(0, 1, 2001)[1:-1, None])
    recall = special.expit(SKILL + normal * SPREAD * 2**0.5).mean(axis=0)
    truths = recall @ (1 - PREVALENCE, PREVALENCE), recall.mean(), 0
    rng, covered, p_values = np.random.default_rng(0), [], []
    for level in (cohort(count, rng) for _ in range(runs)):
        model = level.scores[0]
        if len(np.unique(model.truth)) == 2:
            found = [level.interval(model, name) for name in ("accuracy", "balanced_accuracy")]
            found.append(level.difference("balanced_accuracy")["interval"])
            covered.append([low <= x <= high for (low, high), x in zip(found, truths, strict=True)])
        gains = model.is_right.astype(int) - level.scores[1].is_right
        p_values.append((level.mcnemar()["p_value"], sign_flip_test(gains)))
    coverage = np.mean(covered, axis=0)
    by_patient, by_patch = np.mean(np.array(p_values) < 0.05, axis=0)
    print(f"\n{count}: {by_patient=:.3f} {by_patch=:.3f} {coverage.round(3)=}")
    assert by_patient < 0.08 and by_patch > 0.2
    assert coverage.min() > 0.9
    assert count < 50 or coverage.min() < 0.99


def test_a_better_model_is_found_out():
    rng = np.random.default_rng(0)
    levels = [cohort(30, rng, advantage=1.5) for _ in range(40)]
    assert np.mean([level.mcnemar()["p_value"] < 0.05 for level in levels]) > 0.9
    assert np.mean([level.difference("accuracy")["interval"][0] > 0 for level in levels]) > 0.8


@pytest.mark.parametrize("count", range(1, MIN_PATIENTS))
def test_too_few_patients_give_no_number(count):
    found = cohort(count, np.random.default_rng(0), advantage=3).to_dict()
    assert found["mcnemar"]["p_value"] is None and not any(found["intervals"].values())
    assert f"too few patients, {count} " in found["note"]


def test_a_class_that_one_patient_holds_leaves_its_scores_open():
    truth = np.arange(80) // 75
    scores = Scores("ab", truth, np.eye(2)[np.where(np.arange(80) % 7, truth, 1 - truth)])
    found = Level([scores], np.arange(80) // 10).to_dict()
    intervals = found["intervals"]
    assert np.ptp(intervals["accuracy"]) < 0.3 and np.ptp(intervals["balanced_accuracy"]) > 0.5
    assert intervals["pr_auc"] is None and "one patient alone" in found["note"]


def test_more_patches_of_the_same_patients_narrow_nothing():
    shares, patients = np.array([0.5, 0.6, 0.4, 0.7, 0.55, 0.9]), np.arange(6)
    many = Patients(patients.repeat(100)).mean_interval(shares.repeat(100))
    assert many == pytest.approx(Patients(patients.repeat(10)).mean_interval(shares.repeat(10)))
    assert np.ptp(many) > np.ptp(stats.t.interval(0.95, 5, scale=stats.sem(shares)))


def test_patients_without_an_error_leave_room_for_others():
    exact = stats.binomtest(8, 8).proportion_ci()
    assert Patients(np.arange(8).repeat(50)).mean_interval(np.ones(400)) == pytest.approx(exact)


@pytest.mark.parametrize(("wins", "losses"), [(10, 2), (0, 5), (3, 3), (900, 1000)])
def test_with_one_case_each_the_test_is_mcnemars(wins, losses):
    found = sign_flip_test(np.repeat([1, -1, 0], [wins, losses, 50]))
    assert found == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@given(st.lists(st.integers(-30, 30), min_size=2, max_size=8))
def test_the_test_is_that_of_all_permutations(gains):
    expected = stats.permutation_test([gains], np.sum, permutation_type="samples").pvalue
    assert sign_flip_test(np.array(gains)) == pytest.approx(expected)
