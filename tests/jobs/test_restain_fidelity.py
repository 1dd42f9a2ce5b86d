"""A restained file keeps its original's gaps, frame and way up, and is not mistaken for it."""

import shutil
from contextlib import suppress

import numpy as np
import openslide
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps
from support import REAL, needs_real_data, write_tiff

import stainshift
from stainshift.data.loading import load_data
from stainshift.jobs.ledger import read_summary
from stainshift.samples.cohort import sample_slide
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import DAMAGED, UNSCANNED

pytestmark = pytest.mark.filterwarnings("ignore::stainshift.core.errors.DamagedSlideWarning")

TILE, COLUMNS, ROWS = 240, 6, 5
RGB = stainshift.open_slide(sample_slide("lab-b")).read(400, 200, COLUMNS * TILE, ROWS * TILE)
UNCHANGED = {"reference": "centre-0", "strength": 0, "quality": None}


def slide_with(path, damaged=(), unscanned=(), rgb=RGB):
    """Tiles are given as (column, row). They are not on the grid of the tiles that we write."""
    write_tiff(path, rgb, tile=(TILE, TILE))
    columns = rgb.shape[1] // TILE
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        page = tiff.pages.first
        lengths = list(page.databytecounts)
        for column, row in damaged:
            tiff.filehandle.seek(page.dataoffsets[row * columns + column])
            tiff.filehandle.write(bytes(100))
        for column, row in unscanned:
            lengths[row * columns + column] = 0
        page.tags["TileByteCounts"].overwrite(lengths)
    return path


def levels_of(path):
    return [level.read(level.extent) for level in stainshift.open_slide(path).levels]


@pytest.mark.parametrize("name", ["a.tiff", "a.ome.tiff", "a.ome.zarr", "a.png"])
@pytest.mark.parametrize("quality", [None, 95])
def test_damage_stays_damage_at_every_level(tmp_path, name, quality):
    source = slide_with(tmp_path / "in.tiff", damaged=[(4, 1), (0, 0)])
    stainshift.restain(source, tmp_path / name, **UNCHANGED | {"quality": quality})
    [expected] = levels_of(source)
    for pixels in levels_of(tmp_path / name):
        assert np.array_equal(pixels.gaps == DAMAGED, expected.gaps == DAMAGED)
        error = np.abs(pixels.rgb.astype(int) - expected.rgb)[expected.gaps == 0]
        assert error.mean() <= (3 if quality else 0)
        expected = expected.reduced(2)


def test_workers_that_share_a_slide_keep_its_damage(tmp_path):
    source = slide_with(tmp_path / "in.tiff", damaged=[(4, 1), (5, 4)])
    [result] = stainshift.restain(source, tmp_path / "a.ome.zarr", workers=2, **UNCHANGED)
    [before], after = levels_of(source), levels_of(result)[0]
    assert np.array_equal(after.gaps, before.gaps) and np.array_equal(after.rgb, before.rgb)


def test_damage_gets_no_prediction_after_restaining(tmp_path):
    source = slide_with(tmp_path / "in.tiff", damaged=[(3, 2)])
    [result] = stainshift.restain(source, tmp_path / "a.tiff", **UNCHANGED)
    before, after = (
        np.isnan(stainshift.heatmap(path, "demo").probabilities) for path in (source, result)
    )
    clean = stainshift.heatmap(slide_with(tmp_path / "clean.tiff"), "demo").probabilities
    damaged = before & ~np.isnan(clean)
    assert damaged.any() and after[damaged].all() and not after.all()


def test_jpeg_refuses_damage(tmp_path):
    source = slide_with(tmp_path / "in.tiff", damaged=[(4, 1)])
    with pytest.raises(stainshift.StainShiftError, match="JPEG cannot show a gap"):
        stainshift.restain(source, tmp_path / "a.jpg", reference="centre-0")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["a.tiff", "a.ome.tiff", "a.ome.zarr", "a.png"])
