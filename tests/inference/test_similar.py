import numpy as np
import pytest
from support import PINK, PURPLE, filled, write_tiff

import stainshift
from stainshift import StainShiftError
from stainshift.inference import neighbours
from stainshift.inference.neighbours import PatchIndex
from stainshift.slides.geometry import Box


@pytest.fixture(scope="module")
def encoder():
    return stainshift.load_encoder("demo").with_field(32, 1.0)


def test_the_index_finds_what_a_full_search_does(tmp_path, labs, encoder, monkeypatch):
    monkeypatch.setattr(neighbours, "CANDIDATES", 1)  # Leaves ten for each that is asked for.
    features = stainshift.features(write_tiff(tmp_path / "s.tiff", labs["lab-a"]), encoder)
    values, corners = np.asarray(features), features.coords
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    assert len(values) > 200
    for damage in (None, b"PK\x03\x04 cut short", None):  # Built, built again, and then read.
        if damage:
            next(features.store.path.glob("index*")).write_bytes(damage)
        index = PatchIndex([], []).including(features)
        for row in (0, 77, 150):
            found = index.like(features, *corners[row] + 5, 3)
            exact = np.argsort(-values @ values[row])[1:4]
            assert [list(each.box[:2]) for each in found] == corners[exact].tolist()
            assert found[0].similarity == pytest.approx(values[exact[0]] @ values[row], abs=1e-5)


def test_a_cohort_is_searched_where_it_is_encoded(tmp_path, encoder, command):
    (cohort := tmp_path / "cohort").mkdir()
    for name, x in (("a", 0), ("b", 64), ("c", 96)):
        rgb = filled(64, 160, PINK, 20)
        rgb[32:, x : x + 32] = filled(32, 32, PURPLE, 20)
        write_tiff(cohort / f"{name}.tiff", rgb)
    stainshift.features(cohort / "b.tiff", encoder)
    with pytest.warns(UserWarning, match=r"1 slides were not searched, such as .*c\.tiff"):
        found = stainshift.find_similar(
            cohort / "a.tiff", (9, 40), encoder, among=cohort, count=30, out=tmp_path / "f.png"
        )
    assert (found[0].path.name, found[0].box) == ("b.tiff", Box(64, 32, 32, 32))
    assert len(found) == 19 and (tmp_path / "f.png").exists()
    with pytest.raises(StainShiftError, match="no usable tissue at x = 900"):
        stainshift.find_similar(cohort / "a.tiff", (900, 40), encoder)
    options = "--at", 9, 9, "--encoder", "demo", "--patch-size", 32, "--count", 2
    status, printed = command("similar", cohort / "a.tiff", *options)
    assert status == 0 and printed.splitlines()[0] == "path,x,y,width,height,similarity"
    assert len(printed.splitlines()) == 3
