import io
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage, signal
from support import GLASS, PINK, REAL, filled, needs_real_data, write_tiff

from stainshift import StainShiftError, fit_stain, open_slide
from stainshift.data.masks import read_mask
from stainshift.slides import morphology
from stainshift.slides.grid import PatchGrid
from stainshift.slides.quality import QualityControl, Status, assess_cells, assess_patches
from stainshift.stains import sampling

DARK_PENS = [(20, 20, 25), (25, 25, 90), (20, 45, 40)]
LIGHT_PENS = [(30, 60, 170), (40, 130, 90), (110, 170, 220), (215, 35, 45), (90, 90, 95)]
STAIN_LIKE_PENS = [(110, 50, 160), (70, 25, 110), (90, 60, 40), (240, 130, 30)]
TINTS = [(245, 238, 210), (222, 232, 242), (236, 218, 232), (215, 232, 215)]
KATHER = ["adipose", "complex", "debris", "lymphocytes", "mucosa", "stroma", "tumour"]


def section(height, width):
    """Eosin with nuclei and clefts, at 1 µm/px."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.standard_normal((height, width), np.float32), 1.2)
    field = (field / field.std())[..., None]
    return np.select([field > 0.8, field < -1.4], [(110, 70, 150), GLASS], PINK).astype(np.uint8)


def through(rgb, colour):
    return (rgb * np.float32(colour) / 243).clip(0, 255).astype(np.uint8)


def band(shape, width, degrees=0):
    y, x = (np.arange(side) - side / 2 for side in shape[:2])
    angle = np.radians(degrees)
    return np.abs(y[:, None] * np.cos(angle) - x * np.sin(angle)) < width / 2


def folded(rgb, where, layers=2):
    result = rgb.copy()
    for layer in range(1, layers):
        result[where] = through(result[where], np.roll(rgb, 37 * layer, (0, 1))[where])
    return result


def blurred(rgb, pixels, kind="gaussian"):
    if kind == "gaussian":
        return ndimage.gaussian_filter(rgb.astype("f4"), pixels, axes=(-3, -2)).round().astype("u1")
    reach = int(pixels)
    disc = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])[..., None] <= pixels
    padded = np.pad(rgb, ((0, 0), (reach, reach), (reach, reach), (0, 0)), "reflect")
    return signal.fftconvolve(padded, disc[None] / disc.sum(), "valid").round().astype("u1")


def jpeg(rgb, quality):
    Image.fromarray(rgb).save(file := io.BytesIO(), "jpeg", quality=quality)
    return np.asarray(Image.open(file))


@pytest.fixture
def slide_of(tmp_path):
    def write(rgb, mpp=1.0):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.tiff"
        return open_slide(write_tiff(path, rgb, mpp=mpp, compression=None))

    return write


def assessed(slide, microns=75, stride=1.0, **control):
    return assess_cells(slide, PatchGrid.on(slide, microns, stride), QualityControl(**control))


def judged(slide, microns=75):
    """Each cell's status once its patch has been read too."""
    found = assessed(slide, microns)
    status, rgb = found.status, slide.read(0, 0, slide.width, slide.height)
    patches = [rgb[found.grid.box(*c).within(slide.levels[0].extent)] for c in found.usable]
    if patches:
        status[status == Status.PENDING] = assess_patches(np.array(patches), slide.mpp, slide.mpp)
    return status


def usable_pixels(found):
    return found.tissue_mm2[found.status == Status.PENDING].sum() * 1e6 / found.grid.mpp**2


@given(arrays(bool, st.tuples(st.integers(1, 20), st.integers(1, 20))), st.integers(0, 8))
def test_windows_agree_with_scipy(mask, reach):
    side = 2 * reach + 1
    assert (morphology.dilated(mask, side) == ndimage.maximum_filter(mask, side)).all()
    assert (morphology.eroded(mask, side) == ndimage.minimum_filter(mask, side)).all()
    assert (morphology.crowded(mask, side, 1) == morphology.eroded(mask, side)).all()


