import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from support import PINK, filled, noise, write_tiff

from stainshift import open_slide
from stainshift.slides.geometry import Box
from stainshift.slides.pyramid import best_level

RGB = noise(1101, 2203)
boxes = st.builds(Box, *[st.integers(-60, 700)] * 2, *[st.integers(0, 500)] * 2)
crops = st.builds(slice, *[st.none() | st.integers(-1500, 1500)] * 2, st.sampled_from([None, 1, 3]))


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return open_slide(write_tiff(tmp_path_factory.mktemp("flat") / "a.tiff", RGB, compression=None))


@given(boxes, st.integers(0, 2))
def test_any_box_agrees_with_the_whole_level(slide, box, index):
    level = slide.pyramid[index]
    padded = np.pad(
        level.read(level.extent).rgb, ((60, 1200), (60, 1200), (0, 0)), constant_values=255
    )
    assert np.array_equal(level.read(box).rgb, padded[box.within(level.extent.grown(60))])


@given(crops, crops, crops)
def test_the_lazy_array_slices_like_numpy(slide, rows, columns, again):
    lazy, expected = slide.to_dask()[0][rows, columns][again], RGB[rows, columns][again]
    assert isinstance(lazy, da.Array)
    assert np.array_equal(np.asarray(lazy), expected)
    assert np.array_equal(lazy.compute(), expected)


def test_the_lazy_array_is_an_ordinary_dask_array(slide):
    array = slide.to_dask()[0]
    assert array[5, 7, 1].compute() == RGB[5, 7, 1]
    assert np.array_equal(array[[3, 900], 4:9, ::-1].compute(), RGB[[3, 900], 4:9, ::-1])
    assert array[..., 0].sum().compute() == RGB[..., 0].sum()
    array[:2, :2] = 7
    assert (np.asarray(array[:2, :2]) == 7).all()


def test_computed_levels_are_block_means(slide):
    means = RGB[:1100, :2202].reshape(550, 2, 1101, 2, 3).mean(axis=(1, 3))
    assert np.abs(np.asarray(slide.to_dask()[1])[:550, :1101] - means).max() <= 0.5


def test_a_downsample_just_over_four_serves_four(tmp_path):
    slide = open_slide(write_tiff(tmp_path / "a.tiff", noise(1024, 1024), levels=2, step=4))
    slide.levels[1].downsample = 4.0001
    assert best_level(slide.levels, 4) is slide.levels[1]
    assert best_level(slide.levels, 3.9) is slide.levels[0]


def test_a_wide_gap_between_levels_is_filled(tmp_path):
    slide = open_slide(write_tiff(tmp_path / "a.tiff", noise(2048, 2048), levels=2, step=16))
    assert [level.downsample for level in slide.pyramid] == [1, 2, 4, 16]


def test_a_huge_flat_tiff_opens_without_being_read(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tiff", shape=(40_000, 30_000, 3), dtype="u1", bigtiff=True)
    tifffile.memmap(tmp_path / "a.tiff")[-5:, -5:] = PINK
    slide = open_slide(tmp_path / "a.tiff")
    assert np.array_equal(slide.to_dask()[0][-5:, -5:].compute(), filled(5, 5, PINK))
    (tmp_path / "a.tiff").unlink()
    assert max(slide.to_dask()[-1].shape) <= 1024
