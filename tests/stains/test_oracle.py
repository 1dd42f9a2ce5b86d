"""staintools is the oracle, on the images that are at least nine tenths well-stained tissue."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image
from support import REAL, needs_real_data

from stainshift import fit_stain
from stainshift.stains.references import as_sample
from stainshift.stains.staintools import import_staintools
from stainshift.stains.unmixing import degrees_apart, haematoxylin_first

pytestmark = [
    needs_real_data,
    pytest.mark.skipif(not find_spec("staintools"), reason="the staintools extra is not installed"),
]


@pytest.fixture(autouse=True)
def idle_machines_second(monkeypatch):
    """Its solver runs for one second, so a busy machine would get another answer. These are the
    rounds that two idle cores manage."""
    import spams

    monkeypatch.setattr(spams, "trainDL", partial(spams.trainDL, iter=3000, numThreads=2))


@pytest.fixture(scope="module")
def dense():
    mask = import_staintools().tissue_masks.luminosity_threshold_tissue_locator
    locator = mask.LuminosityThresholdTissueLocator
    images = (np.array(Image.open(path)) for path in sorted(REAL.glob("camelyon17/*/*.jpg")))
    return [image for image in images if locator.get_tissue_mask(image).mean() >= 0.9]


@pytest.mark.parametrize(
    ("ours", "theirs", "degrees"), [("textbook-macenko", "macenko", 1), ("spcn", "vahadane", 3)]
)
def test_vectors_and_outputs_agree(dense, ours, theirs, degrees):
    oracle = import_staintools().StainNormalizer(theirs)
    oracle.fit(dense[0].copy())
    estimate, angles, levels = oracle.extractor.get_stain_matrix, [], []
    for image in dense[1:]:
        # It orders by red alone, which swaps haematoxylin and eosin on some centre-1 images.
        vectors = haematoxylin_first(estimate(image.copy()))
        oracle.extractor = type("Known", (), {"get_stain_matrix": lambda _, v=vectors: v})
        found = np.array(as_sample(image, (255, 255, 255)).stains(ours).vectors)
        angles.append(degrees_apart(found, vectors).max())
        restained = fit_stain(image, dense[0], ours, white=255)(image)
        levels.append(np.abs(restained.astype(int) - oracle.transform(image.copy())).mean())
    print(
        ours,
        len(dense),
        "degrees",
        np.round(angles, 2),
        "levels",
        np.round(levels, 2),
        np.mean(levels),
    )
    assert len(angles) > 15
    assert max(angles) <= degrees
    assert np.mean(levels) <= 2


@pytest.mark.parametrize(
    ("name", "like"), [("staintools-macenko", "textbook-macenko"), ("staintools-vahadane", "spcn")]
)
def test_its_estimators_are_selectable(dense, name, like):
    theirs, ours = (fit_stain(dense[-1], dense[0], method)(dense[-1]) for method in (name, like))
    assert np.abs(theirs.astype(int) - ours).mean() < 2
