import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import PINK, darkness_model, filled, write_tiff

import stainshift
from stainshift.data.items import Item
from stainshift.jobs.heatmaps import iter_cohort_heatmaps
from stainshift.jobs.spec import HeatmapSpec
from stainshift.parallel import devices
from stainshift.parallel.tasks import SHARED
from stainshift.samples.cohort import sample_slide


@pytest.fixture
def cohort(tmp_path, spotted):
    for name in ("a/x.tiff", "b/x.tiff", "b/y.tiff"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(spotted, tmp_path / "in" / name)
    return tmp_path / "in"


def test_a_second_run_redoes_only_what_is_missing_and_never_reuses_a_changed_file(
    tmp_path, cohort, scored
):
    def run(**options):
        scored.clear()
        return stainshift.heatmap_cohort(cohort, darkness_model(), tmp_path / "out", **options)

    first = run()
    assert len(scored) == 3 and run() == first and not scored
    (tmp_path / "out" / "y.geojson").unlink()
    assert run() == first and scored == ["y"]

    write_tiff(cohort / "b/y.tiff", filled(99, 99, PINK))
    rows = run()
    assert [row["status"] for row in rows] == ["done", "done", "failed"] and not scored
    assert "`overwrite=True`" in rows[2]["error"]
    assert run(overwrite=True)[2]["patches"] == 16 and scored == ["y"]
    assert len(pd.read_csv(tmp_path / "out" / "slides.csv")) == 3


@pytest.mark.parametrize(
    "change", [{"stride": 0.5}, {"precision": "float32"}, {"model": darkness_model(patch=16)}]
)
def test_another_model_or_setting_is_never_taken_for_finished(tmp_path, spotted, change):
    usual = {"data": spotted, "model": darkness_model(), "out": tmp_path / "out"}
    stainshift.heatmap_cohort(**usual)
    with pytest.raises(stainshift.StainShiftError, match="overwrite=True"):
        stainshift.heatmap_cohort(**usual | change)


def test_a_namesake_in_a_later_run_does_not_take_the_first_ones_files(tmp_path, cohort, scored):
    rows = [
        stainshift.heatmap_cohort(cohort / name, darkness_model(), tmp_path / "o", overwrite=True)
        for name in ("a", "b", "a")
    ]
    assert rows[0] == rows[2] and rows[0][0]["stem"] == "x" != rows[1][0]["stem"]


def test_a_stopped_run_lists_every_slide_and_goes_on(tmp_path, cohort, scored):
    spec = HeatmapSpec.of(data=cohort, model=darkness_model(), out=tmp_path / "out")
    work = iter_cohort_heatmaps(spec)
    next(work), next(work)
    work.close()
    assert len(pd.read_csv(tmp_path / "out" / "slides.csv")) == 3 and not SHARED
    stainshift.heatmap_cohort(cohort, darkness_model(), tmp_path / "out")
    assert set(pd.read_csv(tmp_path / "out" / "slides.csv").status) == {"done"}


def test_restain_skips_what_is_finished_and_does_not_read_its_own_results(tmp_path):
    for lab in ("lab-b", "lab-c"):
        shutil.copy(sample_slide(lab), tmp_path)
    written = stainshift.restain(tmp_path, tmp_path / "out", reference="centre-0")
    times = [path.stat().st_mtime_ns for path in written]
    assert stainshift.restain(tmp_path, tmp_path / "out", reference="centre-0") == written
    assert [path.stat().st_mtime_ns for path in written] == times
    with pytest.raises(stainshift.StainShiftError, match="overwrite=True"):
        stainshift.restain(tmp_path, tmp_path / "out", reference="centre-1")


def test_each_worker_of_a_machine_claims_another_gpu():
    claims = [devices._claim.__wrapped__(2) for _ in range(3)]
    assert [index for index, _ in claims] == [0, 1, 0]
    claims[1][1].release()
    assert devices._claim.__wrapped__(2)[0] == 1


def test_an_unreadable_slide_is_left_out_of_adapting_and_named(tmp_path):
    (tmp_path / "bad.svs").write_text("no")
    target = [Item(sample_slide("lab-b")), Item(tmp_path / "bad.svs"), Item(tmp_path / "gone.svs")]
    with pytest.warns(stainshift.DamagedSlideWarning, match="Left out.*(bad|gone).svs"):
        model = stainshift.adapt("demo", target, tmp_path / "m", method="batch-norm")
    assert "2 unreadable" in model.config.context.adaptation["remark"]
    assert "bad.svs" not in (tmp_path / "m" / "config.json").read_text()


@pytest.fixture(scope="module")
def client():
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **where) as local, Client(local) as client:
        yield client


