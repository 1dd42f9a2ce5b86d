import csv
import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import GLASS, REAL, filled, needs_real_data, write_tiff

import stainshift
from stainshift.core.errors import StainShiftError
from stainshift.evaluation.ssim import structure_scores
from stainshift.review.damage import damaged
from stainshift.review.recolouring import in_colours_of
from stainshift.review.study import Study

HIGH, MODERATE, LOW = range(3)


def pairs_of(folder):
    return json.loads((folder / "key.json").read_text())["pairs"]


def original_and_copy(study, case, pair):
    return [np.asarray(Image.open(p)) for p in study.pictures(case)][:: 1 - 2 * pair["original"]]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def paths(folder):
    return "--out", folder / "study", "--key", folder / "key.json"


def test_from_slides_to_the_papers_table_by_command(tmp_path, cohort, command):
    options = "--method", "macenko", "--method", "histaugan", "--tiles", 4, "--side", 64
    status, printed = command("review", "new", cohort, *options, *paths(tmp_path), "--seed", 0)
    assert (status, "15 cases" in printed) == (0, True)
    shutil.rmtree(cohort.parent)
    session = stainshift.RatingSession(tmp_path / "study", "Simulated")
    for case, pair in enumerate(pairs_of(tmp_path)):
        is_bad = (pair["method"], pair["tissue"]) == ("histaugan", "breast")
        session.record(case, choice=HIGH if pair["role"] == "damaged" else LOW * is_bad)
    out = tmp_path / "report.html"
    status, printed = command("review", "report", *paths(tmp_path)[1:], "--out", out)
    assert status == 0 and "Simulated missed 2 of the controls." in printed
    table = {(r["method"], r["tissue"]): r for r in rows_of(tmp_path / "report-results.csv")}
    assert {name: (row["high"], row["low"]) for name, row in table.items()} == {
        ("HistAuGAN", "breast"): ("0", "2"),
        ("HistAuGAN", "colon"): ("2", "0"),
        ("HistAuGAN", "all"): ("2", "2"),
        ("Macenko", "breast"): ("2", "0"),
        ("Macenko", "colon"): ("2", "0"),
        ("Macenko", "all"): ("4", "0"),
    }
    assert not any(row["low_from"] for row in table.values()) and "too few patients, 2" in printed
    page = out.read_text(encoding="utf-8")
    assert "too few patients, 2" in page
    assert re.findall(r"<h3>Case \d+: (\w+)", page) == ["HistAuGAN"] * 2
    assert page.count("<img") == 4 and page.index("35 of 40") < page.index("<table")
    assert printed.startswith(
        "HistAuGAN: 2 of 4 pairs usable, 50 % (95 % interval 7 to 93 %, for these slides only)."
    )
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_the_key_tells_the_truth_about_every_pair(tmp_path, study):
    pairs = pairs_of(tmp_path)
    roles = Counter(pair["role"] for pair in pairs)
    assert roles == {"test": 12, "repeat": 3, "identical": 2, "damaged": 2}
    for case, pair in enumerate(pairs):
        original, copy = original_and_copy(study, case, pair)
        if pair["patient"] == "Novak":
            assert np.array_equal(original, stainshift.open_slide(pair["slide"]).read(*pair["box"]))
        assert np.array_equal(original, copy) == (pair["role"] == "identical")
        ssim = structure_scores(original, copy)["ssim"]
        assert ssim == pair["ssim"]
        assert 0.7 < ssim < 0.93 if pair["role"] == "damaged" else ssim > 0.93
        if pair["role"] == "repeat":
            first = pairs[pair["repeats"]]
            assert first["role"] == "test" and pair["repeats"] < case - 1
            assert np.array_equal(
                [original, copy], original_and_copy(study, pair["repeats"], first)
            )


def test_a_copy_loses_its_methods_colour_and_keeps_its_faults(labs):
    def hue(rgb):
        density = -np.log((rgb.reshape(-1, 3) + 1.0) / 256).mean(axis=0)
        return density / density.sum()

    original = labs["lab-a"][300:428, 300:428]
    for gains in ((1.4, 1.1, 1), (0.9, 1.3, 1.6)):
        copy = (255 * (original / 255) ** gains).astype(np.uint8)
        pale = (255 - 0.4 * (255 - copy)).astype(np.uint8)
        for each, tones in ((copy, original), (pale, pale)):
            shown = in_colours_of(original, each)
            assert np.abs(hue(shown) - hue(original)).max() < 0.02
            grey = [np.asarray(Image.fromarray(rgb).convert("L"), int) for rgb in (shown, tones)]
            assert np.abs(np.subtract(*np.percentile(grey, [5, 50, 95], axis=(1, 2)).T)).max() < 2