@pytest.mark.parametrize("pen", DARK_PENS + LIGHT_PENS + STAIN_LIKE_PENS)
def test_nothing_under_a_pen_is_usable_and_the_rest_is(slide_of, pen):
    rgb = filled(600, 600, GLASS)
    rgb[:450] = section(450, 600)
    rgb[:, 225:375] = through(rgb[:, 225:375], pen)
    status = judged(slide_of(rgb))
    assert (status[:, 3:5] == Status.PEN).all()
    assert (status[:6, [0, 1, 6, 7]] == Status.PENDING).all()


@pytest.mark.parametrize("width", [35, 50, 64, 80, 110])
@pytest.mark.parametrize("degrees", [0, 30])
def test_a_thin_stroke_is_found(slide_of, width, degrees):
    rgb = section(600, 600)
    stroke = band(rgb.shape, width, degrees)
    found = assessed(slide_of(np.where(stroke[..., None], through(rgb, DARK_PENS[1]), rgb)))
    assert (found.status[found.grid.patch_shares(stroke, 1) > 0.2] == Status.PEN).all()


def test_the_side_of_a_patch_under_a_pens_soft_edge_is_enough(slide_of):
    rgb = section(300, 750)
    stroke = ndimage.gaussian_filter1d((abs(np.arange(750) - 450) < 170).astype("f4"), 3)[:, None]
    inked = (rgb + stroke * (np.array(DARK_PENS[1]) - rgb)).astype(np.uint8)
    status = judged(slide_of(inked, 0.5))
    assert (status[:, 1:] == Status.PEN).all() and (status[:, 0] == Status.PENDING).all()


def test_pens_area_is_the_tissue_that_it_hides(slide_of):
    rgb = filled(600, 900, GLASS)
    rgb[:, :450] = section(600, 450)
    for stroke in np.s_[:, 152:296], np.s_[:, 640:800]:
        rgb[stroke] = through(rgb[stroke], DARK_PENS[1])
    slide = slide_of(rgb)
    found = assessed(slide)
    assert found.tissue_mm2[found.status == Status.PEN].sum() == pytest.approx(0.09, rel=0.03)
    assert (assessed(slide, enabled=False).status == (np.arange(12) < 6)).all()


@pytest.mark.parametrize(("width", "degrees", "layers"), [(60, 20, 2), (120, 90, 2), (200, 50, 3)])
def test_a_fold_is_found_and_a_dense_blob_is_not(slide_of, width, degrees, layers):
    rgb = section(900, 900)
    fold = band(rgb.shape, width, degrees)
    found = assessed(slide_of(folded(rgb, fold, layers)))
    shares = found.grid.patch_shares(fold, 1)
    assert (found.status[shares > 0.4] != Status.PENDING).mean() > 0.85
    assert (found.status == Status.FOLD).any() and (found.status[shares == 0] == 1).mean() > 0.97
    blob = np.hypot(*np.ogrid[-450:450, -450:450]) < width
    assert not (assessed(slide_of(folded(rgb, blob))).status == Status.FOLD).any()


def test_blur_is_found_in_part_of_a_slide_and_in_all_of_it(slide_of):
    rgb = section(300, 600)
    assert (judged(slide_of(blurred(rgb, 2.5))) == Status.BLUR).all()
    rgb[:, 300:] = blurred(rgb, 2.5)[:, 300:]
    assert (judged(slide_of(rgb)) == np.repeat([Status.PENDING, Status.BLUR], 4)).all()


@pytest.mark.parametrize("read_whole", [0, 2560**2])
def test_a_stain_fit_takes_nothing_from_pen_folds_or_blur(slide_of, monkeypatch, read_whole):
    monkeypatch.setattr(sampling, "_READ_WHOLE_PIXELS", read_whole)
    clean = section(900, 1200)
    rgb = folded(clean, band(clean.shape, 120))
    rgb[100:250] = through(rgb[100:250], DARK_PENS[1])
    rgb[700:] = blurred(clean, 2.5)[700:]
    pixels = sampling.sample_slide(slide_of(rgb)).pixels
    assert len(pixels) > 5000 and np.isin(pixels[:, 1], (70, PINK[1])).mean() > 0.85
    assert len(sampling.sample_slide(slide_of(blurred(clean, 2.5))).pixels) > 5000


