import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stainshift.evaluation.by_patient import Patients
from stainshift.review import estimates
from stainshift.review.answers import CANNOT_TELL, OTHER, SKIPPED
from stainshift.review.by_class import LabelledSample
from stainshift.review.keys import Population
from stainshift.review.sampling import draw_audit

COHORT = Population(agreeing=8000, disagreeing=2000, patients=5)


def finding(calls, labels, population):
    return estimates.finding(calls, labels, population, Patients(np.zeros(len(labels), int)))


def found(wins, losses, unsure=0, neither=0, population=COHORT):
    """The models disagree on those, and agree on 30 more, of which they have 27 right."""
    labels = [0] * wins + [1] * losses + [CANNOT_TELL] * unsure + [OTHER] * neither
    calls = [(0, 1)] * len(labels) + [(0, 0)] * 30
    return finding(np.array(calls), np.array(labels + [0] * 27 + [1] * 3), population)


@given(st.lists(st.tuples(st.booleans(), st.integers(-1, 14)), min_size=1, max_size=40))
def test_every_patch_has_its_stated_chance(patches):
    disagrees, patients = map(np.array, zip(*patches, strict=True))
    rng, times, stated = np.random.default_rng(0), np.zeros(len(patches)), np.zeros(len(patches))
    for _ in range(draws := 200):
        drawn, chances = draw_audit(disagrees, patients, 10, rng)
        assert len(set(drawn)) == len(drawn) == min(10, len(patches))
        times[drawn] += 1
        stated[drawn] = chances
    assert stated.min() > 0 and stated.sum() == pytest.approx(len(drawn))
    assert (np.abs(times - draws * stated) <= 5 * np.sqrt(draws * stated * (1 - stated))).all()


def test_a_draw_favours_disagreement_gives_each_patient_a_share_and_is_shuffled():
    patients, disagrees = np.repeat([0, 1, 2], [500, 300, 200]), np.arange(1000) % 10 == 0
    for seed in range(5):
        drawn, _ = draw_audit(disagrees, patients, 100, np.random.default_rng(seed))
        strata = np.bincount(3 * disagrees[drawn] + patients[drawn])
        assert strata.tolist() == [15, 9, 6, 35, 21, 14]
        assert min(np.count_nonzero(np.diff(each[drawn])) for each in (patients, disagrees)) > 25


def test_each_kind_of_patch_is_weighted_by_its_size():
    result = found(42, 14, neither=14)
    values = [each.value for each in (result.model, result.other, result.difference)]
    assert values == pytest.approx([0.72 + 0.2 * 0.6, 0.72 + 0.2 * 0.2, 0.2 * 0.4])
    assert result.difference.widest == result.difference.interval


def test_bounds_give_unlabelled_patches_the_worst_and_the_best_labels():
    result = found(40, 20, unsure=10)
    assert (result.labelled, result.unsure) == (90, 10)
    assert result.difference.value == pytest.approx(0.2 * 20 / 60)
    for name in ("model", "difference"):
        ours, worst, best = (getattr(each, name) for each in (result, found(40, 30), found(50, 20)))
        assert ours.bounds == pytest.approx((worst.value, best.value))
        assert ours.widest == pytest.approx((worst.interval[0], best.interval[1]))


def test_with_no_label_at_all_anything_is_possible():
    result = finding(np.array([(0, 1), (0, 0)]), np.array([SKIPPED, CANNOT_TELL]), COHORT)
    assert (result.difference.value, result.verdict) == (None, "not yet known")
    assert result.difference.bounds == (-0.2, 0.2) and result.model.bounds == (0, 1)


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ((50, 20), "better"),
        ((20, 50), "worse"),
        ((40, 30), "not yet known"),
        ((2, 0), "not yet known"),
        ((38, 12), "better"),
        ((38, 12, 20), "not yet known"),
    ],
)
def test_the_verdict(counts, verdict):
    assert found(*counts).verdict == verdict


