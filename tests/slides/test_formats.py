import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
import zarr
from PIL import Image
from support import (
    PINK,
    REAL,
    corrupt_tile,
    filled,
    modules_after,
    needs_real_data,
    noise,
    write_tiff,
)

from stainshift import DamagedSlideWarning, StainShiftError, open_slide
from stainshift.slides.formats import vendor
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide

RGB = noise(300, 410)
GREY = RGB[..., :1].repeat(3, axis=-1)
PLANES = np.moveaxis(RGB, -1, 0)
CLEAR = np.zeros_like(RGB[..., 0])
OME = {"photometric": "minisblack", "ome": True}
# Blue, green and red, as OME-XML holds them.
BGR = {"Color": [65535, 16711935, -16776961]}


def whole(slide, level=0):
    return slide.read(0, 0, slide.levels[level].width, slide.levels[level].height, level)


def overwrite_tags(path, **values):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in values.items():
            tiff.pages.first.tags[name].overwrite(value)


def write_zarr(path, axes="cyx", attributes=None, **array):
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    scale = [{"type": "scale", "scale": [250 if name in "xy" else 1 for name in axes]}]
    space = {"type": "space", "unit": "nanometer"}
    image = {
        "version": "0.4",
        "axes": [{"name": name, **kinds.get(name, space)} for name in axes],
        "datasets": [{"path": "0", "coordinateTransformations": scale}],
    }
    attributes = {"multiscales": [image], **(attributes or {})}
    return zarr.create_group(path, zarr_format=2, attributes=attributes).create_array("0", **array)


def through_openslide(path):
    return Slide(path, vendor.scan(path))


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (RGB, {"tile": (128, 64), "compression": "lzw", "predictor": True}, RGB),
        (RGB, {"rowsperstrip": 7, "compression": "zlib"}, RGB),
        (RGB, {"rowsperstrip": 300}, RGB),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate", "tile": (64, 64)}, RGB),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (PLANES, {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}}, RGB),
        (RGB.astype(np.uint16) * 257, {"photometric": "rgb", "byteorder": ">"}, RGB),
        (np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)]), {"photometric": "rgb"}, RGB),
        (RGB[..., 0], {}, GREY),
        (~RGB[..., 0], {"photometric": "miniswhite"}, GREY),
        (RGB[..., 0], {"colormap": np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))}, GREY),
        (RGB[..., 0], {"colormap": np.tile(np.arange(256, dtype=np.uint16), (3, 1))}, GREY),
        (RGB.astype(np.uint16) * 16, {"photometric": "rgb", "tile": (64, 64)}, RGB),
        (RGB.astype(np.uint16), {"photometric": "rgb"}, RGB),
        (np.dstack([RGB, CLEAR]), {"photometric": "rgb", "extrasamples": ["unspecified"]}, RGB),
        (RGB, {"metadata": {"axes": "YXC"}}, RGB),
        (PLANES[::-1], OME | {"metadata": {"axes": "CYX", "Channel": BGR}}, RGB),
        (np.stack([PLANES, ~PLANES]), OME | {"metadata": {"axes": "ZCYX"}}, RGB),
        (np.stack([PLANES, ~PLANES], 1), OME | {"metadata": {"axes": "CZYX"}}, RGB),
        (RGB, {"ome": True, "compression": 33003, "tile": (256, 256)}, RGB),
    ],
)
def test_tiff_layouts_give_the_same_pixels(tmp_path, data, options, expected):
    tifffile.imwrite(tmp_path / "a.TIF", data, **options)
    slide = open_slide(tmp_path / "a.TIF")
    assert np.array_equal(whole(slide), expected)
    assert np.array_equal(slide.read(100, 90, 200, 150), expected[90:240, 100:300])


