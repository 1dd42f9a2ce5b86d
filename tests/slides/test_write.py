import numpy as np
import openslide
import pytest
import yaozarrs
from support import noise, write_tiff

from stainshift import open_slide
from stainshift.core.progress import finish
from stainshift.slides.pixels import Pixels
from stainshift.slides.write import write_pyramid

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
