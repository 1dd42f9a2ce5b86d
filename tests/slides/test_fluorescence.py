import numpy as np
import pytest
import tifffile
from PIL import Image
from support import GLASS, PINK, PURPLE, filled, write_tiff

from stainshift import StainShiftError, fit_stain, open_slide


def spots(seed, share):
    """From 0 to 1, with soft edges."""
    on = np.random.default_rng(seed).random((40, 40)) < share
    return np.asarray(Image.fromarray(on.astype(np.float32)).resize((200, 200), 2))[..., None]


NUCLEI, STROMA = spots(0, 0.15), spots(1, 0.7)
SECTION = GLASS * (np.divide(PURPLE, GLASS) ** NUCLEI) * (np.divide(PINK, GLASS) ** STROMA)


def padded(rgb):
    return np.pad(rgb, ((50, 250), (0, 300), (0, 0)))


@pytest.mark.parametrize(
    ("rgb", "is_fluorescence"),
    [
        (NUCLEI * (0, 0, 255), True),
        (NUCLEI * (0, 0, 230) + STROMA * (0, 180, 0) + 15, True),
        (NUCLEI * (0, 0, 230) + STROMA * (180, 0, 0) + 8, True),
        (NUCLEI * (0, 0, 50) + STROMA * (0, 40, 0), True),
        (spots(0, 0.05) * (240, 240, 240) + 5, True),
        (padded((255 - SECTION)[..., [1, 1, 1]] * (0.3, 0.6, 1)), True),  # dyes that overlap
        (SECTION, False),
        (SECTION / 4, False),
        (SECTION**3 / 255**2, False),
        (padded(SECTION), False),
        (padded(SECTION / 2), False),
        (padded(SECTION[..., [1, 1, 1]]), False),
        (padded(filled(200, 200, PURPLE, 9)), False),
        (SECTION * 0, False),
    ],
)
def test_pixels_tell_fluorescence_from_dark_or_padded_brightfield(tmp_path, rgb, is_fluorescence):
    slide = open_slide(write_tiff(tmp_path / "a.tif", rgb.astype(np.uint8), compression="jpeg"))
    assert slide.is_fluorescence == is_fluorescence


def test_no_stain_is_fitted_on_fluorescence(tmp_path):
    rgb = np.tile(NUCLEI * (0, 0, 230) + STROMA * (180, 0, 0) + 8, (3, 3, 1)).astype(np.uint8)
    with pytest.raises(StainShiftError, match=r"a\.tif is a fluorescence image"):
        fit_stain(open_slide(write_tiff(tmp_path / "a.tif", rgb)), "centre-0")


@pytest.mark.parametrize(
    ("channels", "is_fluorescence"),
    [
        ({"Name": ["DAPI", "CD3", "CD8"]}, True),
        ({"ContrastMethod": ["Fluorescence"] * 3}, True),
        ({"ExcitationWavelength": [405, 488, 561]}, True),
        ({"Name": ["Red", "Green", "Blue"], "EmissionWavelength": [620, 530, 470]}, False),
    ],
)
def test_metadata_tells_fluorescence_whatever_it_looks_like(tmp_path, channels, is_fluorescence):
    planes, path = np.moveaxis(SECTION.astype(np.uint8), -1, 0), tmp_path / "a.ome.tif"
    metadata = {"axes": "CYX", "Channel": channels}
    tifffile.imwrite(path, planes, photometric="minisblack", metadata=metadata)
    slide = open_slide(path).at_mpp(2)
    assert slide.is_fluorescence == is_fluorescence
    if is_fluorescence:
        with pytest.raises(StainShiftError, match=r"a\.ome\.tif is a fluorescence .* The model is"):
            slide.require_brightfield("The model")


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_a_fluorescence_qptiff_is_refused_in_that_word(tmp_path, count):
    xml = "<PerkinElmer-QPI-ImageDescription><Name>DAPI</Name></PerkinElmer-QPI-ImageDescription>"
    options = {"description": xml, "software": "PerkinElmer-QPI", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as tiff:
        for _ in range(count):
            tiff.write(SECTION[..., 0].astype(np.uint8), tile=(64, 64), **options)
    with pytest.raises(StainShiftError, match="fluorescence"):
        open_slide(tmp_path / "a.qptiff").require_brightfield("The model")
