"""The workspace and its files, without a window."""

import json
import shutil

import numpy as np
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import darkness_model

import stainshift
from stainshift import StainShiftError
from stainshift.data.annotations.outlines import Outline
from stainshift.gui.workspace.autosave import Autosave, recent_workspaces
from stainshift.gui.workspace.listing import find_slides
from stainshift.gui.workspace.state import Camera, Workspace, result_of

RING = Outline("tumour", shapely.box(0, 0, 90, 90) - shapely.box(20, 20, 40, 40))
SPOT = Outline(None, shapely.box(100, 100, 120, 130))


def started():
    return (workspace := Workspace()), Autosave(workspace)


@pytest.fixture
def worked(spotted):
    workspace, autosave = started()
    (entry,) = workspace.add([spotted], 1.0)
    entry.camera, workspace.current = Camera(10, 20, 0.5), entry
    workspace.keep_map(
        entry, stainshift.heatmap(stainshift.open_slide(spotted, 1), darkness_model())
    )
    workspace.set_outlines(entry, [RING, SPOT])
    autosave.flush()
    return workspace, autosave, entry


def assert_same(autosave, found, entry):
    assert [(o.name, o.area.area) for o in found.outlines] == [("tumour", 7700), (None, 600)]
    assert (found.mpp, found.status, found.result) == (1, "done", entry.result) and entry.result
    ((name, heatmap),) = autosave.read_maps(found).items()
    assert np.array_equal(heatmap.probabilities, entry.maps[name].probabilities, equal_nan=True)
    assert not autosave.problems


def test_without_any_saving_or_closing_a_slide_has_its_work_in_the_next_window(worked):
    workspace, autosave = started()
    assert_same(autosave, workspace.add([worked[2].path])[0], worked[2])
    _, (listed,), current = autosave.read(recent_workspaces()[0])
    assert current is listed and listed.camera == (10, 20, 0.5)


def test_a_saved_workspace_moves_with_its_slides(worked, tmp_path, tmp_path_factory, home):
    _, autosave, entry = worked
    maps = entry.maps
    autosave.release_maps(entry)
    assert not entry.maps
    autosave.save_as(tmp_path / "case.stainshift")
    autosave.flush()
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("moved") / "there")
    shutil.rmtree(home)
    entry.maps, (_, autosave) = maps, started()
    _, (found,), _ = autosave.read(moved / "case.stainshift")
    assert found.path == moved / entry.path.name
    assert_same(autosave, found, entry)


def test_a_replaced_slide_keeps_its_outlines_but_not_its_result(worked):
    with worked[2].path.open("ab") as file:
        file.write(b"\0")
    (found,) = started()[0].add([worked[2].path])
    assert len(found.outlines) == 2 and not found.map_files and found.result is None


def test_a_new_map_of_a_model_replaces_the_old_one_on_disk(worked):
    workspace, autosave, entry = worked
    workspace.keep_map(entry, *entry.maps.values())
    autosave.flush()
    assert list(autosave.folder.glob("*/*.zarr")) == list(entry.map_files.values())


def test_two_windows_never_overwrite_each_others_outlines(worked):
    workspace, autosave, entry = worked
    other, other_autosave = started()
    other.set_outlines(other.add([entry.path])[0], [RING])
    other_autosave.flush()
    workspace.set_outlines(entry, [SPOT])
    autosave.flush()
    (kept,) = autosave.folder.glob("*/outlines-2.geojson")
    assert "tumour" in kept.read_text() and str(kept) in autosave.problems[0]
    assert not other_autosave.problems


def test_a_failure_to_save_is_reported_and_the_map_stays_in_memory(worked, tmp_path):
    workspace, autosave, entry = worked
    autosave.folder = entry.path / "below-a-file"
    workspace.keep_map(entry, *entry.maps.values())
    autosave.flush()
    autosave.release_maps(entry)
    assert entry.maps and "not being saved" in autosave.problems[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "needs a newer StainShift"),
        ({"folder": "../elsewhere"}, "folder"),
        ({"folder": "gone"}, "Copy that folder too"),
        ({"slides": [{"path": "a.svs", "key": ".."}]}, "key"),
        ({"slides": [{"path": "a.svs", "key": "a", "camera": [0, 0, 0]}]}, "camera"),
    ],
)
def test_a_bad_workspace_is_refused_by_name(tmp_path, change, cause):
    autosave, file = started()[1], tmp_path / "a.stainshift"
    autosave.save_as(file)
    autosave.flush()
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(StainShiftError, match=f"a.stainshift.*{cause}"):
        autosave.read(file)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.from_regex(r"\w[\w \"'<é/\\]{0,8}\w", fullmatch=True),
    st.lists(st.tuples(st.floats(-50, 1e6), st.floats(-50, 1e6)), min_size=3, max_size=9),
)
def test_an_outline_comes_back_as_it_was_drawn(tmp_path, name, points):
    area = shapely.MultiPoint(points).convex_hull.buffer(1)
    workspace, autosave = started()
    workspace.set_outlines(workspace.add([tmp_path / "a.svs"])[0], [Outline(name, area)])
    autosave.flush()
    (found,) = started()[0].add([tmp_path / "a.svs"])[0].outlines
    assert found.name == name and found.area.equals(area)


def test_a_folder_is_listed_without_opening_its_slides(tmp_path):
    for name in ("a.svs", "b.tiff", "notes.txt"):
        (tmp_path / name).write_text("not a slide")
    assert [each.name for each in find_slides(Workspace(), [tmp_path], None)] == ["a", "b"]


def test_a_result_is_the_malignant_classs_share_even_when_it_is_none():
    assert result_of({"mm2_normal": "3", "mm2_tumour": "1"}) == ("tumour", 0.25)
    assert result_of({"mm2_normal": 3.0, "mm2_tumour": 0.0}) == ("tumour", 0)
    assert result_of({"mm2_fat": "1", "mm2_muscle": "3", "vote": ""}) == ("muscle", 0.75)
    assert result_of({"mm2_fat": "", "status": "failed"}) is None


def test_naming_a_workspace_hides_no_outlines_and_replaces_no_other_work(worked, tmp_path):
    def outlines_when_opened_alone():
        named.flush()
        return len(started()[0].add([entry.path])[0].outlines)

    entry, (workspace, named) = worked[2], started()
    named.save_as(tmp_path / "case.stainshift")
    (added,) = workspace.add([entry.path])
    assert_same(named, added, entry)
    assert all(file.is_relative_to(named.folder) for file in added.map_files.values())
    workspace.set_outlines(added, [RING, SPOT, SPOT])
    assert outlines_when_opened_alone() == 3

    other, other_autosave = started()
    other.set_outlines(other.add([entry.path])[0], [RING])
    other_autosave.flush()
    workspace.set_outlines(added, [])
    assert outlines_when_opened_alone() == 1 and not named.problems
