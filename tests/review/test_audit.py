import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from support import PINK, Darkness, darkness_model, filled, write_tiff

import stainshift
from stainshift.core.errors import StainShiftError
from stainshift.review.answers import CANNOT_TELL
from stainshift.review.study import Study
from stainshift.samples.cohort import sample_slide


class AlwaysPink(Darkness):
    def forward(self, images):
        return super().forward(images.clamp(min=1))


@pytest.fixture
def audit(tmp_path):
    """Of 100 patches, 20 are purple, and only the first model sees that."""
    rgb = filled(320, 320, PINK, grain=6)
    rgb[96:160] = filled(64, 320, (110, 76, 140), grain=6)  # A darker band would be a pen's.
    slide = write_tiff(tmp_path / "slide-alpha.tiff", rgb)
    models = {"model": darkness_model(), "against": darkness_model(AlwaysPink())}
    paths = tmp_path / "study", tmp_path / "key.json"
    return stainshift.new_audit(slide, *paths, **models, patches=20, seed=0)


def seen_in(study, case):
    """What a rater would answer, from the middle third of the picture alone."""
    red = np.asarray(Image.open(study.pictures(case)[0]))[200:376, 200:376, 0]
    assert np.ptp(red) < 30
    return int(red.mean() < 150)


def report_on(study, name="r"):
    folder = study.folder.parent
    return stainshift.review_report(study.folder, folder / "key.json", folder / f"{name}.html")


def test_from_slides_to_a_verdict_by_command(tmp_path, command):
    slide, study, key = sample_slide("lab-c"), tmp_path / "study", tmp_path / "key.json"
    models = "--model", "demo", "--against", slide.parent.parent / "models" / "demo-one-lab"
    options = "--patches", 30, "--seed", 0, "--out", study, "--key", key
    options += "--define", "STROMA=Pink, with few nuclei"
    status, printed = command("review", "audit", slide, *models, *options)
    assert status == 0 and "30 cases" in printed
    assert Study.open(study).about.definitions["stroma"] == "Pink, with few nuclei"
    patches = json.loads(key.read_text())["patches"]
    for winner, verdict in enumerate(("better", "worse")):
        session = stainshift.RatingSession(shutil.copytree(study, tmp_path / verdict), "Simulated")
        for case, patch in enumerate(patches):
            session.record(case, choice=patch["calls"][winner])
        out = tmp_path / f"{verdict}.html"
        status, printed = command(
            "review", "report", tmp_path / verdict, "--key", key, "--out", out
        )
        for text in (printed, out.read_text(encoding="utf-8")):
            assert f"demo is {verdict} than demo-one-lab on this cohort." in text
            assert "nothing about other patients" in text
        assert status == 0


def test_labels_from_the_pictures_give_the_true_accuracies(audit):
    session = stainshift.RatingSession(audit, "Simulated")
    for case in range(20):
        session.record(case, choice=seen_in(audit, case))
    found = (report := report_on(audit)).findings["Simulated"]
    assert report.sample.confusion(1).ravel() == pytest.approx([80, 0, 20, 0, 0, 0])
    page = (audit.folder.parent / "r.html").read_text("utf-8")
    assert page.count("<img") == 20 and "Only darkness agrees with the rater: 14" in page
    shutil.rmtree(audit.folder / "pictures")
    assert report_on(audit, "bare").lines() == report.lines()
    values = [each.value for each in (found.model, found.other, found.difference)]
    assert values == pytest.approx([1, 0.8, 0.2]) and found.verdict == "better"


def test_the_folder_has_patches_in_their_surroundings_and_no_prediction(tmp_path, audit):
    slide = stainshift.open_slide(tmp_path / "slide-alpha.tiff")
    for case, patch in enumerate(json.loads((tmp_path / "key.json").read_text())["patches"]):
        x, y = patch["box"][:2]
        shown = np.asarray(Image.open(audit.pictures(case)[0]).reduce(6), int)
        assert np.abs(shown - slide.read(x - 32, y - 32, 96, 96)).mean() < 3
        far = np.asarray(Image.open(audit.pictures(case)[1]).resize((384, 384)), int)
        assert np.abs(far - slide.read(x - 176, y - 176, 384, 384)).mean() < 3
    pictures = list(audit.folder.rglob("*.png"))
    looks = {(path.parent.name, path.stat().st_size, *Image.open(path).info) for path in pictures}
    assert len(looks) == 2
    (description,) = (p for p in audit.folder.rglob("*.*") if p not in pictures)
    assert not re.search("darkness|alpha|call|agree|seed", description.read_text())
    assert audit.about.mpp * 192 == pytest.approx(32)


def test_cases_that_were_passed_over_widen_the_bounds(audit):
    session = stainshift.RatingSession(audit, "Simulated")
    session.record(0, choice=CANNOT_TELL)
    for case in range(6, 12):
        session.record(case, choice=seen_in(audit, case))
    report = report_on(audit)
    found, lines = report.findings["Simulated"], " ".join(report.lines())
    assert (found.labelled, found.unsure, found.verdict) == (6, 6, "not yet known")
    assert "not yet known" in lines and "stops at case 12 of 20" in lines


def test_an_open_verdict_says_what_would_settle_it(audit):
    session = stainshift.RatingSession(audit, "Simulated")
    session.record(0, choice=CANNOT_TELL)
    assert not re.search("–|None|nan", " ".join(report_on(audit, "early").lines()))
    for case in range(3):
        session.record(case, choice=seen_in(audit, case))
    assert re.search(r"not yet known: .*\d+ more labels", report_on(audit).lines()[0])


def test_raters_vote_and_a_tie_cannot_be_told(audit):
    for name, wrong in (("Simulated A", ()), ("Simulated B", (0, 1))):
        session = stainshift.RatingSession(audit, name)
        for case in range(20):
            session.record(case, choice=seen_in(audit, case) ^ (case in wrong))
    assert [each.unsure for each in report_on(audit, "two").findings.values()] == [2, 0, 0]
    stainshift.RatingSession(audit, "Simulated C").record(0, choice=seen_in(audit, 0))
    together = report_on(audit).findings["All raters, by majority"]
    assert (together.unsure, together.model.value) == (1, 1)


def test_models_of_different_classes_are_refused(tmp_path, spotted):
    models = {"model": darkness_model(), "against": darkness_model(classes=("a", "b"))}
    with pytest.raises(StainShiftError, match="classes differ"):
        stainshift.new_audit(spotted, tmp_path / "study", tmp_path / "key.json", **models)