@pytest.mark.parametrize(("counts", "verdict"), [((6, 4), "better"), ((5, 5), "the same")])
def test_labelling_every_disagreement_leaves_nothing_to_chance(counts, verdict):
    result = found(*counts, population=Population(agreeing=990, disagreeing=10, patients=1))
    assert result.difference.interval == pytest.approx([(counts[0] - counts[1]) / 1000] * 2)
    assert result.verdict == verdict


def test_an_audit_of_the_advised_size_probably_settles_it():
    needed, rng = found(42, 28).needed, np.random.default_rng(0)
    disagrees, labels = np.arange(10_000) < 2000, (np.arange(10_000) % 5 >= 3).astype(int)
    calls = np.stack([np.zeros(10_000, int), disagrees], axis=1)
    draws = (draw_audit(disagrees, np.zeros(10_000, int), needed, rng)[0] for _ in range(200))
    settled = [finding(calls[each], labels[each], COHORT).verdict == "better" for each in draws]
    assert 0.7 < np.mean(settled) < 0.9
    assert found(30, 28, unsure=12).needed is None


@pytest.mark.parametrize("prevalence", [0.03, 0.4])
def test_sensitivity_and_specificity_are_the_cohorts_and_not_the_samples(prevalence, runs=100):
    rng, size = np.random.default_rng(0), 5000
    labels = (rng.random(size) < prevalence).astype(int)
    is_hard = rng.random(size) < np.where(labels, 0.2, 0.03)  # Both models miss these.
    calls = labels[:, None] ^ (is_hard[:, None] | (rng.random((size, 2)) < (0.04, 0.12)))
    disagrees = calls[:, 0] != calls[:, 1]
    cohort = Population(agreeing=sum(~disagrees), disagreeing=sum(disagrees), patients=1)
    draws = (draw_audit(disagrees, np.zeros(size, int), 100, rng)[0] for _ in range(runs))
    samples = [LabelledSample.of(2, calls[each], labels[each], cohort) for each in draws]
    for label, figure in enumerate((LabelledSample.specificity, LabelledSample.sensitivity)):
        truth = np.mean(calls[labels == label, 1] == label)
        shares = [share for sample in samples if (share := figure(sample, 1, 1))]
        covered = np.mean([each.interval[0] <= truth <= each.interval[1] for each in shares])
        print(prevalence, label, truth, np.mean([e.value for e in shares]), covered)
        assert covered >= 0.95
        if not label:
            assert np.mean([each.value for each in shares]) == pytest.approx(truth, abs=0.02)
            assert np.mean([np.ptp(each.interval) for each in shares]) < 0.3


@pytest.mark.parametrize("count", [2, 8, 30])
def test_with_clustered_errors_each_interval_covers_what_it_is_about(count, runs=200):
    """The models are equal over all patients, but each patient favours one of them."""
    rng, on_cohort, beyond = np.random.default_rng(0), [], []
    for _ in range(runs):
        patients = np.arange(count).repeat(np.ceil(200 * rng.lognormal(0, 1, count)).astype(int))
        disagrees = rng.random(len(patients)) < rng.beta(2, 8, count)[patients]
        labels = disagrees * (rng.random(len(patients)) < rng.beta(1, 1, count)[patients])
        calls = np.stack([np.zeros_like(labels), disagrees], axis=1).astype(int)
        cohort = Population(agreeing=sum(~disagrees), disagreeing=sum(disagrees), patients=count)
        drawn = draw_audit(disagrees, patients, 100, rng)[0]
        result = estimates.finding(calls[drawn], labels[drawn], cohort, Patients(patients[drawn]))
        low, high = result.difference.interval
        truth = np.mean((calls == labels[:, None]) @ [1, -1])
        on_cohort.append(low - 1e-9 <= truth <= high + 1e-9)
        if ends := result.difference.by_patient:
            beyond.append(ends[0] <= 0 <= ends[1])
    print(f"\n{count}: cohort {np.mean(on_cohort)}, by patient {sum(beyond)} of {len(beyond)}")
    assert np.mean(on_cohort) > 0.92
    assert not beyond if count == 2 else np.mean(beyond) > 0.92 and len(beyond) > 0.8 * runs
