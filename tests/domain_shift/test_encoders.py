from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_tiff

import stainshift
from stainshift.core.errors import DataError
from stainshift.data.items import Item
from stainshift.domain_shift.encoders import EncoderComparison, Trial
from stainshift.domain_shift.robustness import Design, robustness
from stainshift.domain_shift.verdict import verdict
from stainshift.samples.cohort import sample_slide

ROWS = np.arange(480)
DESIGN = Design(labs=ROWS % 2, cases=ROWS % 24, classes=ROWS // 240)


def features(**weights):
    signals = [w * np.eye(24)[getattr(DESIGN, name)] for name, w in weights.items()]
    noise = np.random.default_rng(0).normal(size=(len(ROWS), 24))
    return np.hstack([*signals, noise]).astype(np.float32)


def test_the_index_tells_features_of_the_tissue_from_features_of_the_lab():
    tissue = robustness(features(classes=30, labs=1), DESIGN)
    lab = robustness(features(classes=1, labs=30), DESIGN)
    assert tissue.index.value > 0.99 and tissue.across_labs == 1 and tissue.score > 0.99
    assert lab.index.value < 0.01 and lab.own_lab.value > 0.99 and lab.score < 0.01


def test_the_verdict_names_the_unsafe_encoder_beside_the_safe_one():
    trials = [
        Trial(name, None, robustness(features(**{name: 30}), DESIGN))
        for name in ("classes", "labs")
    ]
    sentences = verdict(EncoderComparison(trials, ["a", "b"], ["x", "y"], 480, 24, []))
    assert sentences[:2] == ["Safe without restaining: classes.", "Not safe without it: labs."]


def test_a_patchs_own_case_is_never_its_neighbour():
    found = robustness(features(cases=30), DESIGN)
    assert found.own_lab.chance == pytest.approx(11 / 23)
    for share in (found.own_lab, found.index):
        assert share.interval[0] < share.value < share.interval[1]
        assert share.value == pytest.approx(share.chance, abs=0.15)


def test_without_labels_the_lab_is_judged_against_chance():
    design = replace(DESIGN, classes=None)
    assert robustness(features(labs=30), design).score == pytest.approx(0, abs=0.01)
    assert robustness(features(), design).score > 0.9


@given(st.integers(0, 99), st.integers(6, 500))
def test_the_chosen_patches_are_balanced_and_one_large_case_does_not_fill_them(seed, limit):
    rng = np.random.default_rng(seed)
    labs, classes = rng.choice(3, 900, p=(0.7, 0.2, 0.1)), rng.choice(2, 900, p=(0.7, 0.3))
    design = Design(labs, 2 * labs + (rng.random(900) < 0.2), classes)
    chosen = design[rows := design.balanced(limit, seed)]
    assert len(set(rows)) == len(rows) <= limit
    assert len(set(np.bincount(2 * chosen.labs + chosen.classes, minlength=6))) == 1
    assert abs(np.count_nonzero(chosen.cases == 0) - np.count_nonzero(chosen.cases == 1)) <= 2


def test_on_the_samples_an_encoder_from_one_lab_is_the_less_safe(tmp_path, command):
    cohort = sample_slide("lab-a").parent.parent / "cohort.csv"
    options = "--encoder", "demo-one-lab", "--encoder", "demo", "--patches", "150"
    code, printed = command(
        "shift", cohort, *options, "--method", "macenko", "--out", tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert code == 0 and "without restaining" in printed and "Robustness index" in page
    rows = [
        page.index(f">{encoder}</td><td>{method}</td>")
        for encoder in ("demo-one-lab", "demo")
        for method in ("Nothing", "Macenko")
    ]
    assert rows[0] == max(rows) < page.index("Slides to look at first")


def test_sub_folders_are_labs_and_not_classes_and_a_lab_of_one_case_is_left_out(tmp_path, labs):
    for lab, count in {"lab-a": 2, "lab-b": 1, "lab-c": 2}.items():
        (tmp_path / lab).mkdir()
        for index, part in enumerate(np.array_split(labs[lab], 2)[:count]):
            write_tiff(tmp_path / lab / f"{index}.tiff", np.tile(part, (3, 1, 1)))
    found = stainshift.shift(tmp_path, encoders="demo-one-lab", methods="none", patches=60).encoders
    assert (found.labs, found.classes) == (["lab-a", "lab-c"], []) and "lab-b" in found.remarks[0]
    (trial,) = found.trials
    assert trial.robustness.index is None and trial.robustness.own_lab.chance == pytest.approx(
        1 / 3
    )


@pytest.mark.parametrize(("sites", "cause"), [("xx", "one lab"), ("xy", "two patients")])
def test_too_few_labs_or_cases_are_refused(sites, cause):
    items = [Item(sample_slide(f"lab-{n}"), site=site) for n, site in zip("ab", sites, strict=True)]
    with pytest.raises(DataError, match=cause):
        stainshift.shift(items, encoders=["demo"])
