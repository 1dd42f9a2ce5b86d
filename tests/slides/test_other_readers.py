"""What we write, as the libraries under QuPath read it."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
import yaozarrs
from PIL import Image, JpegImagePlugin
from support import filled

from stainshift.core.progress import finish
from stainshift.slides.pixels import Pixels
from stainshift.slides.resampling import ArrayLevel
from stainshift.slides.restain_record import RestainRecord
from stainshift.slides.write import write_pyramid
from stainshift.slides.write_picture import write_picture

MPP, RECORD = 0.25, RestainRecord("original")
RGB = filled(600, 700, (240, 238, 242), grain=2)
RGB[128:384, 192:640] = filled(256, 448, (160, 70, 140), grain=2)
TIFFS = {
    f"{quality}{ending}": quality for quality in (80, 95, None) for ending in (".tiff", ".ome.tiff")
}
PICTURES = ["a.png", "a.jpg"]
BIOFORMATS = os.environ.get("BIOFORMATS_JAR", "")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, level = tmp_path_factory.mktemp("written"), ArrayLevel(RGB)
    for name, quality in (TIFFS | {"a.ome.zarr": None}).items():
        finish(write_pyramid(level, folder / name, MPP, quality=quality, record=RECORD))
    for name in PICTURES:
        write_picture(level, folder / name, MPP, 95, RECORD)
    return folder


def require_same(name, levels):
    expected = Pixels(RGB)
    for rgb in levels:
        assert rgb.shape == expected.rgb.shape, name
        error = np.abs(rgb.astype(int) - expected.rgb).mean()
        assert error == 0 if name.startswith("None") or name.endswith("png") else error < 2, name
        expected = expected.reduced(2)


@pytest.mark.parametrize("name", TIFFS)
def test_openslide_reads_the_colours_levels_and_resolution(folder, name):
    with openslide.OpenSlide(folder / name) as slide:
        sizes = enumerate(slide.level_dimensions)
        levels = [np.asarray(slide.read_region((0, 0), *each))[..., :3] for each in sizes]
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(MPP)
    assert len(levels) == (1 if ".ome" in name else 3)
    require_same(name, levels)


@pytest.mark.skipif(
    not (Path(BIOFORMATS).is_file() and shutil.which("javac")),
    reason="needs a JDK, and BIOFORMATS_JAR set to the path of bioformats_package.jar",
)
def test_bio_formats_reads_the_colours_levels_and_resolution(folder):
    program, names = Path(__file__).with_name("ReadWithBioFormats.java"), [*TIFFS, *PICTURES]
    command = ["java", "-cp", Path(BIOFORMATS).absolute(), program, *names]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    levels = defaultdict(list)
    for name, level, width, height, mpp in (line.split("\t") for line in printed.splitlines()):
        planes = np.fromfile(folder / f"{name}.{level}.raw", np.uint8)
        levels[name].append(planes.reshape(-1, int(height), int(width)).transpose(1, 2, 0))
        assert name in PICTURES or float(mpp) == pytest.approx(MPP)
    for name in names:
        assert len(levels[name]) == (3 if ".ome" in name else 1)
        require_same(name, levels[name])


@pytest.mark.parametrize("name", [name for name, quality in TIFFS.items() if quality])
def test_jpeg_tiles_are_rgb_or_subsampled_as_bio_formats_needs(folder, name, tmp_path):
    with tifffile.TiffFile(folder / name) as tiff:
        pages = [level.keyframe for level in tiff.series[0].levels]
        assert len(pages) == 3 and len(pages[0].subifds or ()) == (2 if ".ome" in name else 0)
    for page in pages:
        tile = (folder / name).read_bytes()[page.dataoffsets[0] :][: page.databytecounts[0]]
        (tmp_path / "tile.jpg").write_bytes(tile)
        with Image.open(tmp_path / "tile.jpg") as stream:
            if TIFFS[name] == 95:
                assert (page.photometric.name, stream.info["adobe_transform"]) == ("RGB", 0)
                assert "jfif" not in stream.info
            else:
                assert (page.photometric.name, page.subsampling) == ("YCBCR", (2, 2))
                assert JpegImagePlugin.get_sampling(stream) == 2


def test_the_zarr_is_version_0_4(folder):
    store = folder / "a.ome.zarr"
    yaozarrs.validate_zarr_store(store)
    [multiscale] = json.loads((store / ".zattrs").read_text())["multiscales"]
    array = json.loads((store / "0/.zarray").read_text())
    assert multiscale["version"] == "0.4" and not (store / "zarr.json").exists()
    assert multiscale["datasets"][1]["coordinateTransformations"][0]["scale"] == [1, 0.5, 0.5]
    assert (array["zarr_format"], array["dimension_separator"]) == (2, "/")
    assert array["compressor"]["id"] == "blosc"  # Java's zarr has no plain zstd.
