import numpy as np
import pytest
from PIL import Image
from support import GLASS, PINK, REAL, filled, needs_real_data, write_tiff

from stainshift import open_slide
from stainshift.slides.grid import PatchGrid
from stainshift.slides.quality import QualityControl, assess_cells

PENS = [(25, 25, 30), (30, 60, 170), (40, 130, 90), (110, 170, 220), (215, 35, 45)]


def tissue_columns(tmp_path, rgb):
    slide = open_slide(write_tiff(tmp_path / "a.tiff", rgb))
    cells = assess_cells(slide, PatchGrid.on(slide, 128), QualityControl()).usable
    return np.bincount(cells[:, 1], minlength=rgb.shape[1] // 128).tolist()


@pytest.mark.parametrize("pen", PENS)
def test_pale_tissue_is_found_beside_a_pen_stroke(tmp_path, pen):
    rgb = filled(512, 768, GLASS, grain=1)
    rgb[:, 128:384] = filled(512, 256, (236, 222, 235), grain=8)
    rgb[:, 400:600] = filled(512, 200, pen, grain=8)
    assert tissue_columns(tmp_path, rgb) == [0, 4, 4, 0, 0, 0]


def test_a_slide_that_is_all_tissue_is_all_found(tmp_path):
    assert tissue_columns(tmp_path, filled(520, 390, PINK, grain=9)) == [5, 5, 5, 5]


@pytest.mark.parametrize(
    "glass", [GLASS, (255, 255, 255), (232, 222, 231), (205, 206, 210), (0, 0, 0)]
)
def test_tinted_dim_or_black_glass_is_not_tissue(tmp_path, glass):
    assert tissue_columns(tmp_path, filled(520, 390, glass, grain=2)) == [0, 0, 0]


@needs_real_data
@pytest.mark.parametrize("paleness", [1, 0.2])
def test_real_tissue_of_every_centre_is_found_even_when_faded(tmp_path, paleness):
    for path in sorted(REAL.glob("camelyon17/*/patient*.jpg")):
        rgb = (255 * (np.asarray(Image.open(path)) / 255) ** paleness).astype(np.uint8)
        slide = open_slide(
            write_tiff(tmp_path / f"{path.stem}.tiff", rgb, mpp=0.25, compression=None)
        )
        assert slide.tissue.mask.mean() > 0.95, path
