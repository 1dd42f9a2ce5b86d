import pickle

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from support import noise

import stainshift
from stainshift import StainShiftError, load_data, open_slide
from stainshift.core.identity import file_state
from stainshift.data.items import output_stems
from stainshift.data.loading import input_paths

TILED = {"tile": (64, 64), "compression": "zlib", "photometric": "rgb"}
MICROSCOPE = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}


def picture(seed, width=256, height=256):
    return np.asarray(Image.fromarray(noise(8, 8, seed)).resize((width, height)))


def write_pages(path, pages, ome=False):
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        for rgb, options in pages:
            tiff.write(rgb, **{"metadata": None} | options)
    return path


def ome_series(name, mpp=None):
    sizes = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
    return TILED | {"metadata": {"Name": name, **sizes}}


def level_widths(path):
    return [[level.width for level in item.open().levels] for item in load_data(path)]


@pytest.fixture
def two_scenes(tmp_path):
    pages = [
        (picture(0, 128, 128), ome_series("label study.czi #1", 1)),
        (picture(1, 300, 100), ome_series("macro image", 5)),
        (picture(2), ome_series("label study.czi #2", 0.5)),
        (picture(3, 90, 120), ome_series("label study.czi #4")),
    ]
    return write_pages(tmp_path / "a.ome.tiff", pages, ome=True)


def test_each_scene_is_an_item_with_its_own_name_pixels_and_resolution(two_scenes):
    (two_scenes.parent / "t.csv").write_text("path,label\na.ome.tiff,x\na.ome.tiff#2,x\n")
    for data in (two_scenes, two_scenes.parent, two_scenes.parent / "t.csv"):
        items = load_data(data)
        assert [item.path.name for item in items] == ["a.ome.tiff#1", "a.ome.tiff#2"]
    assert output_stems(items) == ["a-scene-1", "a-scene-2"]
    first, second = (pickle.loads(pickle.dumps(item.open())) for item in items)
    assert (first.mpp, second.mpp) == (1, 0.5)
    assert np.array_equal(first.thumbnail(), picture(0, 128, 128))
    assert np.array_equal(second.thumbnail(), picture(2))
    assert set(input_paths(items, items)) == {two_scenes}
    assert file_state(first.path)[1:] == file_state(two_scenes)[1:] != []
    assert file_state(first.path) != file_state(second.path)


def test_the_bare_file_opens_its_largest_scene_and_names_the_others(two_scenes):
    with pytest.warns(UserWarning, match="has 2 scenes"):
        facts = open_slide(two_scenes).info()
    assert (facts["scene"], facts["scenes"]) == (2, ["a.ome.tiff#1", "a.ome.tiff#2"])
    with pytest.raises(StainShiftError, match="no scene 3, but only 2"):
        open_slide(f"{two_scenes}#3")


PLAIN, REDUCED = TILED | MICROSCOPE, TILED | {"subfiletype": 1}
BIG, HALF, OTHER, OTHER_HALF = (picture(s, n, n) for s in (0, 1) for n in (256, 128))


@pytest.mark.parametrize(
    ("pages", "widths"),
    [
        ([(BIG, PLAIN), (HALF, PLAIN), (picture(0, 64, 64), TILED)], [[256, 128, 64]]),
        ([(BIG, PLAIN), (OTHER_HALF, PLAIN)], [[256], [128]]),
        ([(BIG, TILED), (OTHER, TILED)], [[256], [256]]),
        ([(BIG, PLAIN), (BIG // 8 * 8, PLAIN)], [[256]]),
        ([(BIG, PLAIN), (HALF, REDUCED), (OTHER, PLAIN), (OTHER_HALF, REDUCED)], [[256, 128]] * 2),
        ([(BIG, PLAIN), (OTHER, PLAIN), (HALF, REDUCED), (OTHER_HALF, REDUCED)], [[256, 128]] * 2),
        ([(HALF, {}), (BIG, PLAIN), (picture(1, 200, 70), {})], [[256]]),
        ([(BIG, PLAIN), (picture(1, 200, 70), TILED)], [[256]]),
        ([(BIG, PLAIN), (picture(1, 200, 70), REDUCED | MICROSCOPE)], [[256]]),
        ([(BIG, PLAIN), (picture(1, 600, 200), PLAIN | {"description": "Macro"})], [[256]]),
        ([(np.stack([BIG, OTHER]), PLAIN | {"metadata": {"axes": "ZYXS"}})], [[256]]),
    ],
)
def test_pages_are_sorted_into_scenes_and_levels(tmp_path, pages, widths):
    assert level_widths(write_pages(tmp_path / "a.tiff", pages)) == widths


def test_an_ome_pyramid_that_was_flattened_into_series_is_one_scene(tmp_path):
    pages = [(BIG, ome_series("a #1", 0.5)), (HALF, ome_series("a #2", 0.5))]
    assert level_widths(write_pages(tmp_path / "a.ome.tif", pages, ome=True)) == [[256, 128]]


def test_a_zarrs_series_are_scenes_but_for_its_label(tmp_path):
    store = tmp_path / "a.zarr"
    zarr.create_group(store, zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for series, side in enumerate((300, 60, 200)):
        stainshift.write_synthetic_slide(tmp_path / "s.zarr", side, side)
        (tmp_path / "s.zarr").rename(store / str(series))
    (store / "OME").mkdir()
    images = "".join(f'<Image Name="{name}"/>' for name in ("label image", "left", "right"))
    (store / "OME" / "METADATA.ome.xml").write_text(f"<OME>{images}</OME>")
    assert level_widths(tmp_path) == [[60], [200]]
    assert output_stems(load_data(store)) == ["a-scene-1", "a-scene-2"]


def test_a_large_scene_needs_no_resolution(tmp_path):
    pages = [(BIG, ome_series("a", 0.5)), (picture(1, 200, 220), ome_series("b"))]
    assert level_widths(write_pages(tmp_path / "a.ome.tif", pages, ome=True)) == [[256], [200]]


def test_a_scene_that_a_cut_off_copy_has_lost_fails_by_name(tmp_path):
    images = "".join(
        '<Image><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="256" SizeY="256" SizeC="3" '
        f'SizeZ="1" SizeT="1"><Channel SamplesPerPixel="3"/><TiffData IFD="{page}"/>'
        "</Pixels></Image>"
        for page in range(2)
    )
    pages = [(BIG, TILED | {"description": f"<OME>{images}</OME>"}), (OTHER, TILED)]
    with tifffile.TiffFile(path := write_pages(tmp_path / "a.tif", pages)) as tiff:
        end = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:end])
    whole, lost = load_data(path)
    assert np.array_equal(whole.open().thumbnail(), BIG)
    with pytest.raises(StainShiftError, match="ends before its scene 2"):
        lost.open()