def test_a_damaged_control_is_as_sharp_and_dark_as_a_sound_picture(labs):
    sound = labs["lab-a"][300:556, 300:556]
    spoiled = damaged(sound, np.random.default_rng(0))
    edges = [np.abs(np.diff(rgb.astype(int), axis=0)).mean() for rgb in (sound, spoiled)]
    assert edges[1] == pytest.approx(edges[0], rel=0.05)
    assert spoiled.mean() == pytest.approx(sound.mean(), abs=3)
    assert 0.05 < (sound != spoiled).any(axis=2).mean() < 0.15


def test_washed_out_nuclei_count_against_a_method_only_in_its_copy(tmp_path, study):
    pairs, session = pairs_of(tmp_path), stainshift.RatingSession(study, "Simulated")
    cases = [n for n, p in enumerate(pairs) if (p["role"], p["method"]) == ("test", "macenko")]
    for case, sides in zip(cases, ("BA", "AB", ["AB"] * 2, [""] * 2), strict=False):
        session.record(case, choice=MODERATE, washed_out=sides[pairs[case]["original"]])
    report = stainshift.review_report(study.folder, tmp_path / "key.json", tmp_path / "r.html")
    assert re.match(r"Macenko: 4 of 4 pairs usable.*washed out in 1\.$", report.lines()[0])
    assert re.findall(r"<h3>Case (\d+)", (tmp_path / "r.html").read_text("utf-8")) == [
        str(cases[0] + 1)
    ]


def test_nothing_in_the_folder_tells_its_cases_apart(study):
    files = sorted(path for path in study.folder.rglob("*") if path.is_file())
    pictures = [path for case in range(19) for path in study.pictures(case)]
    assert files == [*pictures, study.folder / "study.json"]
    assert all(re.fullmatch(r"\d{4}[ab]\.png", path.name) for path in pictures)
    looks = {(p.stat().st_size, Image.open(p).size, *Image.open(p).info) for p in pictures}
    assert [look[1:] for look in looks] == [((64, 64),)]
    dates = [path.stat().st_mtime_ns for path in pictures]
    assert dates == sorted(dates)
    stainshift.RatingSession(study, "Simulated").record(0, choice=HIGH)
    everything = b"".join(p.read_bytes() for p in study.folder.rglob("*") if p.is_file())
    secrets = rb"macenko|reinhard|novak|quist|alpha|omega|colon|breast|damaged|repeat|centre|seed"
    assert not re.search(secrets, everything, re.IGNORECASE)


def test_order_and_side_are_random_unless_a_seed_repeats_them(tmp_path, cohort):
    def drawn(name, seed):
        paths = tmp_path / name / "study", tmp_path / name / "key.json"
        stainshift.new_review(cohort, *paths, "reinhard", tiles=40, side=32, seed=seed)
        return pairs_of(tmp_path / name)

    pairs = drawn("a", 3)
    assert pairs == drawn("b", 3) and drawn("c", None) != drawn("d", None)
    for trait, value in (("original", 0), ("patient", "Novak")):
        has = np.array([pair[trait] == value for pair in pairs])
        assert 0.3 < has.mean() < 0.7 and 0.3 < np.mean(has[1:] != has[:-1]) < 0.7


def test_neither_key_nor_report_can_be_put_in_the_folder(tmp_path, cohort, study, command):
    new, key = tmp_path / "new", tmp_path / "key.json"
    stainshift.RatingSession(study, "Simulated").record(0, choice=HIGH)
    for arguments in (
        ("new", cohort, "--method", "reinhard", "--out", new, "--key", new / "a" / ".." / "k.json"),
        ("report", study.folder, "--key", key, "--out", study.folder / "pictures" / "r.html"),
    ):
        status, printed = command("review", *arguments)
        assert status == 1 and "Keep it outside" in printed
    assert not new.exists() and not list(study.folder.rglob("r*"))


def test_no_study_key_or_table_of_slides_is_ever_replaced(tmp_path, cohort, study):
    key, table = tmp_path / "key.json", cohort.read_text()
    for taken in ((study.folder, tmp_path / "new.json"), (tmp_path / "new", key)):
        with pytest.raises(StainShiftError, match="already exists"):
            stainshift.new_review(cohort, *taken, "reinhard")
    stainshift.RatingSession(study, "Simulated").record(0, choice=HIGH)
    stainshift.review_report(study.folder, key, cohort.with_suffix(".html"), overwrite=True)
    assert cohort.read_text() == table


