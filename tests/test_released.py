"""All that release 0.1.0 stored opens whole, and gives the values which that release recorded."""

import hashlib
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from released import RECORDED, WRITTEN_IN, unpack
from safetensors.numpy import load_file, save_file

import stainshift


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(tmp_path))
    monkeypatch.setenv("STAINSHIFT_HOME", str(tmp_path / "home"))
    return tmp_path


@pytest.fixture
def slide(lab):
    return stainshift.open_slide("slides/b.tiff")


def mean_colour(slide, restain=np.asarray):
    return restain(slide.read(64, 64, 64, 64)).mean((0, 1))


def holds(whole, part):
    """Today's form of a document may have gained fields, but has lost none."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    return whole == part


@pytest.mark.parametrize("name", ["trained", "adapted", "ensemble"])
def test_a_model_gives_the_same_probabilities_and_keeps_its_context(slide, name):
    model = stainshift.load_classifier(name)
    patches = np.stack([slide.read(x, 64, 32, 32) for x in (32, 80, 160)])
    assert model.classes == ["dense", "sparse"]
    np.testing.assert_allclose(model.for_slide(slide)(patches), RECORDED[name], atol=0.02)
    stored = json.loads(Path(name, "config.json").read_text())["stainshift"]
    del stored["version"]
    assert holds(model.config.context.model_dump(mode="json", by_alias=True), stored)


def test_a_histaugan_and_a_profile_give_the_same_colours(slide):
    gan = stainshift.load_histaugan("gan")
    assert gan.domains == ["a", "b"]
    assert mean_colour(slide, gan.fit(slide, domain="a")) == pytest.approx(RECORDED["gan"], abs=1)
    restain = stainshift.fit_stain(slide, "profile.json", method="textbook-macenko")
    assert mean_colour(slide, restain) == pytest.approx(RECORDED["profile"], abs=1)


@pytest.mark.parametrize("name", ["b.tiff", "b.ome.tiff", "b.ome.zarr", "restained/b.tiff"])
def test_a_restained_slide_has_the_same_pixels(lab, name):
    slide = stainshift.open_slide(name)
    assert (slide.width, slide.height, slide.mpp) == (256, 192, pytest.approx(1))
    assert mean_colour(slide) == pytest.approx(RECORDED[Path(name).name], abs=0.1)


def test_a_heatmap_has_the_same_probabilities_and_areas(lab):
    heatmap, recorded = stainshift.load_heatmap("heatmaps/b.zarr"), RECORDED["heatmap"]
    for table in (heatmap.to_dataframe(), pd.read_csv("heatmaps/b.csv")):
        np.testing.assert_allclose(table[list(recorded)], pd.DataFrame(recorded), atol=1e-4)
    assert heatmap.class_areas() == pytest.approx(RECORDED["areas"])


@pytest.mark.parametrize("folder", ["heatmaps", "restained"])
def test_a_later_run_adds_to_a_folder_of_results_and_changes_none(lab, folder):
    before = pd.read_csv(f"{folder}/slides.csv", dtype=str)
    files = {path: path.read_bytes() for path in Path(folder).glob("[ab].*") if path.is_file()}
    Path("slides/a.tiff").rename("slides/c.tiff")
    Path("later.csv").write_text("path\nslides/c.tiff")
    if folder == "heatmaps":
        stainshift.heatmap_cohort("later.csv", "trained", folder)
    else:
        stainshift.restain("later.csv", folder, "macenko", reference="profile.json")
    after = pd.read_csv(f"{folder}/slides.csv", dtype=str)
    assert list(after.status) == ["done"] * 3
    assert after[before.columns][:2].equals(before)
    assert files and all(path.read_bytes() == data for path, data in files.items())
    if folder == "restained":  # It is finished in the colours that it was begun in.
        old, new = (mean_colour(stainshift.open_slide(f"restained/{n}.tiff")) for n in "ac")
        assert new == pytest.approx(old, abs=0.5)


def test_jobs_are_listed(lab):
    records = {record.out.name: record for record in stainshift.list_jobs().values()}
    assert {name: record.state for name, record in records.items()} == {
        "heatmaps": "done",
        "unfinished": "cancelled",
    }
    assert records["heatmaps"].out.as_posix() == f"{WRITTEN_IN}/heatmaps"
    assert "--model trained" in records["heatmaps"].command


def assert_resumed(name, start):
    """The checkpoint's losses are doubled first, which a run that began again would not show."""
    tensors = load_file(checkpoint := f"{name}.run/checkpoint.safetensors")
    loss = min(key for key in tensors if key.startswith("loss/"))
    save_file(tensors | {loss: 2 * tensors[loss]}, checkpoint)
    start()
    curve = pd.read_csv(f"{name}.run/losses.csv")[loss.removeprefix("loss/")]
    assert len(curve) == 4 and list(curve[:2]) == pytest.approx(2 * tensors[loss])
    assert Path(name, "model.safetensors").exists()


