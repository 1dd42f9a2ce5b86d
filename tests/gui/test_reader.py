import threading

import dask.array as da
import npe2
import numpy as np
import pytest
import tifffile
import zarr
from support import PINK, ROOT, filled, write_tiff

from stainshift import StainShiftError
from stainshift.gui import reader
from stainshift.slides.formats import SUFFIXES
from stainshift.slides.levels import ReducedLevel


def test_the_manifest_validates_and_lists_every_format():
    manifest = npe2.PluginManifest.from_file(ROOT / "napari.yaml")
    manifest.validate_imports()
    patterns = manifest.contributions.readers[0].filename_patterns
    for_panel = ".geojson", ".xml", ".stainshift"
    assert set(patterns) == {f"*{suffix}" for suffix in (*SUFFIXES, ".zarr", *for_panel)}


def test_a_slide_is_a_lazy_pyramid_in_microns(viewer):
    (layer,) = viewer.open_sample("napari-stainshift", "lab-b")
    assert layer.multiscale and isinstance(layer.data[0], da.Array)
    assert (tuple(layer.scale), str(layer.units[0])) == ((1, 1), "micrometer")
    assert viewer.canvas.overlays.scale_bar.visible


def test_other_folders_are_left_to_other_plugins(tmp_path):
    zarr.create_group(tmp_path / "a.zarr")
    assert reader.get_reader(str(tmp_path)) is reader.get_reader(str(tmp_path / "a.zarr")) is None


def test_urls_and_bare_arrays_are_left_to_other_plugins(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(9, 9), dtype="u1")
    assert reader.get_reader(str(tmp_path / "a.zarr")) is None
    assert reader.get_reader("https://example.invalid/a.png") is None


def test_a_broken_store_is_taken_and_then_refused_by_name(tmp_path):
    (tmp_path / "zarr.json").write_text("{")
    read = reader.get_reader(str(tmp_path))
    with pytest.raises(StainShiftError, match=f"{tmp_path.name} cannot be read as a slide"):
        read(str(tmp_path))


def test_a_flat_slides_overview_is_never_built_on_the_main_thread(
    viewer, picture, tmp_path, monkeypatch, qtbot
):
    threads, reduce = set(), ReducedLevel._reduce
    monkeypatch.setattr(reader, "_QUICK_PIXELS", 1000)
    monkeypatch.setattr(
        ReducedLevel, "_reduce", lambda *a: threads.add(threading.current_thread()) or reduce(*a)
    )
    path = write_tiff(tmp_path / "a.tiff", filled(3000, 3000, PINK))
    (layer,) = viewer.open(path, plugin="napari-stainshift")
    qtbot.waitUntil(lambda: bool((layer.data[-1] == PINK).all()))
    shown = picture()
    assert shown[tuple(np.array(shown.shape[:2]) // 2)] == pytest.approx(PINK, abs=2)
    assert threads and threading.main_thread() not in threads


def test_every_scene_of_a_file_becomes_a_layer(viewer, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tiff") as tiff:
        tiff.write(filled(90, 200, PINK))
        tiff.write(filled(150, 70, PINK))
    layers = viewer.open(tmp_path / "a.ome.tiff", plugin="napari-stainshift")
    assert [layer.name for layer in layers] == ["a-scene-1", "a-scene-2"]