def test_unscanned_areas_stay_unscanned(tmp_path, name):
    hole = [(column, row) for column in (2, 3, 4) for row in (2, 3, 4)]
    source = slide_with(tmp_path / "in.tiff", unscanned=hole)
    stainshift.restain(source, tmp_path / name, **UNCHANGED)
    pixels = levels_of(tmp_path / name)[0]
    assert (pixels.gaps[512:1024, 512:1024] == UNSCANNED).all()
    assert np.array_equal(pixels.rgb, levels_of(source)[0].rgb)
    if name == "a.ome.tiff":  # Bio-Formats would show a missing tile black.
        with tifffile.TiffFile(tmp_path / name) as tiff:
            assert all(all(level.keyframe.databytecounts) for level in tiff.series[0].levels)


@pytest.mark.parametrize(
    ("damaged", "status"), [([(1, 1)], "done"), ([(0, 0), (3, 0), (3, 1)], "incomplete")]
)
def test_every_command_judges_damage_by_the_tissue_not_the_glass(tmp_path, damaged, status):
    biopsy = np.full((15 * TILE, 12 * TILE, 3), 243, np.uint8)
    biopsy[: 2 * TILE, : 4 * TILE] = np.tile(RGB[500:740, 500:740], (2, 4, 1))
    source = slide_with(tmp_path / "in.tiff", damaged, rgb=biopsy)
    with suppress(stainshift.StainShiftError):
        stainshift.restain(source, tmp_path / "restained", **UNCHANGED)
    stainshift.heatmap_cohort(source, "demo", tmp_path / "heatmaps")
    stainshift.export_patches(source, tmp_path / "tiles")
    for folder in ("restained", "heatmaps", "tiles"):
        assert read_summary(tmp_path / folder)[0]["status"] == status, folder


def test_a_slide_that_is_largely_unreadable_is_incomplete(tmp_path, command):
    (tmp_path / "in").mkdir()
    slide_with(tmp_path / "in/one-tile.tiff", damaged=[(1, 1)])
    rim = [(column, row) for column in range(COLUMNS) for row in (0, 1, 4)]
    slide_with(tmp_path / "in/ruined.tiff", damaged=rim)
    out = tmp_path / "out"
    for _ in range(2):
        code, printed = command("restain", tmp_path / "in", "--reference", "demo", "--out", out)
        assert code == 1 and "60%" in printed
        statuses = {row["stem"]: row["status"] for row in read_summary(out)}
        assert statuses == {"one-tile.tiff": "done", "ruined.tiff": "incomplete"}
    with openslide.OpenSlide(out / "ruined.tiff") as theirs:
        alpha = np.asarray(theirs.read_region((0, 0), 0, theirs.dimensions))[..., 3]
        assert not alpha[:256, 256:].any() and alpha[2 * TILE : 4 * TILE].all()
        assert not int(theirs.properties.get("openslide.bounds-y", 0))
    assert stainshift.open_slide(out / "ruined.tiff").bounds == Box(0, 0, *RGB.shape[1::-1])


@pytest.mark.parametrize("name", ["a.tiff", "a.png"])
def test_the_result_is_cut_to_the_scanned_bounds(tmp_path, name):
    edge = [(0, row) for row in range(ROWS)] + [(column, 0) for column in range(COLUMNS)]
    source = slide_with(tmp_path / "in.tiff", unscanned=edge)
    assert stainshift.open_slide(source).bounds[:2] == (TILE, TILE)
    stainshift.restain(source, tmp_path / name, **UNCHANGED)
    assert np.array_equal(levels_of(tmp_path / name)[0].rgb, RGB[TILE:, TILE:])


@needs_real_data
def test_a_leica_slide_is_cut_to_its_bounds(tmp_path):
    source = stainshift.open_slide(REAL.parent / "inputs/scanned-bounds.scn")
    [result] = stainshift.restain(source.path, tmp_path / "a.tiff", **UNCHANGED)
    assert np.array_equal(levels_of(result)[0].rgb, source.read(600, 400, 512, 512))


