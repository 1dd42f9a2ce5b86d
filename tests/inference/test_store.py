import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from support import write_tiff

import stainshift
from stainshift import Classifier, Head, Normalisation
from stainshift.inference import store
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.models.config import ModelContext
from stainshift.samples.cohort import sample_slide
from stainshift.slides.geometry import Box


@pytest.fixture(scope="module")
def model():
    return stainshift.load_classifier("demo")


@pytest.fixture
def slide(tmp_path):
    return stainshift.open_slide(shutil.copy(sample_slide("lab-b"), tmp_path / "a.tiff"))


def new_head(model):
    head = Head(-model.head.weight, -model.head.bias)
    return Classifier.on_encoder("new", model.encoder, head, model.classes, ModelContext())


@pytest.mark.parametrize("options", [{}, {"normalise": Normalisation("macenko", ["centre-1"])}])
def test_an_encoded_slide_gives_the_same_heatmap_without_the_encoder(
    slide, model, encoded, options
):
    direct = stainshift.heatmap(slide, model, precision="float32", **options)
    features = stainshift.features(slide, model, **options)
    encoded.clear()
    stored = stainshift.heatmap(slide.path, model, **options)
    assert not encoded
    assert np.allclose(stored.probabilities, direct.probabilities, atol=1e-4, equal_nan=True)
    assert np.array_equal(stored.status, direct.status)
    assert stored.class_areas() == pytest.approx(direct.class_areas())
    assert stored.shift == pytest.approx(direct.shift, abs=0.02)
    x, y = features.coords[7]
    patch = slide.read(x, y, features.grid.patch, features.grid.patch)[None]
    expected = model.for_slide(slide, **options).features(patch)[0]
    assert np.asarray(features).shape == (len(direct.scored_cells), model.encoder.width)
    assert np.allclose(np.asarray(features)[7], expected, atol=1e-3)


def test_the_store_is_a_zarr_group(slide, model):
    features = stainshift.features(slide, model)
    group = zarr.open_group(features.store.path, mode="r")
    assert np.array_equal(group["cells"][:], features.store.cells)
    lazy = features.to_dask().compute()
    assert np.array_equal(lazy[group["status"][:, 0] == 2], np.asarray(features))


def test_a_head_on_a_frozen_encoder_fills_the_store_also_in_a_cohort(tmp_path, slide, model):
    stains, other = Normalisation("macenko", ["centre-1"]), new_head(model)
    stainshift.heatmap_cohort(slide.path, other, tmp_path / "out", normalise=stains)
    from_cohort = stainshift.load_heatmap(tmp_path / "out" / "a.zarr")
    (path,) = Path(os.environ["STAINSHIFT_HOME"], "features").iterdir()
    assert not store.FeatureStore(path).missing()
    everywhere = slide.bounds.polygon()
    direct = stainshift.heatmap(
        slide, other, normalise=stains, area=everywhere, precision="float32"
    )
    assert np.allclose(from_cohort.probabilities, direct.probabilities, atol=1e-4, equal_nan=True)


def test_nothing_of_another_encoder_grid_stain_or_slide_is_used(slide, model, labs):
    stainshift.features(slide, model)
    encoder = model.encoder
    assert SlideFeatures.find(slide, encoder, Encoding())
    stains = Normalisation("spcn", [stainshift.stain_profile("centre-1")])
    for encoding in (Encoding(0.5), Encoding(1.0, stains), Encoding(quality=False)):
        assert not SlideFeatures.find(slide, encoder, encoding)
    for other in (stainshift.load_encoder("demo-one-lab"), encoder.with_field(64, 1.0)):
        assert not SlideFeatures.find(slide, other, Encoding())
    assert not SlideFeatures.find(slide.at_mpp(0.7), encoder, Encoding())
    write_tiff(slide.path, labs["lab-a"], slide.mpp)
    assert not SlideFeatures.find(stainshift.open_slide(slide.path), encoder, Encoding())


def test_encoding_starts_at_the_view_resumes_and_mends_a_cut_chunk(slide, model, encoded):
    features = SlideFeatures.open(slide, model.encoder, Encoding(0.25))
    chunks = features.store.chunks
    far = features.grid.box(*features.store.cells[-1])
    work = features.chunks(lambda: Box(*far))
    assert np.array_equal(next(work).cells, features.store.cells_of(chunks[-1]))
    work.close()
    missing = features.store.missing()
    assert 0 < len(missing) < len(chunks)
    encoded.clear()
    whole = np.asarray(stainshift.features(slide, model, stride=0.25))
    assert sum(encoded) <= len(missing) * store.CHUNK_ROWS
    (features.store.path / "features/c/0/0").write_bytes(b"cut")
    assert np.allclose(stainshift.features(slide, model, stride=0.25), whole, atol=1e-5)


def test_past_its_limit_the_store_drops_what_was_used_longest_ago(slide, model, monkeypatch):
    old, recent = (SlideFeatures.open(slide, model.encoder, Encoding(s)).store for s in (1, 0.9))
    os.utime(old.path, (0, 0))
    size = 4 * recent.about.count * recent.about.width
    monkeypatch.setenv("STAINSHIFT_FEATURES_GB", str(1.1 * size / 2**30))
    store._prune.cache_clear()
    SlideFeatures.open(slide, model.encoder, Encoding(0.8))
    assert recent.path.exists() and not old.path.exists()
