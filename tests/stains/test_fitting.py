import pickle

import numpy as np
import pytest
import shapely
from PIL import Image
from support import GLASS, REAL, filled, modules_after, needs_real_data, write_tiff

import stainshift
from stainshift import StainShiftError, fit_stain
from stainshift.samples.generator import LABS
from stainshift.stains import sampling
from stainshift.stains.references import Between, as_sample
from stainshift.stains.unmixing import degrees_apart

METHODS = ["macenko", "textbook-macenko", "spcn", "reinhard"]
every_method = pytest.mark.parametrize("method", METHODS)


def distance(a, b):
    return np.abs(a.astype(int) - b).mean()


@every_method
@pytest.mark.parametrize("lab", ["lab-b", "lab-c"])
def test_one_specimen_from_two_labs_comes_to_look_alike(labs, method, lab):
    source, reference = labs[lab], labs["lab-a"]
    tissue = reference[..., 1] < 200
    # Glass is not changed, so each image is compared relative to its own.
    before, after = (
        distance(rgb[tissue] * np.divide(LABS["lab-a"].white, LABS[lab].white), reference[tissue])
        for rgb in (source, fit_stain(source, reference, method)(source))
    )
    assert after < min(5, before / 3)


@every_method
def test_glass_stays_glass_and_tiles_equal_the_whole(labs, method):
    source = labs["lab-b"]
    restain = fit_stain(source, "centre-1", method)
    for colour in (LABS["lab-b"].white, (255, 255, 255)):
        assert np.abs(restain(filled(8, 8, colour)).astype(int) - colour).max() <= 1
    assert np.array_equal(restain(source[301:400, 207:333]), restain(source)[301:400, 207:333])


@every_method
def test_the_same_call_gives_the_same_pixels_and_changes_no_input(labs, method):
    source = labs["lab-c"].copy()
    source[:9] = 0
    kept = source.copy()
    first, second = (fit_stain(source, labs["lab-a"], method) for _ in range(2))
    assert np.array_equal(first(source), pickle.loads(pickle.dumps(second))(source))
    assert np.array_equal(source, kept)


@every_method
def test_strength_runs_from_exactly_the_original(labs, method):
    source = labs["lab-b"]
    outputs = [fit_stain(source, "centre-1", method, strength=s)(source) for s in (0, 0.01, 0.5, 1)]
    assert np.array_equal(outputs[0], source)
    assert np.array_equal(
        fit_stain(source, "centre-1", method, strength=0, eosin=2)(source), source
    )
    _, little, half, full = (distance(output, source) for output in outputs)
    assert little < 1 and 0.35 * full < half < 0.7 * full


@every_method
def test_each_stain_can_be_weighed_and_shown_alone(labs, method):
    nucleus, fibre = LABS["lab-a"].stain(np.array([[[200, 0]], [[0, 120]]], np.uint8))
    pair = np.stack([nucleus, fibre])

    def greens(**dose):
        return fit_stain(labs["lab-a"], labs["lab-a"], method, **dose)(pair)[:, 0, 1].astype(int)

    plain = greens()
    lighter_nucleus, lighter_fibre = greens(haematoxylin=0.5) - plain
    assert lighter_nucleus > 30 > 1.5 * lighter_fibre
    (nucleus_h, fibre_h), (nucleus_e, fibre_e) = greens(only="haematoxylin"), greens(only="eosin")
    assert nucleus_h < 100 < 200 < fibre_h and fibre_e < 170 < nucleus_e


def test_a_position_between_references_ends_at_each():
    a, b = stainshift.stain_profile("centre-0"), stainshift.stain_profile("centre-2")
    for position, end in ((0, a), (1, b)):
        assert np.allclose(Between(a, b, position).stains("spcn").vectors, end.spcn.vectors)
    assert np.allclose(Between(a, b, 0.5).lab.mean, np.add(a.lab.mean, b.lab.mean) / 2)


@needs_real_data
@pytest.mark.parametrize("method", ["macenko", "spcn", "reinhard"])
@pytest.mark.parametrize(
    "pen", [(0.15, 0.3, 0.8), (0.2, 0.6, 0.4), (0.12, 0.12, 0.13), (0.9, 0.15, 0.15)]
)
def test_pen_over_a_fifth_of_the_image_hardly_moves_the_clean_tissue(method, pen):
    for path in sorted(REAL.glob("camelyon17/*/patient*.jpg")):
        clean = np.asarray(Image.open(path))
        is_marked = np.add(*np.indices(clean.shape[:2])) % 1000 < 200
        marked = np.where(is_marked[..., None], clean * np.array(pen), clean).astype(np.uint8)
        before, after = (
            fit_stain(rgb, "centre-3", method)(clean[::5, ::5]) for rgb in (clean, marked)
        )
        assert distance(before, after) <= 2, path


def eosin_only():
    rng = np.random.default_rng(0)
    density = rng.uniform(0.2, 1.2, (200, 200, 1)) * (0.2, 0.8, 0.56)
    return (
        (255 * np.exp(-density) + rng.normal(0, 1.5, density.shape)).clip(0, 255).astype(np.uint8)
    )


