"""The panel around the tabs: its one dock, the slide list, the view and the outlines."""

import shutil

import numpy as np
import pytest
import shapely
import tifffile
from napari._app_model import get_app_model
from PIL import ImageCms
from qtpy.QtCore import QPoint, Qt
from support import PINK, PURPLE, darkness_model, filled, write_tiff

import stainshift
from stainshift.core.bundled import bundled_classifiers
from stainshift.core.user_folders import results_folder
from stainshift.data.annotations.outlines import Outline
from stainshift.gui.handover import PLUGIN
from stainshift.gui.panel.panel import STEPS
from stainshift.heatmaps.store import write_store
from stainshift.jobs.summary import read_summary

LEFT = Qt.MouseButton.LeftButton
ASAP = """<ASAP_Annotations><Annotations><Annotation Type="Polygon" PartOfGroup="stroma">
<Coordinates><Coordinate X="0" Y="0"/><Coordinate X="80" Y="0"/><Coordinate X="0" Y="50"/>
</Coordinates></Annotation></Annotations></ASAP_Annotations>"""


@pytest.fixture
def settle(panel, finish, qtbot):
    def wait():
        for tasks in (panel.opening.tasks, panel.current.tasks, panel.outlines.tasks):
            finish(tasks)
        qtbot.wait(10)

    return wait


@pytest.fixture
def folder(panel, settle, tmp_path):
    """Open at the pink slide. A broken file lies between it and the purple one."""
    write_tiff(tmp_path / "s1.tiff", filled(1500, 2100, PINK), mpp=0.5, levels=2)
    (tmp_path / "s2.tiff").write_text("broken")
    write_tiff(tmp_path / "s10.tiff", filled(600, 400, PURPLE), mpp=2)
    panel.opening.open([tmp_path])
    settle()
    return tmp_path


