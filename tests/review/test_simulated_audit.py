"""Audits with simulated ratings: kather2016's labels stand in for the rater. -s prints figures."""

import numpy as np
from PIL import Image, ImageFilter
from support import REAL, needs_real_data

import stainshift
from stainshift.evaluation.by_patient import Patients
from stainshift.review.estimates import Z, finding
from stainshift.review.keys import Population
from stainshift.review.sampling import draw_audit

TILES, DRAWS, PATCHES = 2000, 500, 100


def restained(tiles, patients):
    result = np.empty_like(tiles)
    for patient in np.unique(patients):
        own = tiles[patients == patient]
        restain = stainshift.fit_stain(np.vstack(own[:40]), "centre-2")
        result[patients == patient] = restain(np.vstack(own)).reshape(own.shape)
    return result


def blurred(tiles, radius):
    return np.array([Image.fromarray(t).filter(ImageFilter.GaussianBlur(radius)) for t in tiles])


def simulate(name, calls, labels, patients):
    """The share of disagreement, the coverage, and the labels that uniform sampling would need."""
    disagrees, rng = calls[:, 0] != calls[:, 1], np.random.default_rng(0)
    gains = (calls == labels[:, None]) @ np.array([1, -1])
    cohort = Population(agreeing=(~disagrees).sum(), disagreeing=disagrees.sum(), patients=10)
    draws = (draw_audit(disagrees, patients, PATCHES, rng)[0] for _ in range(DRAWS))
    found = (finding(calls[each], labels[each], cohort, Patients(patients[each])) for each in draws)
    ends = [each.difference.interval for each in found]
    low, high = np.round(ends, 12).T
    truth, width = gains.mean().round(12), (high - low).mean()
    coverage = np.mean((low <= truth) & (truth <= high))
    # At its best: with the true variance, no padding, and the correction for a finite cohort.
    variance = gains.var(ddof=1)
    uniform = variance / ((width / 2 / Z) ** 2 + variance / TILES)
    print(
        f"\nSimulated, {name}: {disagrees.mean():.1%} disagree, true difference {truth:.1%}, "
        f"coverage {coverage:.1%}, width {width:.1%}, uniform sampling needs {uniform:.0f} labels"
    )
    return disagrees.mean(), coverage, uniform


@needs_real_data
def test_simulated_intervals_cover_the_truth_with_half_the_labels():
    items = stainshift.load_data(REAL / "kather2016/tiles.csv")
    items = [items[index] for index in np.random.default_rng(0).permutation(len(items))[:TILES]]
    model = stainshift.load_classifier("colon-tissue")
    tiles = np.array([Image.open(item.path) for item in items])
    labels = np.array([model.classes.index(item.label) for item in items])
    patients = np.unique([item.patient for item in items], return_inverse=True)[1]
    predict = model.predictor("cpu")
    changes = {
        "blurred": lambda: blurred(tiles, 2.5),
        "restained to centre-2 and blurred": lambda: blurred(restained(tiles, patients), 3),
    }
    first, shares = predict(tiles).argmax(1), []
    for name, change in changes.items():
        calls = np.stack([first, predict(change()).argmax(1)], axis=1)
        share, coverage, uniform = simulate(name, calls, labels, patients)
        assert coverage >= 0.92
        assert uniform >= 2 * PATCHES or share > 0.25
        shares.append(share)
    # With fewer disagreements than labels, all are labelled and nothing could go wrong.
    assert any(PATCHES / TILES < share <= 0.25 for share in shares)