@pytest.mark.parametrize("option", [("--region", 300, 200, 300, 250), ("--outlined",)])
def test_tiles_come_from_the_chosen_area(tmp_path, cohort, command, option):
    slide, ring = cohort.with_name("slide-alpha.tiff"), [[300, 200], [600, 200], [600, 450]]
    outline = {"type": "Polygon", "coordinates": [[*ring, [300, 450], ring[0]]]}
    feature = {"type": "Feature", "geometry": outline, "properties": {"name": "here"}}
    slide.with_suffix(".geojson").write_text(json.dumps([feature]))
    options = "--method", "reinhard", "--tiles", 8, "--side", 32, "--seed", 0, *option
    assert command("review", "new", slide, *options, *paths(tmp_path))[0] == 0
    centres = np.array([pair["box"][:2] for pair in pairs_of(tmp_path)]) + 16
    assert len(centres) == 15 and (centres >= ring[0]).all() and (centres <= ring[2]).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--method", "reinhard"), "half tissue"),
        (("--method", "reinhard", "--outlined"), "no annotation file"),
        (("--method", "reinhard", "--tiles", 0), "from 1 to"),
        (("--method", "paint"), "macenko"),
    ],
)
def test_what_cannot_be_a_study_is_one_line_and_leaves_nothing(tmp_path, command, options, words):
    glass = write_tiff(tmp_path / "glass.tiff", filled(256, 256, GLASS))
    status, printed = command("review", "new", glass, *options, *paths(tmp_path))
    assert status == 1 and words in printed.splitlines()[-1]
    assert list(tmp_path.iterdir()) == [glass]


@needs_real_data
@pytest.mark.parametrize(
    ("data", "side", "mpp"), [("camelyon17", 512, None), ("kather2016/tiles.csv", 150, 0.495)]
)
def test_real_tiles_that_are_small_or_have_no_resolution(tmp_path, data, side, mpp):
    items = stainshift.load_data(REAL / data)
    paths = tmp_path / "study", tmp_path / "key.json"
    stainshift.new_review(items[:: len(items) // 15], *paths, "macenko", tiles=2, seed=0)
    study = Study.open(paths[0])
    assert (study.about.mpp, study.about.count) == (mpp, 8)
    assert {Image.open(path).size for path in study.folder.rglob("*.png")} == {(side, side)}
    assert max(pair["ssim"] for pair in pairs_of(tmp_path) if pair["role"] == "damaged") < 0.93


def test_comments_and_names_stay_text(tmp_path, study):
    name, comment = "=Simulated<i>", '@SUM(1), "µ"\n<script>{{ 7 * 7 }}</script>'
    case = [pair["role"] for pair in pairs_of(tmp_path)].index("test")
    stainshift.RatingSession(study, name).record(case, choice=LOW, comment=comment, x=0.25, y=0.5)
    stainshift.review_report(study.folder, tmp_path / "key.json", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<i>" not in page
    assert page.count("&lt;script&gt;{{ 7 * 7 }}") == 2 and "left: 25.0%; top: 50.0%" in page
    (row,) = rows_of(tmp_path / "r-answers.csv")
    assert (row["rater"], row["comment"], row["answer"]) == (f"'{name}", f"'{comment}", "Low")


def test_shares_have_intervals_over_named_patients_and_none_without(tmp_path, cohort):
    first = stainshift.load_data(cohort)[0]
    copies = [Path(shutil.copy(first.path, tmp_path / f"{n}.tiff")) for n in range(6)]
    items = [replace(first, path=path, patient=path.stem) for path in copies]
    study = stainshift.new_review(items, *paths(tmp_path)[1::2], "reinhard", tiles=18, side=32)
    session, key = stainshift.RatingSession(study, "Simulated"), tmp_path / "key.json"
    for case in range(study.about.count):
        session.record(case, choice=HIGH)
    report = stainshift.review_report(study.folder, key, tmp_path / "named.html")
    (row,) = report.table()
    # The exact interval of 6 in 6, and not that of 18 in 18.
    assert (row["patients"], row["high_from"]) == (6, pytest.approx(0.5407, abs=1e-4))
    assert "(95 % interval 54 to 100 %, over 6 patients)" in report.lines()[0]
    key.write_text(key.read_text().replace('"patient": "3"', '"patient": null'))
    report = stainshift.review_report(study.folder, key, tmp_path / "unknown.html")
    assert report.table()[0]["high_from"] is None and "patients are unknown" in report.lines()[-2]
