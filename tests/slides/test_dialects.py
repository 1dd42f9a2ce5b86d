"""Files whose tags do not tell the whole truth."""

import struct

import imagecodecs
import numpy as np
import openslide
import pydicom
import pytest
import simplejpeg
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import GLASS, PINK, PURPLE, REAL, filled, noise, write_tiff

from stainshift import DamagedSlideWarning, StainShiftError, load_data, open_slide
from stainshift.slides.formats import czi
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import DAMAGED, UNSCANNED

INPUTS = REAL.parent / "inputs"
_KINDS = np.random.default_rng(0).integers(0, 3, (16, 16))
TISSUE = np.asarray(Image.fromarray(np.uint8([GLASS, PINK, PURPLE])[_KINDS]).resize((256, 256)))


def whole(slide, level=0):
    return slide.levels[level].read(slide.levels[level].extent).rgb


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


def ycbcr(rgb):
    return np.asarray(Image.fromarray(rgb).convert("YCbCr"))


def write_zarr(path, planes, channel_axis, **attributes):
    axes = [channel_axis, *({"name": name, "type": "space"} for name in "yx")]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * 3}]}]
    attributes["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    group = zarr.create_group(path, zarr_format=2, attributes=attributes)
    group.create_array("0", data=np.moveaxis(planes, -1, 0), chunks=(1, 64, 64))
    return path


def write_dicom(path, rgb, series="1.2.3", mpp=0.5, kind="1.2.840.10008.5.1.4.1.1.77.1.6"):
    height, width, _ = rgb.shape
    tiles = rgb.reshape(height // 128, 128, width // 128, 128, 3).swapaxes(1, 2)
    measures, shared, image = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing, shared.PixelMeasuresSequence = [mpp / 1000] * 2, [measures]
    image.SOPClassUID, image.SeriesInstanceUID = kind, series
    image.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    image.TotalPixelMatrixColumns, image.TotalPixelMatrixRows = width, height
    image.DimensionOrganizationType, image.SharedFunctionalGroupsSequence = "TILED_FULL", [shared]
    image.set_pixel_data(tiles.reshape(-1, 128, 128, 3), "RGB", 8)
    image.NumberOfFrames = height * width // 128**2
    path.parent.mkdir(exist_ok=True)
    image.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize("rgb", [TISSUE, filled(256, 256, GLASS, 2)], ids=["tissue", "glass"])
@pytest.mark.parametrize("conversions", [(0, 0), (1, 1), (1, 2)])
def test_jpeg_2000_under_rgb_tags_has_its_true_colours_at_each_level(tmp_path, rgb, conversions):
    levels = [rgb, np.asarray(Image.fromarray(rgb).reduce(2))]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for index, (level, count) in enumerate(zip(levels, conversions, strict=True)):
            for _ in range(count):
                level = ycbcr(level)
            tiff.write(level, tile=(128, 128), compression=33004, subfiletype=index, metadata=None)
    slide = open_slide(tmp_path / "a.tif")
    assert max(difference(whole(slide, at), level) for at, level in enumerate(levels)) < 3


@pytest.mark.parametrize("stored", [TISSUE, ycbcr(TISSUE)], ids=["rgb", "ycbcr"])
def test_jpeg_planes_under_ycbcr_tags(tmp_path, stored):
    planes = (imagecodecs.jpeg8_encode(stored[..., at].copy(), 95) for at in range(3))
    options = {"shape": (3, 256, 256), "dtype": "u1", "tile": (256, 256), "compression": "jpeg"}
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig=2, **options)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(6)
    assert difference(whole(open_slide(tmp_path / "a.tif")), TISSUE) < 3


def test_an_rgb_tile_with_a_jfif_marker_decodes_as_in_openslide(tmp_path):
    tile = imagecodecs.jpeg8_encode(TISSUE, 95, colorspace="rgb", outcolorspace="rgb")
    tile = simplejpeg.encode_jpeg(TISSUE)[:20] + tile[2:]
    options = {"shape": TISSUE.shape, "dtype": "u1", "tile": (256, 256), "compression": "jpeg"}
    path, rgb = tmp_path / "a.tif", {"outcolorspace": "rgb"}
    tifffile.imwrite(path, iter([tile]), photometric="rgb", compressionargs=rgb, **options)
    theirs = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (256, 256)))[..., :3]
    assert b"JFIF" in tile and difference(theirs, TISSUE) < 3
    assert np.array_equal(whole(open_slide(path)), theirs)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.zarr"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_hot_pixels_and_padding_change_no_bit_depth(tmp_path, name, bits):
    deep, path = TISSUE.astype(np.uint16) << (bits - 8), tmp_path / name
    deep[0, :100], deep[1:40], deep[40:80] = 40_000, 65535, 0
    if name == "a.zarr":
        write_zarr(path, deep, {"name": "c", "type": "channel"})
    else:
        imagecodecs.imwrite(path, deep)
    assert np.array_equal(whole(open_slide(path))[80:], TISSUE[80:])


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"SignificantBits": 12}},
        {"extratags": [(281, "H", 3, (4095,) * 3)]},
    ],
)
def test_a_recorded_depth_keeps_a_dark_image_dark_unless_the_samples_belie_it(tmp_path, options):
    for stored, expected in ((2, TISSUE // 8), (256, TISSUE)):
        tifffile.imwrite(tmp_path / "a.tif", TISSUE * np.uint16(stored), photometric=2, **options)
        assert np.array_equal(whole(open_slide(tmp_path / "a.tif")), expected)


def test_a_channel_axis_needs_no_type(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", TISSUE, {"name": "c"})
    assert np.array_equal(whole(open_slide(path)), TISSUE)


def test_a_padded_dicom_level_keeps_its_true_scale(tmp_path):
    write_dicom(tmp_path / "0.dcm", np.tile(TISSUE, (2, 3, 1))[:384])
    write_dicom(tmp_path / "1.dcm", TISSUE[:128], mpp=2)
    level = open_slide(tmp_path).levels[1]
    assert (level.width, level.height, level.downsample) == (192, 96, 4)
    assert np.array_equal(level.read(level.extent).rgb, TISSUE[:96, :192])


def test_a_folder_finds_other_tiff_endings_and_dicom_with_none(tmp_path):
    write_tiff(tmp_path / "a.qptiff", TISSUE)
    write_dicom(tmp_path / "one" / "IM0001", TISSUE)
    write_dicom(tmp_path / "two" / "1.2.3.1", TISSUE, "1.2.4")
    write_dicom(tmp_path / "two" / "1.2.3.2", TISSUE, "1.2.5")
    write_dicom(tmp_path / "ct" / "IM0001", TISSUE, kind="1.2.840.10008.5.1.4.1.1.2")
    (tmp_path / "README").write_text("x" * 200)
    slides = [item.open() for item in load_data(tmp_path)]
    assert [slide.name for slide in slides] == ["a", "one", "1.2.3.1", "1.2.3.2"]
    assert all(np.array_equal(whole(slide), TISSUE) for slide in slides)


def test_a_cut_off_file_lists_its_lost_tiles_before_any_is_read(tmp_path):
    path = write_tiff(tmp_path / "a.tif", noise(256, 256))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    slide = open_slide(path)
    assert slide.damaged == [Box(0, 128, 128, 128), Box(128, 128, 128, 128)]
    with pytest.warns(DamagedSlideWarning, match="cut short"):
        gaps = slide.levels[0].read(slide.bounds).gaps
    assert (gaps[128:] == DAMAGED).all() and not gaps[:128].any()


def write_sparse(tiff, present, **options):
    tiles = (filled(128, 128, PINK) if each else None for each in np.ravel(present))
    shape = (*(128 * side for side in np.shape(present)), 3)
    options |= {"tile": (128, 128), "compression": "zlib", "metadata": None}
    tiff.write(tiles, shape=shape, dtype="u1", **options)


def test_a_sparse_tiff_has_the_bounds_that_openslide_gives(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        write_sparse(tiff, [[1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        lengths = tiff.pages.first.tags["TileByteCounts"]
        lengths.overwrite((0, *lengths.value[1:]))
    facts = openslide.OpenSlide(tmp_path / "a.tif").properties
    theirs = Box(*(int(facts[f"openslide.bounds-{name}"]) for name in Box._fields))
    assert open_slide(tmp_path / "a.tif").bounds == theirs == (128, 128, 256, 256)


def test_aperios_coarse_tiles_above_a_missing_one_are_rebuilt(tmp_path):
    present, options = np.ones((4, 4)), {"description": "Aperio x", "metadata": None}
    present[0, 3] = 0
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        write_sparse(tiff, present, **options)
        for side in (256, 128):
            tiff.write(filled(side, side, PURPLE), tile=(128, 128), compression="zlib", **options)
    slide, theirs = open_slide(tmp_path / "a.svs"), openslide.OpenSlide(tmp_path / "a.svs")
    for level, side in ((1, 256), (2, 128)):
        rgba = np.asarray(theirs.read_region((0, 0), level, (side, side)))
        pixels, scanned = slide.levels[level].read(Box(0, 0, side, side)), rgba[..., 3] == 255
        assert np.array_equal(pixels.gaps == UNSCANNED, ~scanned)
        assert difference(pixels.rgb[scanned], rgba[scanned, :3]) < 1
    assert tuple(whole(slide, 1)[100, 150]) == PINK


@pytest.fixture(scope="module")
def sparse_level(tmp_path_factory):
    path = tmp_path_factory.mktemp("sparse") / "a.tif"
    tiles = (None if at == 4 else noise(32, 48, at) for at in range(12))
    tifffile.imwrite(path, tiles, shape=(100, 130, 3), dtype="u1", tile=(32, 48), compression=8)
    return open_slide(path).levels[0]


@given(st.builds(Box, *[st.integers(-5, 130)] * 2, *[st.integers(1, 100)] * 2))
def test_reading_into_an_array_gives_what_reading_does(sparse_level, box):
    out, expected = np.zeros((box.height, box.width, 3), np.uint8), sparse_level.read(box)
    assert np.array_equal(sparse_level.read_into(box, out), expected.gaps)
    assert np.array_equal(out, expected.rgb)


def write_jpeg_xr_czi(path, rgb):
    """Zeiss's library writes no JPEG XR, so its one uncompressed block is swapped afterwards."""
    library = pytest.importorskip("pylibCZIrw.czi")
    with library.create_czi(str(path)) as file:
        file.write(bgr := rgb[..., ::-1].copy(), location=(-700, 300))
        file.write_metadata(scale_x=5e-7, scale_y=5e-7)
    data, stream = bytearray(path.read_bytes()), imagecodecs.jpegxr_encode(rgb, 1.0)
    stream = stream.replace(b"\x8d\xc9\x0d", b"\x8d\xc9\x0c", 1)  # Its pixel format is BGR.
    start, block = data.index(bgr.tobytes()), data.index(b"ZISRAWSUBBLOCK") + 32
    data[start : start + len(stream)] = stream
    struct.pack_into("<q", data, block + 8, len(stream))
    for entry in (block + 16, data.index(b"ZISRAWDIRECTORY") + 160):
        struct.pack_into("<i", data, entry + 18, 4)
    path.write_bytes(data)
    return path


def test_czi_in_jpeg_xr_is_read_or_refused_with_the_cure(tmp_path, monkeypatch):
    rgb = np.tile(TISSUE, (1, 5, 1))[:, :1201]
    slide = open_slide(path := write_jpeg_xr_czi(tmp_path / "a.czi", rgb))
    assert slide.mpp == 0.5 and np.array_equal(whole(slide), rgb)
    assert difference(whole(slide, 1)[:, :300], rgb[::4, :1200:4]) < 3 and not slide.damaged
    monkeypatch.setattr(czi, "find_spec", lambda _: None)
    with pytest.raises(StainShiftError, match=r"a\.czi.*JPEG XR.*pip install"):
        open_slide(path)


@pytest.mark.skipif(not INPUTS.is_dir(), reason="../shared/inputs is not here")
@pytest.mark.parametrize(
    ("name", "downsamples", "mean"),
    [
        ("levels-without-flag.tiff", [[1, 2, 4]], (171, 135, 164)),
        ("libvips-jpeg2000.tiff", [[1, 2, 4]], Box(0, 0, 384, 384)),
        ("planar-jpeg.ome.tiff", [[1]], Box(0, 0, 768, 512)),
        ("8-bit-in-16-with-bright-pixel.tiff", [[1]], (166, 114, 151)),
        ("12-bit-in-16-with-bright-pixel.tiff", [[1]], (166, 114, 151)),
        ("channel-axis-without-type.ome.zarr", [[1]], (162, 113, 151)),
        ("two-scenes.ome.tiff", [[1], [1]], None),
        ("padded-levels-dicom", [[1, 4, 16]], None),
        ("mixed-folder", [[1], [1, 2], [1, 2]], None),
        ("icc-profile.tiff", [[1]], (148, 102, 142)),
    ],
)
def test_untidy_real_files(name, downsamples, mean):
    slides = [item.open() for item in load_data(INPUTS / name)]
    assert [slide.info()["downsamples"] for slide in slides] == downsamples
    if isinstance(mean, Box):
        mean = open_slide(INPUTS / "skin.tiff").read(*mean).mean(axis=(0, 1))
    for slide in slides:
        expected = whole(slide).mean(axis=(0, 1)) if mean is None else mean
        for level in range(len(slide.levels)):
            assert whole(slide, level).mean(axis=(0, 1)) == pytest.approx(expected, abs=2)
        assert not slide.damaged and not slide.is_fluorescence
        assert bool(slide.icc_profile) == name.startswith("icc")
