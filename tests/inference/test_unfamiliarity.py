from dataclasses import replace

import numpy as np
import pytest
from released import unpack
from support import PINK, REAL, darkness_model, filled, needs_real_data, write_tiff

import stainshift
from stainshift.core.errors import ModelError
from stainshift.data.patches import tissue_patches
from stainshift.inference.domain_distance import Traits
from stainshift.inference.sensitivity import sensitivity_of
from stainshift.inference.unfamiliarity import fit_subspace, unfamiliarity
from stainshift.models.appearance import Appearance, FeatureClusters, Tolerance
from stainshift.samples.cohort import sample_slide


def kind(index, count, seed, noise=(0.05, 0.1)):
    """Of two kinds of tissue, of which the second varies more."""
    rng = np.random.default_rng(seed)
    return (5 * np.eye(200)[index] + rng.normal(0, noise[index], (count, 200))).astype(np.float32)


@pytest.fixture(scope="module")
def known():
    return fit_subspace(np.vstack([kind(0, 300, 0), kind(1, 700, 1)]))


def test_a_slide_of_one_known_kind_is_familiar_whichever_it_is(known):
    scores = [unfamiliarity(kind(index, 500, 2), known) for index in (0, 1)]
    assert max(np.median(each) for each in scores) < 0.6
    assert 0.02 < np.mean(np.concatenate(scores) > 1) < 0.2


def test_foreign_tissue_is_found_even_beside_a_tight_class(known):
    foreign = kind(0, 100, 3, noise=(0.08,))  # Closer to its class than the second kind is.
    assert np.median(unfamiliarity(foreign, known)) > 1


def test_unscored_patches_stay_nan_and_another_width_is_refused(known):
    features = kind(0, 3, 4)
    features[1] = np.nan
    assert np.isnan(unfamiliarity(features, known)).tolist() == [False, True, False]
    for wrong, width in ((known, 100), (known.model_copy(update={"centres": b"abc"}), 200)):
        with pytest.raises(ModelError, match="stainshift context"):
            unfamiliarity(features[:, :width], wrong)


@pytest.mark.parametrize("features", [kind(0, 25, 0), np.ones((500, 8), np.float32)])
def test_too_few_different_patches_leave_no_record(features):
    assert fit_subspace(features) is None


def test_training_records_what_the_model_bears(tmp_path):
    table = sample_slide("lab-a").parent.with_suffix(".csv")
    options = {"arch": "lcnet_050", "pretrained": False, "patch_size": 64, "steps": 2}
    context = stainshift.train(table, tmp_path / "m", **options).config.context
    assert context.version == 2 and context.appearance.tolerance
    assert context.appearance.features.basis


def test_a_change_counts_only_as_far_as_it_upsets_the_model():
    strict = Appearance(colours=[(60, 20, -10)], sharpness=[0], mpp=0.5)
    tolerant = strict.model_copy(update={"tolerance": Tolerance(stain=4, blur=2)})
    slide = Traits((60, 20, 6), -0.6, 1.0)
    assert slide.distances(strict) == {"stain": 2, "sharpness": 2, "scale": 2}
    assert slide.distances(tolerant) == {"stain": 0.5, "sharpness": 1, "scale": 1}
    assert max(replace(slide, colour=None).distances(tolerant).values()) == 99


def test_a_model_trained_in_many_stains_is_found_to_bear_more():
    patches = tissue_patches(stainshift.open_slide(sample_slide("lab-a")), 96, 1.0, 128)
    one, many = (
        sensitivity_of(stainshift.load_classifier(name).predictor(), patches)
        for name in ("demo-one-lab", "demo")
    )
    assert many.tolerance.stain > 2 * one.tolerance.stain
    assert len(many.harmless) > len(one.harmless)


@needs_real_data
def test_the_map_shows_which_half_of_a_slide_is_of_another_organ(tmp_path):
    tiles = [item.open() for item in stainshift.load_data(REAL / "kather2016/tiles.csv")[::80]]
    colon = np.stack([tile.levels[0].read(tile.levels[0].extent).rgb for tile in tiles[:48]])
    colon = np.hstack([np.vstack(column) for column in np.split(colon, 4)])
    level = stainshift.open_slide(REAL / "slides/cmu-1-small-region.svs").levels[0]
    skin = level.read(level.extent).rgb[900:2700, 900:1500]
    slide = write_tiff(tmp_path / "a.tiff", np.vstack([colon, skin]), mpp=0.495)
    own, other = np.split(stainshift.heatmap(slide, "colon-tissue").layers["unfamiliarity"], 2)
    assert np.count_nonzero(other > 1) > 3 * np.count_nonzero(own > 1)


def test_only_a_model_with_a_context_maps_unfamiliarity(tmp_path, labs):
    slide = write_tiff(tmp_path / "a.tiff", labs["lab-a"])
    assert np.nanmedian(stainshift.heatmap(slide, "demo-one-lab").layers["unfamiliarity"]) < 1
    plain = write_tiff(tmp_path / "b.tiff", filled(64, 64, PINK, grain=6))
    assert list(stainshift.heatmap(plain, darkness_model()).layers) == ["uncertainty"]


def test_a_context_of_version_1_still_gives_a_score_and_a_layer(tmp_path):
    folder = unpack(tmp_path)
    model = stainshift.load_classifier(folder / "trained")
    centres = np.eye(3, model.encoder.width, dtype="<f2").tobytes()
    clusters = FeatureClusters(width=model.encoder.width, rows=centres, usual=0, unusual=0.01)
    stored = model.config.context.appearance.model_copy(update={"features": clusters})
    assert "tolerance" not in stored.model_dump_json()
    model.config.context.appearance = Appearance.model_validate_json(stored.model_dump_json())
    result = stainshift.heatmap(folder / "slides" / "b.tiff", model)
    assert result.shift["features"] > 1 and np.nanmin(result.layers["unfamiliarity"]) > 1


@needs_real_data
def test_the_colon_model_flags_skin_and_lymph_nodes_but_not_colon_in_another_stain():
    model = stainshift.load_classifier("colon-tissue")
    assert (
        "Unlike" in stainshift.heatmap(REAL / "slides/cmu-1-small-region.svs", model).remarks()[0]
    )
    nodes = stainshift.shift(REAL / "camelyon17", model=model, mpp=0.25).triage.slides
    assert np.mean([slide.shift > 1 for slide in nodes]) >= 0.7
    tiles = [item.open() for item in stainshift.load_data(REAL / "kather2016/tiles.csv")[::80]]
    colon = np.stack([tile.levels[0].read(tile.levels[0].extent).rgb for tile in tiles])
    blue = model.encoder.sized(stainshift.fit_stain(colon, "centre-4", "reinhard")(colon))
    distances = Traits.of(blue, 0.495, model).distances(model.config.context.appearance)
    assert max(distances.values()) < 1