@pytest.mark.parametrize("colours", [{}, {"compressionargs": {"outcolorspace": "rgb"}}])
def test_jpeg_pyramid_matches_openslide(tmp_path, colours):
    path = write_tiff(tmp_path / "a.tiff", noise(512, 640), levels=3, compression="jpeg", **colours)
    ours, theirs = open_slide(path), openslide.OpenSlide(path)
    assert len(ours.levels) == 3
    for level, size in enumerate(theirs.level_dimensions):
        expected = np.asarray(theirs.read_region((0, 0), level, size))[..., :3]
        assert np.array_equal(whole(ours, level), expected)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "mpp"), [("cmu-1-small-region.svs", 0.499), ("tcga-cr-7395-01a-01-ts1.svs", None)]
)
def test_real_slides_match_openslide_and_chunks_match_the_whole(name, mpp):
    ours, theirs = open_slide(REAL / "slides" / name), openslide.OpenSlide(REAL / "slides" / name)
    assert (ours.mpp, ours.vendor, len(ours.levels)) == (mpp, "aperio", theirs.level_count)
    level = theirs.level_count - 1
    expected = np.asarray(theirs.read_region((0, 0), level, theirs.level_dimensions[level]))[
        ..., :3
    ]
    assert np.array_equal(whole(ours, level), expected)
    x, y = (round(value * ours.levels[level].downsample) for value in (1001, 903))
    assert np.array_equal(ours.read(x, y, 300, 200, level), expected[903:1103, 1001:1301])


@needs_real_data
def test_dicom_opens_by_folder_or_by_any_file():
    folder = REAL / "slides" / "cmu-1-small-region-dicom"
    svs = open_slide(REAL / "slides" / "cmu-1-small-region.svs").read(900, 900, 300, 300)
    for path in (folder, *folder.iterdir()):
        slide = open_slide(path)
        assert (slide.vendor, slide.width, slide.mpp) == ("dicom", 2220, 0.499)
        assert np.abs(slide.read(900, 900, 300, 300).astype(int) - svs).mean() < 8


def test_ome_zarr_version_4_with_five_axes_and_an_unwritten_chunk(tmp_path):
    array = write_zarr(
        tmp_path / "a.zarr",
        "tczyx",
        shape=(1, 3, 1, 300, 410),
        chunks=(1, 1, 1, 100, 100),
        dtype="u1",
    )
    array[0, :, 0, 100:] = PLANES[:, 100:]
    slide = open_slide(tmp_path / "a.zarr")
    assert slide.mpp == 0.25
    assert np.array_equal(whole(slide)[100:], RGB[100:])
    assert (whole(slide)[:100] == 255).all()


@pytest.mark.parametrize(
    ("axes", "data", "colours", "expected"),
    [
        ("cxy", PLANES.transpose(0, 2, 1), [], RGB),
        ("xyz", PLANES[0].T[..., None], [], GREY),
        ("cyx", PLANES[::-1], ["0000FF", "00ff00", "FF0000"], RGB),
        ("cyx", PLANES.astype(np.uint16) * 16, ["FFFFFF"] * 3, RGB),
        ("cyx", PLANES * 0, [], RGB * 0),
    ],
)
def test_ome_zarr_layouts_give_the_same_pixels(tmp_path, axes, data, colours, expected):
    omero = {"omero": {"channels": [{"color": colour} for colour in colours]}}
    write_zarr(tmp_path / "a.zarr", axes, omero, data=data, fill_value=255)
    slide = open_slide(tmp_path / "a.zarr")
    assert slide.mpp == 0.25
    assert np.array_equal(whole(slide), expected)


@pytest.mark.parametrize(
    ("axes", "shape", "chunks", "message"),
    [
        ("cyx", (4, 9, 9), (1, 9, 9), "4 channels"),
        ("yxc", (9, 9, 3), (9, 9, 3), "not OME-Zarr 0.4 or 0.5: axes"),
        ("yx", (0, 0), (1, 1), "no pixels"),
        ("yx", (200_000, 200_000), (200_000, 200_000), "one block"),
        ("yx", (200_000, 200_000), (1, 1), "too much to read"),
        ("yx", (1_900_000, 1_900_000), (1024, 1024), "too much to read"),
    ],
)
def test_an_impossible_ome_zarr_is_refused(tmp_path, axes, shape, chunks, message):
    write_zarr(tmp_path / "a.zarr", axes, shape=shape, chunks=chunks, dtype="u1")
    with pytest.raises(StainShiftError, match=message):
        open_slide(tmp_path / "a.zarr")


