"""What sets the default Macenko apart from the textbook's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.color import rgb2lab
from support import REAL, filled, needs_real_data

from stainshift import fit_stain, stain_profile
from stainshift.models.normalisation import Normalisation, describe
from stainshift.stains.references import as_sample

CENTRES = [f"centre-{index}" for index in range(5)]
colours = st.integers(0, 999).map(
    lambda seed: np.random.default_rng(seed).integers(1, 256, (9, 70, 3), np.uint8)
)


@pytest.fixture(scope="module")
def onto_itself(labs):
    return fit_stain(labs["lab-b"], labs["lab-b"])


@given(rgb=colours)
def test_a_slide_as_its_own_reference_changes_no_colour(onto_itself, rgb):
    assert np.abs(onto_itself(rgb).astype(int) - rgb).max() <= 2


@pytest.mark.parametrize("colour", [(200, 50, 60), (130, 90, 45)], ids=["blood", "brown pigment"])
def test_blood_and_pigment_keep_their_colour(labs, colour):
    source = labs["lab-c"].copy()
    source[300:400, 300:500] = colour
    for centre in CENTRES:
        ours, textbook = (
            np.abs(fit_stain(source, centre, method)(filled(1, 1, colour)) - np.array(colour)).max()
            for method in ("macenko", "textbook-macenko")
        )
        assert ours <= 3 and textbook > 20


@pytest.mark.parametrize("centre", CENTRES)
def test_no_tone_is_darker_than_the_references(labs, centre):
    for source in labs.values():
        result = as_sample(fit_stain(source, centre)(source))
        depths = np.sum(result.tones, axis=1) / np.sum(stain_profile(centre).tones, axis=1)
        assert depths.max() < 1.1 and depths[-1] > 0.9


@needs_real_data
def test_real_stroma_is_not_muddy_as_the_textbook_makes_it():
    def stroma_lightness(rgb):
        return np.percentile(rgb2lab(np.asarray(rgb)[::8, ::8])[..., 0], 75)

    source = np.asarray(Image.open(next(REAL.glob("camelyon17/centre-0/patient*.jpg"))))
    real = np.mean(
        [stroma_lightness(Image.open(p)) for p in REAL.glob("camelyon17/centre-1/*.jpg")]
    )
    ours, textbook = (
        stroma_lightness(fit_stain(source, "centre-1", method)(source))
        for method in ("macenko", "textbook-macenko")
    )
    assert ours == pytest.approx(real, abs=3) and textbook < real - 6


@pytest.mark.parametrize("centre", CENTRES)
def test_a_profile_without_tones_gives_nearly_the_same_colours(labs, centre):
    source, profile = labs["lab-b"], stain_profile(centre)
    older = profile.model_copy(update={"tones": None})
    assert "tones" not in older.model_dump()
    new, old = (fit_stain(source, each)(source).astype(int) for each in (profile, older))
    assert 0 < np.abs(new - old).mean() < 5


def test_stored_results_are_keyed_by_the_tones():
    profile = stain_profile("centre-0")
    other = profile.model_copy(update={"tones": stain_profile("centre-1").tones})
    assert describe(Normalisation("macenko", [profile])) != describe(
        Normalisation("macenko", [other])
    )
