"""Nothing in a folder of results is lost, replaced unasked or counted twice."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import tifffile
from PIL import Image
from released import unpack
from support import PINK, darkness_model, filled, write_tiff

import stainshift
from stainshift.core.identity import digest_of, file_state
from stainshift.data.items import Item
from stainshift.jobs.heatmaps import iter_cohort_heatmaps
from stainshift.jobs.spec import HeatmapSpec
from stainshift.jobs.summary import read_summary
from stainshift.samples.cohort import sample_slide

MAUVE = 170, 110, 180  # A whole slide of flat purple would be taken for ink.

pytestmark = [
    pytest.mark.usefixtures("scored"),
    pytest.mark.filterwarnings("ignore:.*the table is"),
]


@pytest.fixture
def held_open(monkeypatch):
    """As on Windows, no rename may touch a file of a name in this set."""
    names, replace = set(), os.replace

    def refusing(source, target):
        if Path(target).name in names:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr("stainshift.core.output._RETRY_SECONDS", 0)
    return names


def slide_at(path, colour=PINK):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_tiff(path, filled(96, 96, colour, grain=6))


def run(data, out, **options):
    return stainshift.heatmap_cohort(data, darkness_model(), out, **options)


@pytest.mark.parametrize("name", ["x.geojson", "x.csv", "x.png", "slides.csv", "x.zarr/zarr.json"])
def test_overwrite_spares_a_users_file_and_still_succeeds(tmp_path, name, scored):
    slide = slide_at(tmp_path / "x.tiff")
    (mine := tmp_path / name).parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    (row,) = run(slide, tmp_path, overwrite=True)
    assert row["status"] == "done" and (tmp_path / f"{row['stem']}.zarr/probabilities").is_dir()
    assert run(slide, tmp_path) == [row] and scored == ["x"]
    assert run(slide, tmp_path, overwrite=True, stride=0.5)[0]["stem"] == row["stem"]
    stainshift.export_heatmap(stainshift.heatmap(slide, darkness_model()), tmp_path, overwrite=True)
    assert mine.read_text() == "mine" and len(read_summary(tmp_path)) == 1


@pytest.mark.parametrize("name", ["x.geojson", "x.csv", "x.png", "slides.csv", "x.zarr/notes.txt"])
def test_overwrite_spares_a_result_that_was_edited(tmp_path, name):
    slide, out = slide_at(tmp_path / "x.tiff"), tmp_path / "out"
    run(slide, out)
    with (out / name).open("ab") as file:
        file.write(b"\n")
    edited = (out / name).read_bytes()
    assert run(slide, out, overwrite=True, stride=0.5)[0]["status"] == "done"
    assert (out / name).read_bytes() == edited and len(read_summary(out)) == 1


def test_a_file_that_is_saved_during_the_run_is_spared(tmp_path):
    slide = slide_at(tmp_path / "x.tiff")
    spec = HeatmapSpec.of(data=slide, model=darkness_model(), out=tmp_path, overwrite=True)
    work = iter_cohort_heatmaps(spec)
    next(work)
    (tmp_path / "x.geojson").write_text("mine")
    assert list(work)[-1].result[0]["status"] == "done"
    assert (tmp_path / "x.geojson").read_text() == "mine"


@pytest.mark.parametrize("overwrite", [False, True])
def test_exports_of_namesakes_stay_apart(tmp_path, overwrite):
    paths = [slide_at(tmp_path / n / "x.tiff", c) for n, c in (("a", PINK), ("b", MAUVE))]
    heatmaps = [stainshift.heatmap(path, darkness_model()) for path in paths]

    def export(heatmap, overwrite=overwrite):
        return stainshift.export_heatmap(heatmap, tmp_path / "out", overwrite=overwrite)

    with ThreadPoolExecutor() as pool:
        written = list(pool.map(export, heatmaps))
    assert written[0] != written[1] and [export(each, True) for each in heatmaps] == written
    for heatmap, files in zip(heatmaps, written, strict=True):
        assert (stainshift.load_heatmap(files[-1]).probabilities == heatmap.probabilities).all()
    with pytest.raises(stainshift.StainShiftError, match="already exists"):
        export(heatmaps[0], False)


def test_runs_at_the_same_time_keep_each_others_results_and_rows(tmp_path):
    paths = [slide_at(tmp_path / name / "x.tiff") for name in "abcd"]
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda path: run(path, tmp_path / "out", overwrite=True)[0], paths))
    table = pd.read_csv(tmp_path / "out" / "slides.csv")
    assert sorted(table.stem) == sorted({row["stem"] for row in rows})
    assert list(table.status) == ["done"] * 4 and len(list(tmp_path.glob("out/*.zarr"))) == 4


def copy_and_delete(source, target):
    shutil.copytree(source, target, copy_function=shutil.copy2)
    shutil.rmtree(source)


@pytest.mark.parametrize("move", [os.rename, copy_and_delete])
@pytest.mark.parametrize("moved", [["in"], ["out"], ["in", "out"]])
def test_a_moved_folder_is_neither_counted_twice_nor_done_again(tmp_path, scored, move, moved):
    slide_at(tmp_path / "in/a/x.tiff"), slide_at(tmp_path / "in/b/x.tiff", MAUVE)
    (tmp_path / "in/bad.svs").write_text("no")
    first = run(tmp_path / "in", tmp_path / "out")
    for name in moved:
        move(tmp_path / name, tmp_path / f"{name}2")
    data, out = (tmp_path / (name + "2" * (name in moved)) for name in ("in", "out"))
    assert [row["stem"] for row in run(data, out)] == [row["stem"] for row in first]
    table = pd.read_csv(out / "slides.csv")
    assert len(scored) == 2 and len(table) == 3 and all(map(os.path.exists, table.path))


def test_restain_spares_a_users_file_and_follows_a_move(tmp_path):
    (tmp_path / "in").mkdir(), (out := tmp_path / "out").mkdir()
    shutil.copy(sample_slide("lab-b"), tmp_path / "in/x.tiff")
    (out / "x.tiff").write_text("mine")
    (written,) = stainshift.restain(tmp_path / "in", out, reference="centre-0", overwrite=True)
    date = written.stat().st_mtime_ns
    moved = (tmp_path / "in").rename(tmp_path / "moved")
    assert stainshift.restain(moved, out, reference="centre-0") == [written]
    assert written.stat().st_mtime_ns == date and len(read_summary(out)) == 1
    assert (out / "x.tiff").read_text() == "mine"


def test_another_slide_of_a_departed_ones_name_is_not_taken_for_it(tmp_path):
    run(first := slide_at(tmp_path / "a/x.tiff"), tmp_path / "out")
    first.unlink()
    run(slide_at(tmp_path / "b/x.tiff", MAUVE), tmp_path / "out", overwrite=True)
    assert pd.read_csv(tmp_path / "out/slides.csv").stem.nunique() == 2


def test_receipts_name_no_path_patient_or_label(tmp_path):
    slide_at(tmp_path / "ward-7/x.tiff"), (tmp_path / "ward-7/y.svs").write_text("no")
    rows = "x.tiff,P-123,melanoma,Leeds\ny.svs,P-123,melanoma,Leeds\n"
    (tmp_path / "ward-7/t.csv").write_text(f"path,patient,label,site\n{rows}")
    run(tmp_path / "ward-7/t.csv", tmp_path / "out")
    stored = "".join(path.read_text() for path in tmp_path.glob("out/.stainshift/*.json"))
    assert stored.count('"receipt"') == 2
    assert not any(word in stored for word in ("ward-7", "P-123", "melanoma", "Leeds"))


@pytest.mark.parametrize("folder", ["slides", "renamed"])
def test_receipts_of_the_first_release_count_and_lose_their_paths(tmp_path, scored, folder):
    out = unpack(tmp_path) / "heatmaps"
    # As if that release had run here: an archive keeps neither paths nor exact dates.
    table = (out / "slides.csv").read_bytes()
    (out / "slides.csv").write_bytes(table.replace(b"/data/lab", bytes(tmp_path)))
    for path in list(out.glob(".stainshift/*.json")):
        receipt = json.loads(path.read_text().replace("/data/lab", str(tmp_path)))
        slide = Path(receipt["rows"][0]["path"])
        receipt["inputs"] = digest_of([(file_state(slide), None)])
        for name in receipt["states"]:
            receipt["states"][name] = digest_of([s[:2] for s in file_state(out / name)[1:]])[:16]
        path.unlink()
        path.with_stem(digest_of(str(slide))[:16]).write_text(json.dumps(receipt))
    (tmp_path / "slides").rename(tmp_path / folder)
    rows = stainshift.heatmap_cohort(tmp_path / folder, tmp_path / "trained", out)
    assert [row["status"] for row in rows] == ["done"] * 2 and not scored
    assert not any(str(tmp_path) in path.read_text() for path in out.glob(".stainshift/*"))
    stainshift.heatmap_cohort(tmp_path / folder, tmp_path / "trained", out, overwrite=True)
    assert list(pd.read_csv(out / "slides.csv").stem) == scored == ["a", "b"]


def test_an_export_of_the_first_release_is_recognised_without_a_receipt(tmp_path):
    shutil.rmtree(unpack(tmp_path) / "heatmaps/.stainshift")
    heatmap = stainshift.heatmap(tmp_path / "slides/b.tiff", tmp_path / "trained")
    assert stainshift.export_heatmap(heatmap, tmp_path / "heatmaps", overwrite=True)[0].stem == "b"


def test_a_changed_mask_redoes_only_its_own_slide(tmp_path, scored):
    (masks := tmp_path / "masks").mkdir()
    for name in "xy":
        slide_at(tmp_path / "in" / f"{name}.tiff")
        Image.new("L", (96, 96), 255).save(masks / f"{name}.png")
    whole = run(tmp_path / "in", tmp_path / "out", mask=masks)
    Image.new("L", (96, 32), 255).crop((0, 0, 96, 96)).save(masks / "y.png")
    rows = run(tmp_path / "in", tmp_path / "out", mask=masks, overwrite=True)
    assert scored == ["x", "y", "y"] and rows[1]["patches"] < whole[1]["patches"]


def test_a_table_that_is_open_in_excel_stops_nothing(tmp_path, held_open):
    first, second = slide_at(tmp_path / "x.tiff"), slide_at(tmp_path / "y.tiff", MAUVE)
    run(first, out := tmp_path / "out")
    held_open |= {"slides.csv", "x.csv"}
    with pytest.warns(UserWarning, match=r"open in another program.*slides-2\.csv"):
        rows = run([Item(first), Item(second)], out, overwrite=True, stride=0.5)
    assert list(pd.read_csv(out / "slides-2.csv").status) == ["done", "done"]
    assert len(pd.read_csv(out / f"{rows[0]['stem']}.csv")) > len(pd.read_csv(out / "x.csv"))
    held_open.clear()
    run(second, out, stride=0.5)
    assert len(pd.read_csv(out / "slides.csv")) == 2 and not (out / "slides-2.csv").exists()


@pytest.mark.filterwarnings("ignore::stainshift.DamagedSlideWarning")
def test_a_cut_off_slide_is_incomplete_until_it_is_copied_again(tmp_path, command):
    slide, out = tmp_path / "x.tiff", tmp_path / "out"
    rgb, tags = filled(768, 768, PINK, grain=6), {"resolution": (1e4, 1e4), "resolutionunit": 3}
    tifffile.imwrite(slide, rgb, tile=(128, 128), compression="zlib", **tags)
    whole = slide.read_bytes()
    slide.write_bytes(whole[: len(whole) // 4])
    code, printed = command("heatmap", slide, "--model", "demo", "--out", out)
    (row,) = read_summary(out)
    assert code == 1 and row["status"] == "incomplete" and "damaged" in row["error"] in printed
    assert not any(name.startswith(("mm2_", "vote")) and cell for name, cell in row.items())
    slide.write_bytes(whole)
    assert command("heatmap", slide, "--model", "demo", "--out", out)[0] == 0


def test_a_slide_that_crashes_its_decoder_fails_alone_in_a_plain_script(tmp_path):
    for name in ("a", "bad", "c"):
        slide_at(tmp_path / "in" / f"{name}.tiff")
    # Each process that imports the module gets a reader that crashes on one file.
    (tmp_path / "crashing.py").write_text(
        "import ctypes, support\n"
        "from stainshift.slides.slide import Slide\n"
        "usual = Slide.thumbnail\n"
        "Slide.thumbnail = lambda s: ctypes.string_at(0) if s.name == 'bad' else usual(s)\n"
        "class Network(support.Darkness): pass\n"
    )
    (tmp_path / "script.py").write_text(
        f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
        "import crashing, stainshift, support\n"
        "stainshift.heatmap_cohort('in', support.darkness_model(crashing.Network(2)), 'out')\n"
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "out" / "slides.csv")
    assert list(table.status) == ["done", "failed", "done"]
    assert "bad.tiff: Its worker was lost" in table.error[1]


CRASHING_READER = """
import ctypes
from stainshift.slides.formats import tiff
usual = tiff.scan
tiff.scan = lambda path, *rest: ctypes.string_at(0) if path.stem == "bad" else usual(path, *rest)
"""


def test_a_slide_that_crashes_as_it_is_opened_fails_alone(tmp_path):
    for name in ("a", "bad", "c"):
        slide_at(tmp_path / "in" / f"{name}.tiff")
    (tmp_path / "sitecustomize.py").write_text(CRASHING_READER)
    script = (
        "import stainshift\n"
        "print([each.error for each in stainshift.shift('in').triage.slides])\n"
        "stainshift.restain('in', 'out', 'reinhard', reference='centre-0', mpp=0.5)\n"
    )
    paths = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | paths, capture_output=True
    )
    assert b"bad.tiff: Its worker was lost" in run.stdout
    assert run.returncode == 1 and b"bad.tiff: Its worker was lost" in run.stderr
    table = pd.read_csv(tmp_path / "out" / "slides.csv").sort_values("path")
    assert list(table.status) == ["done", "failed", "done"]


def test_a_list_that_names_a_slide_twice_counts_it_once(tmp_path, scored):
    item = Item(slide_at(tmp_path / "x.tiff"))
    assert len(run([item, item], tmp_path / "out")) == 1 and scored == ["x"]