def one_tissue_pixel():
    rgb = filled(99, 99, GLASS)
    rgb[50, 50] = 90, 50, 140
    return rgb


@pytest.mark.parametrize("method", ["macenko", "spcn"])
@pytest.mark.parametrize(
    ("image", "why"),
    [
        (eosin_only(), "only one stain"),
        (filled(99, 99, (90, 50, 140)), "only one stain"),
        (one_tissue_pixel(), "too little tissue"),
        (filled(99, 99, (0, 0, 0)), "too little tissue"),
        (filled(1, 1, GLASS), "too little tissue"),
        (filled(0, 5, GLASS), "too little tissue"),
    ],
)
def test_fitting_says_why_it_cannot_and_applying_always_works(labs, method, image, why):
    with pytest.raises(StainShiftError, match=why):
        fit_stain(image, "centre-0", method)
    assert fit_stain(labs["lab-a"], "centre-0", method)(image).shape == image.shape


@needs_real_data
@pytest.mark.parametrize("method", ["macenko", "spcn"])
def test_noise_never_swaps_the_stains(method):
    rng = np.random.default_rng(0)
    for path in sorted(REAL.glob("camelyon17/*/*.jpg")):
        clean = np.asarray(Image.open(path))[:1024, :1024]
        noisy = (clean + rng.normal(0, 1, clean.shape)).round().clip(0, 255).astype(np.uint8)
        a, b = (np.array(as_sample(rgb).stains(method).vectors) for rgb in (clean, noisy))
        assert degrees_apart(a, b).sum() < degrees_apart(a, b[::-1]).sum(), path


def test_an_eosin_that_absorbs_no_blue_is_not_taken_for_haematoxylin():
    """As in a pool of one lab's brown haematoxylin and another's magenta eosin."""
    stains = np.array([(0.48, 0.67, 0.56), (0.26, 0.96, 0.04)])
    density = np.random.default_rng(0).dirichlet((0.3, 0.3), (99, 99)) @ stains * 1.5
    rgb = (255 * np.exp(-density)).astype(np.uint8)
    found = np.array(as_sample(rgb).stains("macenko").vectors)
    assert degrees_apart(found, stains).max() < degrees_apart(found, stains[::-1]).min() / 2


def test_other_pixel_types_are_converted_or_refused_by_name(labs):
    rgb = labs["lab-b"]
    expected = fit_stain(rgb, "centre-0")(rgb)
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    for image in (rgb / 255, rgb.astype(np.uint16) * 257, opaque, Image.fromarray(rgb)):
        assert np.array_equal(fit_stain(image, "centre-0")(image), expected)
    wrong = {"grey": rgb[..., 0], "between 0 and 1": rgb * 1.0, "int64": rgb.astype(np.int64)}
    for name, image in (wrong | {"12 bits": rgb.astype(np.uint16), "channels": rgb.T}).items():
        with pytest.raises(StainShiftError, match=name):
            fit_stain(image, "centre-0")


@every_method
def test_every_kind_of_reference_gives_the_same_look(labs, tmp_path, monkeypatch, method):
    source, image = labs["lab-b"], labs["lab-c"]
    slide = write_tiff(tmp_path / "c.tiff", image)
    (tmp_path / "tiles").mkdir()
    for y, x in np.ndindex(7, 9):
        Image.fromarray(image[100 * y :, 100 * x :][:100, :100]).save(
            tmp_path / f"tiles/{y}{x}.png"
        )
    stainshift.save_profile(stainshift.stain_profile(slide), tmp_path / "c.json")
    mixed = stainshift.open_slide(
        write_tiff(tmp_path / "m.tiff", np.hstack([labs["lab-a"], image]))
    )
    region = stainshift.stain_profile(mixed, area=shapely.box(900, 0, 1800, 700))
    expected = fit_stain(source, image, method)(source)
    for reference in (slide, str(tmp_path / "c.json")):
        assert np.array_equal(fit_stain(source, reference, method)(source), expected)
    monkeypatch.setattr(sampling, "_READ_WHOLE_PIXELS", 100**2)
    for reference in (tmp_path / "tiles", stainshift.open_slide(slide)):
        assert distance(fit_stain(source, reference, method)(source), expected) < 2
    assert distance(fit_stain(source, region, method)(source), expected) < 8


@pytest.mark.parametrize(
    "text", ["", "[" * 9999, '{"version": 2}', '{"macenko": {"maxima": [NaN, 1]}}']
)
def test_a_bad_profile_is_refused_by_name(tmp_path, text):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(StainShiftError, match=r"p\.json"):
        stainshift.stain_profile(tmp_path / "p.json")


def test_fitting_and_applying_import_no_torch():
    code = "from stainshift.samples.cohort import sample_slide as s\n"
    code += (
        "stainshift.fit_stain(s('lab-b'), 'demo')(stainshift.open_slide(s('lab-b')).thumbnail())"
    )
    assert not modules_after(code) & {"torch", "napari", "cv2"}