def colour_at(shown, across=0.5):
    return tuple(shown[len(shown) // 2, int(across * shown.shape[1])])


def test_every_menu_entry_opens_the_one_panel_at_its_tab(viewer, panel, qtbot):
    from napari._qt._qplugins._qnpe2 import _register_qt_actions
    from npe2 import plugin_manager

    if f"{PLUGIN}.paint" not in (commands := get_app_model().commands):
        _register_qt_actions(plugin_manager.get_manifest(PLUGIN))
    for name in [*STEPS, "Cohort"]:
        panel.show_tab("Paint" if name == "Heatmap" else "Heatmap")
        commands.execute_command(f"{PLUGIN}.{name.split()[0].lower()}").result()
        qtbot.waitUntil(panel.steps[name].isVisible)
        assert dict(viewer.window.dock_widgets) == {"StainShift": panel}
    panel.parentWidget().destroyOnClose()
    qtbot.waitUntil(viewer.window._qt_viewer.dockLayerList.isVisible)
    assert viewer.window.add_plugin_dock_widget(PLUGIN, "Train")[1] is panel


def test_keys_walk_the_list_and_each_slide_keeps_its_camera_and_outlines(
    viewer, panel, folder, settle, picture, qtbot
):
    current = panel.current
    viewer.window._qt_window.activateWindow()
    qtbot.waitUntil(panel.isActiveWindow)

    def press(key):
        qtbot.keyClick(viewer.window._qt_viewer.canvas.native, key)
        settle()

    assert [entry.name for entry in panel.slides.model.entries] == ["s1", "s2", "s10"]
    qtbot.waitUntil(lambda: len(panel.slides.model.icons) == 3, timeout=60_000)
    panel.magnification.buttons[40].click()
    qtbot.mouseClick(panel.navigator, LEFT, pos=panel.navigator.rect().center() + QPoint(40, 0))
    camera = current.camera
    assert camera.zoom == pytest.approx(2) and camera.x == pytest.approx(1550, abs=15)
    shapes = viewer.add_shapes([[[0, 0], [50, 100]]], shape_type="rectangle", scale=(0.5, 0.5))

    press(Qt.Key.Key_PageDown)
    assert current.slide is None and "s2.tiff" in current.tasks.note.text()
    assert panel.slides.model.entries[1].status == "failed"
    press(Qt.Key.Key_PageDown)
    assert colour_at(picture()) == PURPLE and panel.header.name.text() == "s10"
    assert not current.entry.outlines and not shapes.data and current.view.height > 600

    layers = list(viewer.layers)
    current.open(folder / "s1.tiff")
    settle()
    assert current.camera == pytest.approx(camera) and current.drawn_area().area == 5000
    assert colour_at(picture()) == PINK and list(viewer.layers) == layers
    assert (current.layer.name, panel.magnification.label.text()) == ("s1", "40×")


def test_outlines_are_drawn_erased_imported_and_exported(
    viewer, panel, folder, settle, picture, drag
):
    tools, entry = panel.outlines, panel.current.entry
    panel.magnification.zoom_to(5)
    plain, camera = picture(), panel.current.camera
    tools.classes.setEditText("tumour*")  # QuPath would ignore that class.
    tools.tools["draw"].click()
    drag((0, 0), (100, 0), (100, 50), (0, 50))
    (drawn,) = entry.outlines
    assert drawn.name == "tumour" and panel.current.camera == camera
    assert drawn.area.bounds == pytest.approx((1050, 750, 1450, 950), abs=8)
    y, x = np.nonzero((picture() != plain).any(axis=2))
    middle = np.array(plain.shape[:2]) / 2
    assert (y.min(), x.min()) == pytest.approx(middle, abs=5)
    assert (y.max(), x.max()) == pytest.approx(middle + np.array([50, 100]), abs=5)

    tools.tools["edit"].click()
    drag((50, 25), (50, 20))
    assert entry.outlines == [drawn]
    drag((100, 25), (110, 25), (120, 25))
    assert entry.outlines[0].area.bounds == pytest.approx((1050, 750, 1530, 950), abs=8)
    assert entry.outlines[0].area.area < 1.15 * drawn.area.area  # The corners stay.
    tools.undo_button.click()

    tools.tools["erase"].click()
    drag((50, 25))
    assert not entry.outlines
    tools.undo_button.click()
    (folder / "asap.xml").write_text(ASAP)
    for _ in range(2):
        viewer.open(folder / "asap.xml", plugin=PLUGIN)
        settle()
    assert len(entry.outlines) == 2
    tools.export_file(folder / "out.geojson")
    settle()
    areas = stainshift.read_annotations(folder / "out.geojson", panel.current.slide)
    assert {n: a.area for n, a in areas.items()} == {"stroma": 2000, "tumour": drawn.area.area}


def test_two_slides_stand_side_by_side_until_the_canvas_is_wanted(
    viewer, panel, folder, finish, picture, drag
):
    before = len(viewer.layers)
    panel.beside.show(panel.slides.model.entries[2])
    finish(panel.beside.tasks)
    shown = picture()
    assert (colour_at(shown, 0.25), colour_at(shown, 0.75)) == (PINK, PURPLE)
    camera, left = panel.current.camera, panel.beside.layers[0].translate[1]
    drag((100, 0), (130, 0), (160, 0), modifiers=Qt.KeyboardModifier.ShiftModifier)
    moved = (panel.beside.layers[0].translate[1] - left) * viewer.scene.camera.zoom
    assert moved == pytest.approx(60, abs=2) and panel.current.camera == pytest.approx(camera)
    assert panel.current.entry.name == "s1"
    panel.show_tab("Train")
    assert len(viewer.layers) == before and colour_at(picture(), 0.7) == PINK


def test_a_saved_workspace_reopens_with_its_view_outlines_and_map(
    viewer, panel, folder, spotted, settle
):
    current = panel.current
    current.open(spotted)
    settle()
    heatmap = stainshift.heatmap(current.slide.at_mpp(1), darkness_model())
    write_store(heatmap, folder / "saved.zarr")
    current.open(folder / "s1.tiff")
    settle()
    viewer.open(folder / "saved.zarr", plugin=PLUGIN)
    settle()
    assert current.entry.path == spotted and len(current.entry.maps) == 1
    current.outlines.replace([Outline("fat", shapely.box(0, 0, 9, 9))])
    current.set_resolution(1)
    panel.magnification.zoom_to(20)
    panel.opening.save_as(folder / "case.stainshift")
    settle()
    old = current.entry
    panel.opening.open([folder / "case.stainshift"])
    settle()
    assert current.entry is not old and len(panel.slides.model.entries) == 4
    assert (current.slide.mpp, panel.magnification.power) == pytest.approx((1, 20))
    assert current.drawn_area().area == 81 and current.entry.maps.keys() == old.map_files.keys()


def test_a_cohorts_results_reach_the_slide_on_screen_and_lapse_with_its_resolution(
    panel, spotted, settle, qtbot, tmp_path_factory
):
    current, out = panel.current, tmp_path_factory.mktemp("results")
    stainshift.heatmap_cohort(spotted, darkness_model(), out)
    current.open(spotted)
    settle()
    entry, recorded = current.entry, current.slide.mpp
    current.workspace.add_results(out, read_summary(out))
    qtbot.waitUntil(lambda: bool(entry.maps))
    panel.settings.resolution.setValue(2 * recorded)
    assert (entry.status, entry.result) == ("score again", None)
    panel.settings.reset_button.click()
    assert (entry.status, current.slide.mpp) == ("done", recorded)

    panel.slides.remove([entry])
    assert current.slide is None and not panel.slides.model.entries
    current.workspace.restore = lambda _: None  # Only the folder knows of the result.
    panel.opening.open([out])
    settle()
    assert current.entry.result and current.entry.maps


def test_a_dropped_files_scenes_join_the_list_and_leave_one_slide_layer(
    viewer, panel, folder, settle
):
    with tifffile.TiffWriter(folder / "a.ome.tiff") as tiff:
        tiff.write(filled(90, 200, PINK))
        tiff.write(filled(150, 70, PINK))
    before = len(viewer.layers)
    viewer.open(folder / "a.ome.tiff", plugin=PLUGIN)
    settle()
    assert [each.name for each in panel.slides.model.entries[:2]] == ["a-scene-1", "a-scene-2"]
    assert len(viewer.layers) == before and viewer.layers[0].name == "a-scene-2"
    assert "resolution" in panel.settings.note.text()
    assert not panel.magnification.buttons[20].isEnabled()


def test_a_switch_shows_the_profiles_colours_and_leaves_the_slide_as_stored(
    viewer, panel, picture, tmp_path, settle, monkeypatch
):
    from stainshift.gui import launch

    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    path = write_tiff(tmp_path / "a.tiff", filled(1500, 1500, PINK), iccprofile=swapped)
    monkeypatch.setattr(launch, "_new_window", lambda: viewer)
    monkeypatch.setattr(launch.napari, "run", lambda: None)
    assert not panel.settings.profile.isVisible()
    with pytest.raises(stainshift.StainShiftError, match="gone"):
        launch.view_slides([tmp_path / "gone.svs"], None)
    launch.view_slides([path], 0.5)
    settle()
    assert panel.settings.profile.isVisible() and tuple(panel.current.layer.scale) == (0.5, 0.5)
    for colour in (PINK[::-1], PINK):
        panel.settings.profile.click()
        assert colour_at(picture()) == pytest.approx(colour, abs=2)
        assert (panel.current.slide.thumbnail() == PINK).all()


def test_the_chosen_model_goes_to_the_other_tabs_and_saved_ones_are_offered(panel, folder):
    models, saved = panel.steps["Heatmap"].models, results_folder() / "mine"
    shutil.copytree(bundled_classifiers()["demo"], saved)
    (results_folder() / "other").mkdir()
    (results_folder() / "other" / "config.json").write_text("{}")
    models.select("lymph-node")
    assert panel.show_tab("Adapt").models.chosen == "lymph-node"
    assert panel.show_tab("Compare stains").predictions.models.chosen == "lymph-node"
    panel.show_tab("Cohort").models.select("demo")
    models.list_saved()
    (action,) = models.saved.actions()
    action.trigger()
    assert panel.show_tab("Adapt").models.chosen == models.chosen == saved
    assert panel.show_tab("Cohort").models.chosen == "demo"


def test_the_current_slide_stays_in_sight_when_the_list_shrinks(panel, folder, settle):
    panel.current.workspace.add(folder / f"t{number}.tiff" for number in range(20))
    panel.current.open(write_tiff(folder / "z.tiff", filled(90, 90, PINK), mpp=None))
    settle()
    view = panel.slides.view
    assert view.viewport().rect().contains(view.visualRect(view.currentIndex()).center())