@pytest.mark.parametrize("source_name", ["in.jpg", "in.png"])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tiff"])
def test_a_picture_stays_the_same_way_up_and_loses_its_other_metadata(tmp_path, source_name, name):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "Jane Patient"})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    source, result = tmp_path / source_name, tmp_path / name
    Image.fromarray(RGB[400:600, 600:900]).save(source, exif=exif, icc_profile=profile)
    stainshift.restain(source, result, reference="centre-0", strength=0, mpp=0.25)
    assert b"Jane" not in result.read_bytes()
    assert stainshift.open_slide(result).mpp == pytest.approx(0.25, rel=1e-4)
    with Image.open(source) as before, Image.open(result) as after:
        assert "icc_profile" not in after.info
        assert name == "a.tiff" or dict(after.getexif()) == {ExifTags.Base.Orientation: 6}
        shown = [np.asarray(ImageOps.exif_transpose(each), int) for each in (before, after)]
    assert np.abs(shown[0] - shown[1]).mean() < 2


@pytest.mark.parametrize("out", ["a.tiff", "a.ome.tiff", "a.ome.zarr", "a.png", "a.jpg", "results"])
def test_a_run_on_the_parent_folder_leaves_the_results_out(tmp_path, out):
    (tmp_path / "lab").mkdir()
    source = write_tiff(tmp_path / "lab/in.tiff", RGB[400:700, 600:900])
    [result] = stainshift.restain(source, tmp_path / "lab" / out, reference="centre-0")
    source = source.rename(source.with_name("renamed.tiff"))
    assert [item.path for item in load_data(tmp_path)] == [source]
    assert [item.path for item in load_data(tmp_path / "lab" / out)] == [result]
    shutil.move(source, tmp_path)
    assert [item.path for item in load_data(tmp_path / "lab")] == [result]


def test_our_own_zarr_is_replaced_when_asked(tmp_path):
    source, out = write_tiff(tmp_path / "in.tiff", RGB[400:700, 600:900]), tmp_path / "a.ome.zarr"
    stainshift.restain(source, out, reference="centre-0")
    with pytest.raises(stainshift.StainShiftError, match="overwrite=True"):
        stainshift.restain(source, out, **UNCHANGED)
    stainshift.restain(source, out, overwrite=True, **UNCHANGED)
    assert np.array_equal(levels_of(out)[0].rgb, RGB[400:700, 600:900])


def test_each_scene_is_restained_to_a_file_of_its_own(tmp_path):
    (tmp_path / "in").mkdir()
    scenes = RGB[300:800, 500:1000], RGB[400:800, 900:1300]
    with tifffile.TiffWriter(tmp_path / "in/two.ome.tiff", ome=True) as tiff:
        for scene in scenes:
            tiff.write(scene, tile=(128, 128), photometric="rgb")
    written = stainshift.restain(tmp_path / "in", tmp_path / "in/out", **UNCHANGED)
    assert all(path.name.startswith("two") and "#" not in path.name for path in written)
    for path, scene in zip(written, scenes, strict=True):
        assert np.array_equal(levels_of(path)[0].rgb, scene)
    assert len(load_data(tmp_path / "in")) == 2


def test_overwrite_spares_a_users_file_in_the_results_folder(tmp_path):
    source = write_tiff(tmp_path / "in.tiff", RGB[400:700, 600:900])
    (tmp_path / "out").mkdir()
    (tmp_path / "out/in.tiff").write_text("mine")
    [result] = stainshift.restain(source, tmp_path / "out", overwrite=True, **UNCHANGED)
    assert (tmp_path / "out/in.tiff").read_text() == "mine"
    assert np.array_equal(levels_of(result)[0].rgb, RGB[400:700, 600:900])