@pytest.mark.parametrize("tint", TINTS)
def test_tinted_glass_is_neither_scored_nor_stained(slide_of, tint):
    rgb = filled(600, 600, GLASS, grain=2)
    rgb[150:375, 225:450] = section(225, 225)
    rgb[150:375, 225:450, 1] += np.random.default_rng(0).integers(0, 9, (225, 225), np.uint8)
    slide = slide_of(tinted := through(rgb, tint))
    assert assessed(slide).usable.tolist() == [[r, c] for r in (2, 3, 4) for c in (3, 4, 5)]
    for method in ("macenko", "spcn", "reinhard"):
        glass = fit_stain(slide, "centre-0", method)(tinted)[:100]
        assert np.abs(glass.mean((0, 1)) - tinted[:100].mean((0, 1))).max() < 2


def test_pale_tissue_that_fills_an_image_is_not_taken_for_tinted_glass(slide_of):
    assert assessed(slide_of(filled(600, 600, (236, 218, 232), grain=8))).status.all()


def test_tinted_glass_is_found_beside_a_scanners_white_fill(slide_of):
    rgb = filled(600, 900, (254, 254, 254))
    rgb[:, 303:] = filled(600, 597, TINTS[0])
    rgb[:, 600:] = through(section(600, 300), TINTS[0])
    assert (assessed(slide_of(rgb)).status == (np.arange(12) >= 8)).all()


@pytest.mark.parametrize("degrees", [0, 17, 45])
@pytest.mark.parametrize("width", [60, 150, 700])
def test_a_needle_biopsys_area_is_that_of_its_tissue(slide_of, width, degrees):
    core = band((1410, 1530), width, degrees)
    slide = slide_of(np.where(core[..., None], filled(1410, 1530, PINK, 20), np.uint8(GLASS)))
    for microns, stride in (75, 1), (112, 0.5), (256, 1):
        assert usable_pixels(assessed(slide, microns, stride)) == pytest.approx(core.sum(), 0.03)


def test_damage_in_a_reduced_level_alone_changes_nothing(tmp_path):
    rgb = filled(1024, 1024, GLASS, grain=2)
    rgb[256:512, 256:768] = filled(256, 512, PINK, grain=9)
    path = write_tiff(tmp_path / "a.tiff", rgb, levels=2, step=4)
    expected = assessed(open_slide(path)).status
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[1].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(64))
    with pytest.warns(match="damaged"):
        assert (assessed(open_slide(path)).status == expected).all()


def test_a_users_mask_is_the_same_in_every_form(slide_of, tmp_path):
    rgb = section(300, 600)
    rgb[:, 75:225] = DARK_PENS[0]
    slide, left = slide_of(rgb), np.tile(np.arange(20) < 10, (10, 1))
    (folder := tmp_path / "masks").mkdir()
    Image.fromarray(left.astype(np.uint8)).save(folder / f"{slide.name}.PNG")
    outline = shapely.box(0, 0, 300, 300)
    (tmp_path / "a.geojson").write_text(
        f'{{"type": "Feature", "properties": {{}}, "geometry": {shapely.to_geojson(outline)}}}'
    )
    for mask in left, outline, read_mask(folder, slide), read_mask(tmp_path / "a.geojson", slide):
        control = pickle.loads(pickle.dumps(QualityControl(mask=mask)))
        found = assess_cells(slide, PatchGrid.on(slide, 75), control)
        assert (found.status == np.repeat([Status.PENDING, Status.EXCLUDED], 4)).all()
        assert usable_pixels(found) == pytest.approx(300 * 300, 0.01)


def test_a_mask_that_cannot_be_used_says_why(slide_of, tmp_path):
    slide = slide_of(section(300, 600))
    (tmp_path / "bad.png").write_text("no picture")
    for mask, message in (np.ones((50, 50)), "not the shape"), (tmp_path / "bad.png", "bad.png"):
        with pytest.raises(StainShiftError, match=message):
            assessed(slide, mask=mask)
    with pytest.raises(StainShiftError, match="has no mask for"):
        read_mask(tmp_path, slide)


