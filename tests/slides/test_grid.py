import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PINK, filled, write_tiff

from stainshift import StainShiftError, open_slide
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.slides.patches import read_patches


@st.composite
def grids(draw, covers_edges=False):
    patch = draw(st.integers(4, 99))
    width, height = draw(st.integers(patch, 900)), draw(st.integers(patch, 900))
    return PatchGrid(width, height, 0.5, patch, draw(st.integers(1, patch)), covers_edges)


@given(grids())
def test_the_last_patch_is_on_the_slide_and_no_further_one_fits(grid):
    last = grid.box(grid.shape[0] - 1, grid.shape[1] - 1)
    assert last.right <= grid.width < last.right + grid.stride
    assert last.bottom <= grid.height < last.bottom + grid.stride


@given(grids(), st.data())
def test_a_patchs_centre_is_in_its_own_cell(grid, data):
    cell = tuple(data.draw(st.integers(0, count - 1)) for count in grid.shape)
    x, y = grid.centres(np.array([cell]))[0]
    reach = grid.stride / 2 - 0.01
    assert grid.cell_at(x - reach, y + reach) == grid.cell_at(x + reach, y - reach) == cell
    assert grid.cell_at(x + reach + 0.02, y) != cell


@given(grids(covers_edges=True), st.data())
def test_every_pixel_is_in_a_cell_whose_patch_is_on_the_slide_and_shows_it(grid, data):
    x, y = (data.draw(st.integers(0, side - 1)) + 0.5 for side in (grid.width, grid.height))
    box = grid.box(*(cell := grid.cell_at(x, y)))
    assert (
        0 <= box.x <= x <= box.right <= grid.width and 0 <= box.y <= y <= box.bottom <= grid.height
    )
    assert grid.corners(np.array([cell])).tolist() == [[box.x, box.y]]
    assert all((np.diff(edges) > 0).all() for edges in grid.cell_edges)


@settings(max_examples=30, deadline=None)
@given(grids(covers_edges=True), st.integers(1, 40), st.integers(1, 40))
def test_the_cells_areas_add_up_to_the_masks(grid, height, width):
    mask = np.random.default_rng(0).random((height, width)) < 0.5
    areas = grid.cell_areas(mask, (grid.height / height, grid.width / width))
    assert areas.sum() == pytest.approx(mask.mean() * grid.width * grid.height / 4e6, 1e-4)


@given(st.builds(Box, *[st.integers(-50, 50)] * 2, *[st.integers(0, 60)] * 2), st.integers(1, 30))
def test_the_parts_of_a_box_cover_it_once(box, side):
    covered = np.zeros((box.height, box.width), int)
    for part in box.split(side, side + 1):
        covered[part.within(box)] += 1
    assert (covered == 1).all()


def test_a_fine_pattern_is_averaged_not_aliased(tmp_path):
    stripes = np.zeros((256, 256, 3), np.uint8)
    stripes[:, ::2] = 200
    slide = open_slide(write_tiff(tmp_path / "a.tiff", stripes))
    patch = read_patches(slide, np.zeros((1, 2), int), 256, 64, (64, 64)).rgb[0]
    assert np.abs(patch[:, 1:-1].astype(int) - 100).max() <= 1


@pytest.mark.parametrize(
    ("mpp", "stride", "message"), [(None, 1, "`mpp`"), (0.1, 1, "resolution"), (1, 0, "stride")]
)
def test_an_impossible_grid_says_why(tmp_path, mpp, stride, message):
    slide = open_slide(write_tiff(tmp_path / "a.tiff", filled(200, 200, PINK), mpp=mpp))
    with pytest.raises(StainShiftError, match=message):
        PatchGrid.on(slide, 50, stride)