@pytest.mark.parametrize(
    ("options", "tags", "message"),
    [
        ({}, dict.fromkeys(["ImageWidth", "ImageLength"], 100_000), "more than the file holds"),
        ({}, {"ImageWidth": 0}, "no pixels"),
        ({"tile": (64, 64)}, {"ImageWidth": 2**32 - 1}, "fewer tiles"),
        ({"compression": "zlib"}, {"ImageWidth": 2**32 - 1}, "one block"),
        ({"compression": "zlib"}, {"Compression": 34661}, "cannot be decoded: JBIG"),
    ],
)
def test_an_impossible_tiff_header_is_refused(tmp_path, options, tags, message):
    tifffile.imwrite(tmp_path / "a.tif", RGB, metadata=None, **options)
    overwrite_tags(tmp_path / "a.tif", **tags)
    with pytest.raises(StainShiftError, match=message):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ((150, 128, 164), {"photometric": "ycbcr", "subsampling": (1, 1)}),
        ((73, 0, 23, 128), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
    ],
)
def test_ycbcr_and_multiplied_alpha_become_plain_rgb(tmp_path, stored, options):
    tifffile.imwrite(tmp_path / "a.tif", np.full((9, 9, len(stored)), stored, np.uint8), **options)
    pixel = whole(open_slide(tmp_path / "a.tif"))[0, 0].tolist()
    assert pixel == pytest.approx([200, 126, 150], abs=2)


def test_a_12_bit_png_is_not_black(tmp_path):
    Image.fromarray(RGB[..., 0].astype(np.uint16) * 16).save(tmp_path / "a.png")
    assert np.array_equal(whole(open_slide(tmp_path / "a.png")), GREY)