@cache
def real_tiles(name):
    """About 200 tiles, and their µm/px."""
    if name in KATHER:
        paths, mpp = sorted((REAL / "kather2016" / name).iterdir())[::3][:196], 0.495
    elif name == "pcam":
        paths, mpp = (
            [REAL / name / p for p in pd.read_csv(REAL / "pcam/test.csv").path[:400]],
            0.972,
        )
    else:
        paths, mpp = sorted(REAL.glob("camelyon16/*/*"))[::5][:196], 0.243
    return np.array([Image.open(path).convert("RGB") for path in paths]), mpp


def stitched(tiles):
    count, side = int(len(tiles) ** 0.5), tiles.shape[1]
    rows = tiles[: count**2].reshape(count, count, side, side, 3)
    return rows.swapaxes(1, 2).reshape(count * side, count * side, 3)


@needs_real_data
@pytest.mark.parametrize("name", [*KATHER, "pcam", "camelyon16"])
def test_clean_real_tissue_is_kept_from_pale_dark_and_soft_scans(slide_of, name):
    tiles, mpp = real_tiles(name)
    assert (assess_patches(tiles, mpp, mpp) != Status.PENDING).mean() <= 0.03
    for density, quality in (1, 30), (0.5, 95), (1.5, 95):
        table = (255 * np.linspace(0, 1, 256) ** density).astype(np.uint8)
        slide = slide_of(jpeg(table[stitched(tiles)], quality), mpp)
        assert (judged(slide, tiles.shape[1] * mpp) != Status.PENDING).mean() <= 0.03


@needs_real_data
def test_a_coarse_scan_that_is_enlarged_is_not_out_of_focus():
    tiles, mpp = real_tiles("pcam")
    enlarged = np.array([Image.fromarray(t).resize((188, 188), Image.BILINEAR) for t in tiles])
    assert (assess_patches(enlarged, 0.496, mpp) != Status.PENDING).mean() <= 0.01


@needs_real_data
@pytest.mark.parametrize(
    ("kind", "microns"), [("gaussian", 1.5), ("gaussian", 5), ("disc", 3), ("disc", 6)]
)
def test_blur_on_real_tissue_is_found(kind, microns):
    tiles = np.concatenate([real_tiles(name)[0][::20] for name in KATHER])
    soft = np.array([jpeg(tile, 85) for tile in blurred(tiles, microns / 0.495, kind)])
    assert (assess_patches(soft, 0.495, 0.495) == Status.BLUR).mean() >= 0.95


@needs_real_data
@pytest.mark.parametrize("centre", range(5))
def test_pen_and_folds_on_real_tissue_of_every_centre_are_found(slide_of, centre):
    rgb = np.asarray(Image.open(next(REAL.glob(f"camelyon17/centre-{centre}/patient*"))).reduce(2))
    assert (judged(slide_of(rgb, 0.5), 64) == Status.PENDING).all()
    stripe = band(rgb.shape, 256)
    for pen in DARK_PENS + LIGHT_PENS[:4]:
        inked = np.where(stripe[..., None], through(rgb, pen), rgb)
        status = judged(slide_of(inked, 0.5), 64)
        assert (status[3:5] == Status.PEN).all() and (status[[0, 1, 6, 7]] == 1).all(), pen
    beside_glass = np.concatenate([rgb, filled(1024, 256, GLASS)], axis=1)
    for pen in STAIN_LIKE_PENS:
        stroke = band(beside_glass.shape, 256)[..., None]
        status = judged(
            slide_of(np.where(stroke, through(beside_glass, pen), beside_glass), 0.5), 64
        )
        assert (status[3:5] == Status.PEN).all() and (status[[0, 1, 6, 7], :8] == 1).all(), pen
    for layers in (2, 3):
        status = judged(slide_of(folded(rgb, stripe, layers), 0.5), 64)
        assert (status[3:5] != Status.PENDING).mean() > 0.85 and (status[[0, 1, 6, 7]] == 1).all()