def test_a_cancelled_job_resumes_from_its_checkpoint_by_its_own_command(lab, command, no_figures):
    (record,) = (each for each in stainshift.list_jobs().values() if each.state == "cancelled")

    def start():
        status, printed = command(*shlex.split(record.command)[1:])
        assert status == 0, printed

    assert_resumed("unfinished", start)


def test_an_unfinished_histaugan_resumes(lab, no_figures):
    small = {"steps": 4, "width": 4, "crop": 32, "batch_size": 2, "device": "cpu"}
    name = "unfinished-gan"
    assert_resumed(name, lambda: stainshift.train_gan("slides.csv", name, **small))


def test_cached_patches_are_whole(lab):
    from stainshift.data.cache import Contents

    stores = [zarr.open_array(path) for path in Path("home/patches").glob("*.zarr")]
    assert len(stores) > 1
    for store in stores:
        contents = Contents.model_validate(store.attrs["stainshift"])
        assert len(contents.items) == store.shape[0]
        assert contents.sha256 == hashlib.sha256(store[:].tobytes()).hexdigest()


@pytest.mark.parametrize("name", ["similarity", "audit"])
def test_a_study_keeps_its_answers_and_its_figures(lab, name):
    session = stainshift.RatingSession(name, "ann")
    assert session.answer(0)[:4] == (1, "Second look", 0.25, 0.5) and session.next_open() is None
    stainshift.review_report(name, f"{name}-key.json", "now.html")
    for table in ("answers", "results"):
        then, now = (pd.read_csv(f"{stem}-{table}.csv") for stem in (f"{name}-report", "now"))
        # Intervals now go by patient, so they and what rests on them have changed.
        kept = then.columns[~then.columns.str.contains("_from$|_to$|^interval|^widest|^verdict")]
        pd.testing.assert_frame_equal(now[kept], then[kept])


def test_drawn_outlines_keep_their_areas(slide):
    table = Path("drawn/slides.csv")
    table.write_text(table.read_text().replace(WRITTEN_IN, ".."))
    (item,) = stainshift.load_data(table)
    areas = stainshift.read_annotations(item.annotations, slide)
    assert {name: area.bounds for name, area in areas.items()} == {
        "dense": (32, 32, 96, 160),
        "sparse": (96, 32, 224, 96),
    }


def test_an_evaluation_has_all_its_keys_and_scores(lab):
    stored = json.loads(Path("evaluation.json").read_text())
    summary = stainshift.evaluate("trained", "tiles.csv", against="adapted", mpp=1).summary
    # Version 2 has an interval also where every patient scores alike.
    for model in (stored, stored["against"]):
        model["intervals"] = {name: {} for name in model["intervals"]}
    for gain in stored["difference"].values():
        gain["interval"] = {}
    assert holds(json.loads(json.dumps(summary)), stored | {"version": 2})
