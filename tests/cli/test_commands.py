import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import PINK, filled, modules_after, run_command, write_script_model, write_tiff

import stainshift


@pytest.fixture
def model(tmp_path):
    return "--model", write_script_model(tmp_path / "zoo"), "--trust"


def test_info(command, spotted):
    facts = json.loads(command("info", spotted, "--json")[1])
    expected = {"width": 330, "height": 270, "mpp": 1.0, "levels": 1, "vendor": "generic-tiff"}
    assert facts.items() >= expected.items()


def test_help_and_info_import_nothing_heavy(spotted):
    run = "from stainshift.cli.main import *\nsys.argv[1:] = {}\ntry: main()\nexcept SystemExit: 0"
    heavy = {"torch", "napari", "pydantic"}
    assert not modules_after(run.format(["--help"])) & {"numpy", *heavy}
    assert not modules_after(run.format(["info", str(spotted)])) & heavy


def test_output_survives_an_encoding_that_lacks_its_characters(tmp_path):
    japanese = os.environ | {"PYTHONIOENCODING": "cp932"}
    done = run_command("info", "--help", env=japanese)
    assert done.returncode == 0 and "um per pixel" in done.stdout
    done = run_command("info", tmp_path / "größe.svs", env=japanese)
    assert done.returncode == 1 and r"gr\xf6\xdfe.svs" in done.stderr


def test_an_error_is_one_line_that_names_the_file(tmp_path):
    (tmp_path / "broken.svs").write_text("not a slide")
    done = run_command("info", tmp_path / "broken.svs")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1 and "broken.svs" in done.stderr


def test_a_bad_slide_does_not_stop_the_others(tmp_path, command, spotted, model):
    for folder in ("a", "b"):
        (tmp_path / "in" / folder).mkdir(parents=True)
        shutil.copy(spotted, tmp_path / "in" / folder)
    (tmp_path / "in" / "=broken.svs").write_text("no")
    code, printed = command("heatmap", tmp_path / "in", *model, "--out", tmp_path / "out")
    assert code == 1 and "=broken.svs" in printed and "2 of 3" in printed
    rows = pd.read_csv(tmp_path / "out" / "slides.csv")
    assert rows.status.tolist() == ["failed", "done", "done"]
    assert rows.stem[0] == "'=broken" and "vote" not in rows
    assert rows.mm2_purple[1] == pytest.approx(0.032 * 0.042)  # with the strip beside it
    assert len(list((tmp_path / "out").glob("spotted-*"))) == 8


def test_resolution_is_asked_for_and_results_are_replaced_only_on_request(tmp_path, command, model):
    slide = write_tiff(tmp_path / "a.tiff", filled(99, 99, PINK), mpp=None)
    run = "heatmap", slide, *model, "--out", tmp_path / "out"
    assert "--mpp" in command(*run)[1]
    assert command(*run, "--mpp", 1)[0] == 0
    assert "--overwrite" in command(*run, "--mpp", 2)[1]
    assert len(pd.read_csv(tmp_path / "out" / "a.csv")) == 16
    assert command(*run, "--mpp", 1, "--overwrite", "--region", 0, 0, 64, 32)[0] == 0
    assert len(pd.read_csv(tmp_path / "out" / "a.csv")) == 2


def test_an_input_is_never_overwritten(tmp_path, command, model):
    Image.fromarray(filled(99, 99, PINK)).save(tmp_path / "a.png")
    run = "heatmap", tmp_path / "a.png", *model, "--out", tmp_path, "--mpp", 1, "--overwrite"
    assert command(*run)[0] == 0
    assert pd.read_csv(tmp_path / "slides.csv").stem[0] != "a"
    assert Image.open(tmp_path / "a.png").size == (99, 99)


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Xvfb is not installed")
def test_the_demo_without_a_display_writes_a_heatmap_and_a_screenshot(tmp_path):
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    done = run_command("demo", cwd=tmp_path, env=headless, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    out = tmp_path / "stainshift-demo"
    assert str(out) in done.stdout
    assert len(pd.read_csv(out / "synthetic-4.csv")) > 100
    red, green, blue = np.moveaxis(
        np.asarray(Image.open(out / "screenshot.png")).astype(int), -1, 0
    )
    assert ((red > green + 90) & (red > blue + 50)).mean() > 0.003


def test_overwrite_spares_annotations_images_and_earlier_pictures(
    tmp_path, command, spotted, model
):
    run = "heatmap", tmp_path, *model, "--out", tmp_path / "out", "--overwrite"
    assert [command(*run)[0] for _ in range(2)] == [0, 0]
    assert pd.read_csv(tmp_path / "out" / "slides.csv").stem.tolist() == ["spotted"]

    (tmp_path / "t.csv").write_text("path,annotations\nspotted.tiff,out/spotted.geojson\n")
    assert "one of the inputs" in command("heatmap", tmp_path / "t.csv", *run[2:])[1]
    stainshift.write_synthetic_slide(tmp_path / "spotted.zarr", 200, 200)
    assert command("heatmap", spotted, *model, "--out", tmp_path, "--overwrite")[0] == 0
    assert stainshift.open_slide(tmp_path / "spotted.zarr").width == 200


def test_each_slide_keeps_one_row_and_a_failure_spares_earlier_files(
    tmp_path, command, spotted, model
):
    options = *model, "--out", tmp_path / "out"
    command("heatmap", spotted, *options)
    assert command("heatmap", shutil.copy(spotted, tmp_path / "b.tiff"), *options)[0] == 0
    assert command("heatmap", spotted, *options, "--overwrite", "--region", 999, 999, 9, 9)[0] == 1
    rows = pd.read_csv(tmp_path / "out" / "slides.csv")
    assert rows[["stem", "status"]].values.tolist() == [
        ["spotted", "failed"],
        ["b", "done"],
    ]
    assert (tmp_path / "out" / "spotted.csv").exists()
    assert "20x" in command("info", spotted, "--mpp", 20)[1]
