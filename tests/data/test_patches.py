import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
import zarr
from support import PINK, filled, write_tiff

from stainshift import LabelRules, StainShiftError
from stainshift.data.annotations import geojson
from stainshift.data.cache import CHUNK, Extraction, prune
from stainshift.data.items import Item
from stainshift.data.patch_sets import cut_patches
from stainshift.data.sampling import PatchShape, find_patches

SHAPE = PatchShape(32, 32, (32, 32))


def cut(items, rules=None, shape=SHAPE):
    work = cut_patches(items, shape, rules or LabelRules(), 1000)
    with pytest.raises(StopIteration) as end:
        while True:
            next(work)
    return end.value.value


def outlined(path, **areas):
    item = Item(path, annotations=path.with_suffix(".geojson"))
    geojson.write(item.annotations, areas, item.open().bounds, overwrite=True)
    return item


def labels(item, **rules):
    found = find_patches(item, SHAPE, LabelRules(**rules))
    return dict(zip(map(tuple, found.cells[:, ::-1].tolist()), found.labels, strict=True))


def test_a_patch_is_positive_above_the_share_and_never_in_a_hole(spotted):
    ring = shapely.box(0, 0, 96, 96) - shapely.box(32, 32, 64, 64)
    specks = shapely.box(128, 0, 131, 3) | shapely.box(160, 0, 164, 4)  # 0.9 % and 1.6 %
    item, around = outlined(spotted, Tumour=ring | specks), set(np.ndindex(3, 3)) - {(1, 1)}
    for share, expected in ((None, around | {(5, 0)}), (0.02, around)):
        found = labels(item, positive="tumour", share=share)
        assert {cell for cell, label in found.items() if label == "tumour"} == expected
        assert Counter(found.values())["not tumour"] == 80 - len(expected)
    assert labels(item) == dict.fromkeys(around, "Tumour")


def test_grouped_outlines_cover_a_patch_together(spotted):
    item = outlined(spotted, G3=shapely.box(0, 0, 10, 32), G4=shapely.box(10, 0, 20, 32))
    assert labels(item) == {}
    assert labels(item, groups={"cancer": ["g3", "g4"]}) == {(0, 0): "cancer"}
    with pytest.raises(StainShiftError, match="in two groups"):
        LabelRules(groups={"a": ["6"], "b": ["6"]})


def test_slide_labels_are_grouped_and_reach_every_patch(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", filled(64, 1056, PINK, grain=6))
    items = [Item(path, label) for label in ("6", "7", "9")]
    patches = cut(items, LabelRules(groups={"low": ["6", "7"], "high": ["8", "9"]}))
    assert Counter(patches.labels.tolist()) == {"low": 132, "high": 66}
    assert patches.has_slide_labels


def test_a_split_keeps_each_patient_on_one_side(spotted):
    patches = cut([Item(spotted, "ab"[n % 2], patient=str(n // 3)) for n in range(30)])
    held_out = set()
    for seed in range(4):
        fitted, held = (set(part.patients.tolist()) for part in patches.split(0.2, seed))
        assert (len(fitted), len(held), len(fitted | held)) == (8, 2, 10)
        held_out.add(frozenset(held))
    assert len(held_out) > 1
    with pytest.raises(StainShiftError, match="too few patients"):
        cut([Item(spotted, label, patient="one") for label in "ab"]).split(0.2, 0)


def test_patches_are_cut_once_and_again_after_any_change(spotted, monkeypatch):
    cuts, original = [], Extraction._cut
    monkeypatch.setattr(Extraction, "_cut", lambda *given: cuts.append(1) or original(*given))
    item = outlined(spotted, a=shapely.box(288, 224, 320, 256))
    first = cut([item])
    assert cut([item]).digest == first.digest and len(cuts) == 1
    assert np.array_equal(first.all(), [item.open().read(288, 224, 32, 32)])
    assert np.array_equal(zarr.open_array(first.stores[0], mode="r")[:], first.all())

    (first.stores[0] / CHUNK).write_bytes(b"cut short")
    assert np.array_equal(cut([item]).all()[0], item.open().read(288, 224, 32, 32))
    assert len(cut([outlined(spotted, a=shapely.box(0, 0, 64, 64))])) == 4
    assert len(cut([replace(item, mpp=0.5)])) == 1
    assert cut([item], shape=replace(SHAPE, size=(16, 16))).all().shape == (4, 16, 16, 3)
    assert set(cut([item], LabelRules(groups={"b": ["a"]})).labels) == {"b"}
    write_tiff(spotted, repainted := filled(270, 330, (200, 120, 190), grain=6))
    assert np.array_equal(cut([item]).all()[0], repainted[:32, :32])


def test_pruning_bears_a_draft_that_another_run_moves_meanwhile(tmp_path, monkeypatch):
    (abandoned := tmp_path / "abandoned.zarr").mkdir()
    os.utime(abandoned, (0, 0))
    monkeypatch.setattr(type(tmp_path), "iterdir", lambda _: iter([tmp_path / "gone", abandoned]))
    prune(tmp_path)
    assert not abandoned.exists()
