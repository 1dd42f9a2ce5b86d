import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import PINK, PURPLE, filled, write_tiff

import stainshift
from stainshift import StainShiftError
from stainshift.core.progress import finish
from stainshift.data.strokes import PaintedSlide, Painting
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.training import painting as painting_module
from stainshift.training.painting import Painter

GRID = PatchGrid(50, 40, 1.0, 10, 10, True)


@pytest.fixture(scope="module")
def encoder():
    return stainshift.load_encoder("demo").with_field(32, 1.0)


def halves(path, grain=20):
    """Four rows of patches: three purple columns, then five pink."""
    rgb = filled(128, 256, PINK, grain)
    rgb[:, :96] = filled(128, 96, PURPLE, grain)
    return stainshift.open_slide(write_tiff(path, rgb))


def stroke(painter, live, label, cells):
    labels = painter.painting.labels(live.painted, live.grid)
    labels[cells] = label
    painter.painting.paint(live.painted, live.grid, labels)
    return finish(painter.update(live))


@given(st.lists(arrays(np.uint8, GRID.shape, elements=st.integers(0, 2)), min_size=1, max_size=3))
def test_the_record_and_the_outlines_both_give_what_was_painted(tmp_path_factory, versions):
    folder = tmp_path_factory.mktemp("painting")
    slide = PaintedSlide(path=folder / "s.tiff", fingerprint="", mpp=1, bounds=Box(0, 0, 50, 40))
    painting = Painting.new(folder, "demo")
    for labels in [np.ones(GRID.shape, np.uint8), *versions]:
        painting.paint(slide, GRID, labels)
    assert (Painting.open(folder).labels(slide, GRID) == labels).all()
    if labels.any():
        cells, found = np.argwhere(labels >= 0), np.zeros(labels.size)
        for each in json.loads((folder / "1.geojson").read_text())["features"]:
            label = painting.record.classes.index(each["properties"]["classification"]) + 1
            found += label * GRID.covered(cells, shapely.geometry.shape(each["geometry"]))
        assert (found == labels.ravel()).all()


def test_the_map_follows_strokes_on_several_slides_and_becomes_a_model(tmp_path, encoder, command):
    painter = Painter(Painting.new(tmp_path / "p", "demo"), encoder)
    first = finish(painter.open(halves(tmp_path / "a.tiff")).fill())
    assert stroke(painter, first, 1, np.s_[0, :2]).fitted is None
    outcome = stroke(painter, first, 2, np.s_[0, 5:])
    assert (outcome.calls == [0] * 3 + [1] * 5).all() and not outcome.held_out
    assert outcome.suggestions and Box(0, 0, 32, 32) not in outcome.suggestions

    painter = Painter(Painting.open(tmp_path / "p"), encoder)
    second = finish(painter.open(halves(tmp_path / "b.tiff", 22)).fill())
    assert (finish(painter.update(second)).calls == outcome.calls).all()
    stroke(painter, second, 1, np.s_[3, :2])
    outcome = stroke(painter, second, 2, np.s_[3, 5:])
    assert {x.unit: x.balanced_accuracy for x in outcome.held_out} == {"strokes": 1, "slides": 1}
    wrong = stroke(painter, second, 1, np.s_[1:3, 3:])
    assert wrong.held_out[0].balanced_accuracy < 0.9
    painter.painting.undo(second.painted)

    model = stainshift.load_classifier(painter.save(second, tmp_path / "model"))
    found = stainshift.heatmap(tmp_path / "b.tiff", model)
    assert (found.probabilities.argmax(-1) == outcome.calls).all()
    assert len(model.config.context.labelled.images) == 2
    options = "--encoder", "demo", "--patch-size", 32, "--patch-mpp", 1, "--out", tmp_path / "again"
    assert "2 held-out slides" in command("train", tmp_path / "p", *options)[1]
    again = stainshift.load_classifier(tmp_path / "again").config.context
    assert again.training["tiles"] == model.config.context.training["tiles"]


def test_a_moved_slide_keeps_its_strokes_and_a_changed_one_loses_them(tmp_path, encoder):
    painter = Painter(Painting.new(tmp_path / "p", "demo"), encoder)
    stroke(painter, finish(painter.open(halves(tmp_path / "a.tiff")).fill()), 1, np.s_[0, :2])
    moved = painter.open(stainshift.open_slide((tmp_path / "a.tiff").rename(tmp_path / "b.tiff")))
    assert painter.painting.labels(moved.painted, moved.grid).sum() == 2
    changed = finish(painter.open(halves(tmp_path / "a.tiff", 25)).fill())
    assert not painter.painting.labels(changed.painted, changed.grid).any()
    assert "has changed" in finish(painter.update(changed)).remarks[0]


def test_a_small_correction_is_not_drowned_by_a_large_outline(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr(painting_module, "MAX_PATCHES", 4)
    painter = Painter(Painting.new(tmp_path / "p", "demo"), encoder)
    live = finish(painter.open(halves(tmp_path / "a.tiff")).fill())
    stroke(painter, live, 1, np.s_[:, :2]), stroke(painter, live, 2, np.s_[:, 4:])
    used = stroke(painter, live, 2, np.s_[2, 3]).fitted.sample
    corrected = live.values[(live.cells == (2, 3)).all(axis=1)]
    assert len(used) == 4 and (used == corrected).all(axis=1).any()


@pytest.mark.parametrize("name", ["", " Other ", "skip*", "exclusion"])
def test_a_class_needs_a_name_that_training_can_read_back(name, tmp_path):
    with pytest.raises(StainShiftError, match="name"):
        Painting.new(tmp_path / "p", "demo").name_class(0, name)


@pytest.mark.parametrize(
    "fields", [{"version": 2}, {"strokes": [{"slide": 0, "label": 1, "boxes": [[0, 0, 1, 1]]}]}]
)
def test_a_bad_record_is_refused_by_name(fields, tmp_path):
    (tmp_path / "strokes.json").write_text(json.dumps({"encoder": "demo"} | fields))
    with pytest.raises(StainShiftError, match=r"strokes\.json is not valid"):
        Painting.open(tmp_path)
