"""The bundled lymph node model."""

import numpy as np
import pytest
from support import REAL, needs_real_data

import stainshift
from stainshift.core.bundled import bundled_classifiers
from stainshift.training.context import stain_context


def test_it_is_small_and_says_what_it_is_for():
    folder, model = bundled_classifiers()["lymph-node"], stainshift.load_classifier("lymph-node")
    assert (folder / "model.safetensors").stat().st_size < 10_000_000
    assert model.classes == ["normal", "tumour"]
    assert "lymph node" in model.config.notice
    assert model.config.notice in (folder / "README.md").read_text(encoding="utf-8")
    context = model.config.context
    assert context.stain_profile and context.stain_references and context.appearance


@needs_real_data
@pytest.mark.parametrize(("site", "stated"), [("radboud", 0.848), ("utrecht", 0.903)])
def test_it_finds_tumour_on_test_slides_of_each_hospital(site, stated):
    tiles = [item for item in stainshift.load_data(REAL / "pcam/test.csv") if item.site == site]
    some = [tiles[index] for index in np.random.default_rng(0).permutation(len(tiles))[:300]]
    scores = stainshift.evaluate("lymph-node", some).scores
    # Two standard errors of 300 tiles.
    assert scores.balanced_accuracy == pytest.approx(stated, abs=0.045)
    assert f"| {stated} (" in (bundled_classifiers()["lymph-node"] / "README.md").read_text("utf-8")


@needs_real_data
def test_two_hospitals_whose_stains_cannot_be_pooled_still_give_a_context():
    context = stain_context(stainshift.load_data(REAL / "pcam/train.csv"))
    assert context["stain_profile"] and len(context["stain_references"]) >= 10
