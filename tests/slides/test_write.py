from contextlib import closing

import numpy as np
import openslide
import pytest
import yaozarrs
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from support import noise, write_tiff

from stainshift import open_slide
from stainshift.core.progress import finish
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import DAMAGED, Pixels
from stainshift.slides.resampling import ArrayLevel
from stainshift.slides.restain_record import RestainRecord, damaged_boxes, read_record
from stainshift.slides.stores import Layout, TiffStore
from stainshift.slides.write import write_pyramid
from stainshift.slides.write_picture import UprightLevel

RGB = noise(2051, 4099) // 32 + 100


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return open_slide(write_tiff(tmp_path_factory.mktemp("in") / "a.tiff", RGB, compression=None))


@pytest.mark.parametrize("name", ["b.tiff", "b.ome.tiff", "b.ome.zarr"])
def test_every_level_is_the_halved_one_before(tmp_path, source, name):
    finish(write_pyramid(source.levels[0], tmp_path / name, 0.243, quality=None))
    written, expected = open_slide(tmp_path / name), Pixels(RGB)
    assert written.mpp == pytest.approx(0.243, rel=1e-5)
    assert (written.name, len(written.levels) >= 5) == ("b", True)
    for level in written.levels:
        assert np.array_equal(level.read(level.extent).rgb, expected.rgb)
        expected = expected.reduced(2)
    if name.endswith("zarr"):
        yaozarrs.validate_zarr_store(tmp_path / name)


@pytest.mark.parametrize("quality", [None, 80, 95])
def test_openslide_reopens_the_tiff_as_a_pyramid(tmp_path, source, quality):
    finish(write_pyramid(source.levels[0], tmp_path / "b.tiff", 0.5, quality=quality))
    theirs = openslide.OpenSlide(tmp_path / "b.tiff")
    assert theirs.level_count == 6
    assert float(theirs.properties["openslide.mpp-x"]) == pytest.approx(0.5)
    corner = np.asarray(theirs.read_region((3999, 1951), 0, (100, 100)))[..., :3]
    assert np.abs(corner.astype(int) - RGB[1951:, 3999:]).mean() < 3


def test_stopping_halfway_leaves_nothing(tmp_path, source):
    work = write_pyramid(source.levels[0], tmp_path / "b.tiff", None)
    next(work)
    work.close()
    assert not any(tmp_path.iterdir())


@given(st.integers(0, 2**16))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_the_damaged_boxes_cover_the_damage_exactly_once(seed):
    gaps = np.random.default_rng(seed).integers(0, 3, (5, 6), np.uint8).repeat(3, 0).repeat(2, 1)
    area, covered = Box(40, 70, 12, 15), np.zeros(gaps.shape, int)
    for box in damaged_boxes(Pixels(noise(15, 12), gaps), area):
        covered[box.within(area)] += 1
    assert np.array_equal(covered, gaps == DAMAGED)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_any_part_of_a_picture_is_turned_as_pillow_turns_it(orientation):
    image = Image.fromarray(noise(20, 30))
    image.getexif()[ExifTags.Base.Orientation] = orientation
    upright = UprightLevel(ArrayLevel(noise(20, 30)), orientation)
    expected, part = np.asarray(ImageOps.exif_transpose(image)), Box(2, 5, 11, 7)
    assert (upright.height, upright.width) == expected.shape[:2]
    assert np.array_equal(upright.read(part).rgb, expected[part.within(upright.extent)])


@pytest.mark.parametrize("name", ["b.tiff", "b.ome.tiff"])
def test_a_long_record_is_found_in_a_large_slide(tmp_path, name):
    damaged = tuple(Box(8 * at, at, 4, 1) for at in range(1000))
    with closing(TiffStore(tmp_path / name, Layout(10_000, 10_000, 0.25, 256), None)) as store:
        store.commit(RestainRecord("original", damaged))
    assert read_record(tmp_path / name).damaged == damaged