def test_an_ome_tiff_in_several_files_is_refused(tmp_path):
    data = "".join(
        f'<TiffData FirstC="{c}" PlaneCount="1"><UUID FileName="{c}.tif">id{c}</UUID></TiffData>'
        for c in range(3)
    )
    for channel, plane in enumerate(PLANES):
        xml = (
            f'<OME UUID="id{channel}"><Image><Pixels DimensionOrder="XYCZT" Type="uint8" '
            f'SizeX="410" SizeY="300" SizeC="3" SizeZ="1" SizeT="1">{data}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{channel}.tif", plane, description=xml, metadata=None)
    with pytest.raises(StainShiftError, match="several files"):
        open_slide(tmp_path / "0.tif")


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (2000, 2000), "resolutionunit": "MILLIMETER"},
        {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER", "ome": True},
        {
            "ome": True,
            "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"},
        },
    ],
)
def test_the_resolution_is_found_wherever_a_tiff_keeps_it(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", RGB, **options)
    assert open_slide(tmp_path / "a.tif").mpp == 0.5


def test_a_stack_of_small_pictures_does_not_outweigh_the_slide(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(RGB)
        tiff.write(np.stack([RGB[:200, :200]] * 5))
    with pytest.warns(UserWarning, match="2 scenes"):
        assert open_slide(tmp_path / "a.tif").width == 410


def test_channels_stored_as_samples_are_not_taken_for_alpha(tmp_path):
    options = {"photometric": "minisblack", "planarconfig": "separate"}
    tifffile.imwrite(tmp_path / "a.tif", np.stack([CLEAR] * 4), **options)
    with pytest.raises(StainShiftError, match="4 channels"):
        open_slide(tmp_path / "a.tif")


def test_transparent_png_is_glass(tmp_path):
    rgba = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
    rgba[:50] = 0
    Image.fromarray(rgba).save(tmp_path / "a.png")
    pixels = whole(open_slide(tmp_path / "a.png"))
    assert (pixels[:50] == 255).all()
    assert np.array_equal(pixels[50:], RGB[50:])


@pytest.mark.parametrize("opener", [open_slide, through_openslide])
def test_missing_tiles_and_the_outside_are_glass(tmp_path, opener):
    tile = filled(128, 128, PINK)
    options = {"shape": (256, 256, 3), "dtype": "u1", "tile": (128, 128), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tiff", iter([tile, None, tile, tile]), **options)
    slide = opener(tmp_path / "a.tiff")
    pixels = slide.read(-10, 0, 300, 128)
    assert (pixels[:, 10:138] == PINK).all()
    assert (pixels[:, :10] == 255).all() and (pixels[:, 138:] == 255).all()
    assert not slide.tissue.mask[:20, -20:].any()


@pytest.mark.parametrize("opener", [open_slide, through_openslide])
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_one_corrupt_tile_is_reported_and_the_others_still_read(tmp_path, opener, compression):
    path = write_tiff(tmp_path / "a.tiff", noise(384, 384) // 4, compression=compression)
    before = whole(open_slide(path))
    corrupt_tile(path, 4)
    slide = opener(path)
    with pytest.warns(DamagedSlideWarning, match=r"a\.tiff is damaged at x=128, y=128"):
        after = whole(slide)
    assert slide.damaged == [Box(128, 128, 128, 128)]
    before[128:256, 128:256] = 190
    assert np.array_equal(after, before)
    assert np.array_equal(slide.read(256, 256, 128, 128), before[256:, 256:])


@pytest.mark.parametrize("dpi", [72, 96, 300, 2400])
def test_a_printers_resolution_is_no_resolution(tmp_path, dpi):
    tifffile.imwrite(tmp_path / "a.tiff", RGB, resolution=(dpi, dpi), resolutionunit="INCH")
    Image.fromarray(RGB).save(tmp_path / "a.jpg", dpi=(dpi, dpi))
    assert open_slide(tmp_path / "a.tiff").mpp is open_slide(tmp_path / "a.jpg").mpp is None


def test_the_given_resolution_wins(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", RGB, mpp=0.25)
    assert (open_slide(path).mpp, open_slide(path, mpp=0.5).mpp) == (0.25, 0.5)
    for wrong in (0, -1, float("nan")):
        with pytest.raises(StainShiftError, match="positive"):
            open_slide(path, mpp=wrong)


def test_an_icc_profile_changes_no_pixel(tmp_path):
    from PIL import ImageCms

    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    slide = open_slide(write_tiff(tmp_path / "a.tiff", RGB, iccprofile=profile))
    assert np.array_equal(slide.thumbnail(), RGB)


@pytest.mark.parametrize("name", ["a.svs", "a.png", "a.ndpi", "a.dcm", "a.docx"])
@pytest.mark.parametrize("content", [b"", b"II*\x00\x08\x00\x00\x00", b"hello world"])
def test_a_broken_file_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StainShiftError, match=name):
        open_slide(tmp_path / name)


@pytest.mark.parametrize("data", [RGB / 255, np.zeros((6, 40, 40), np.uint8)])
def test_float_and_fluorescence_images_are_refused(tmp_path, data):
    axes = "YXS" if data.shape[-1] == 3 else "CYX"
    tifffile.imwrite(tmp_path / "a.ome.tiff", data, metadata={"axes": axes})
    with pytest.raises(StainShiftError, match="grey or RGB"):
        open_slide(tmp_path / "a.ome.tiff")


def _send_pixels(slide, queue):
    queue.put(whole(slide))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("opener", [open_slide, through_openslide])
def test_a_used_slide_works_from_threads_and_after_fork(tmp_path, opener):
    slide = opener(write_tiff(tmp_path / "a.tiff", RGB))
    with ThreadPoolExecutor(4) as pool:
        tops = list(pool.map(lambda _: slide.read(0, 0, 410, 200), range(8)))
    assert all(np.array_equal(top, RGB[:200]) for top in tops)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=_send_pixels, args=(slide, queue), daemon=True).start()
    assert np.array_equal(queue.get(timeout=30), RGB)


def test_a_slide_and_its_arrays_can_be_sent_to_a_new_process(tmp_path):
    slide = open_slide(write_tiff(tmp_path / "a.tiff", RGB), mpp=0.3)
    assert pickle.loads(pickle.dumps(slide)).mpp == 0.3
    assert np.array_equal(slide.to_dask()[0].compute(scheduler="processes"), RGB)


def test_changing_what_was_read_changes_no_later_read(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    for slide in (open_slide(tmp_path / "a.png"), open_slide(write_tiff(tmp_path / "a.tif", RGB))):
        for side in (128, 50, 300):
            slide.read(0, 0, side, side)[:] = 0
        assert np.array_equal(whole(slide), RGB)


def test_reading_imports_neither_torch_nor_qt(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", RGB)
    loaded = modules_after(f"stainshift.open_slide({str(path)!r}).read(0, 0, 9, 9)")
    assert "tifffile" in loaded
    assert not loaded & {"torch", "napari", "qtpy", "dask"}


def test_an_empty_coarse_svs_tile_is_rebuilt_from_the_finer_level(tmp_path):
    options = {
        "tile": (128, 128),
        "compression": "zlib",
        "metadata": None,
        "description": "Aperio x|MPP = 1",
    }
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(filled(512, 512, PINK), **options)
        tiff.write(filled(50, 50, PINK), description="Aperio thumbnail", metadata=None)
        tiles = iter([*[filled(128, 128, PINK)] * 3, None])
        tiff.write(tiles, shape=(256, 256, 3), dtype="u1", **options)
    assert (whole(open_slide(tmp_path / "a.svs"), 1) == PINK).all()