def busy_workers(client):
    return {task["worker"] for task in client.get_task_stream()}


def test_one_slide_spreads_over_worker_processes_and_survives_a_kill(tmp_path, client):
    (tmp_path / "in").mkdir()
    slide = Path(shutil.copy(sample_slide("lab-a"), tmp_path / "in"))
    (tmp_path / "in" / "broken.svs").write_text("no")
    model, settings = stainshift.load_classifier("demo"), {"stride": 0.3, "precision": "float32"}
    victims = list(client.run(os.getpid).values())[:1]
    busy_workers(client)
    where = {"out": tmp_path / "out", "scheduler": client.scheduler.address}
    spec = HeatmapSpec.of(data=slide.parent, model=model, **where, **settings)
    for step in iter_cohort_heatmaps(spec):
        if victims and 0.6 * step.total < step.done < 0.9 * step.total:
            os.kill(victims.pop(), signal.SIGKILL)
    assert not victims and len(busy_workers(client)) >= 2
    assert [row["status"] for row in step.result] == ["failed", "done"]
    spread = stainshift.load_heatmap(tmp_path / "out" / "synthetic-1.zarr").probabilities
    alone = stainshift.heatmap(slide, model, **settings).probabilities
    np.testing.assert_allclose(spread, alone, atol=1e-4)


def test_restain_shift_and_patches_give_the_same_on_a_cluster(tmp_path, client, monkeypatch):
    client.wait_for_workers(2, timeout=120)
    slide, remote = sample_slide("lab-b"), {"scheduler": client.scheduler.address}
    for name in ("a.tiff", "a.ome.zarr"):
        pixels = []
        for folder, where in (("here", {}), ("there", remote)):
            (path,) = stainshift.restain(slide, tmp_path / folder / name, reference="demo", **where)
            pixels.append([np.asarray(each) for each in stainshift.open_slide(path).to_dask()])
        assert all(map(np.array_equal, *pixels))

    here, there = (stainshift.shift(slide.parent, model="demo", **each) for each in ({}, remote))
    assert [s.row for s in here.triage.slides] == [s.row for s in there.triage.slides]

    digests = set()
    for name, where in (("here", {}), ("there", remote)):
        monkeypatch.setenv("STAINSHIFT_HOME", str(tmp_path / name))
        out = tmp_path / name / "m"
        digests.add(stainshift.adapt("demo", slide, out, method="batch-norm", **where).digest)
    assert len(digests) == 1


def test_a_magnification_in_one_row_fails_that_slide_alone(tmp_path, cohort, command, scored):
    (table := cohort / "t.csv").write_text("path,mpp,patient\na/x.tiff,40,1\nb/y.tiff,1,007\n")
    code, printed = command("heatmap", table, "--model", "demo", "--out", tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out" / "slides.csv", dtype=str)
    assert code == 1 and "40x" in printed and "1 of 2 failed" in command("jobs", "list")[1]
    assert rows[["status", "patient"]].values.tolist() == [["failed", "1"], ["done", "007"]]


def test_restain_keeps_namesakes_of_two_runs_apart(tmp_path):
    written = []
    for lab in ("lab-b", "lab-c"):
        (tmp_path / lab).mkdir()
        shutil.copy(sample_slide(lab), tmp_path / lab / "x.tiff")
        written += stainshift.restain(tmp_path / lab, tmp_path / "out", reference="centre-0")
    assert len(set(written)) == 2 and all(path.exists() for path in written)
