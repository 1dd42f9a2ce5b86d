import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import stainshift
from stainshift.training import loop
from stainshift.training.gan import iter_train_gan
from stainshift.training.runs import RunFolder
from stainshift.training.spec import GanSpec


@pytest.fixture(autouse=True)
def two_sample_grids(monkeypatch):
    monkeypatch.setattr(loop, "_SAMPLE_GRIDS", 2)


@pytest.fixture
def folder(tmp_path, labs):
    for lab in ("lab-b", "lab-c"):
        (tmp_path / "labs" / lab).mkdir(parents=True)
        Image.fromarray(labs[lab][100:600, 200:700]).save(tmp_path / "labs" / lab / "a.png")
    return tmp_path / "labs"


def test_fast_learns_two_labs_by_command_and_reports_as_it_goes(tmp_path, folder, labs, command):
    assert command("train-gan", folder, "--out", tmp_path / "m", "--steps", 200, "--mpp", 1)[0] == 0
    gan, run = stainshift.load_histaugan(tmp_path / "m"), tmp_path / "m.run"
    assert (gan.domains, gan.config.mpp) == (["lab-b", "lab-c"], 1)
    assert np.array(gan.config.attribute_deviation).shape == (2, 8)
    tissue = labs["lab-a"][..., 1] < 200
    for name in gan.domains:
        result = gan.fit(labs["lab-a"], name)(labs["lab-a"])
        before, after = (
            np.abs(rgb.astype(int) - labs[name])[tissue].mean() for rgb in (labs["lab-a"], result)
        )
        assert after < before / 2
    assert len(list(run.glob("samples/*.png"))) == 2 and (run / "losses.png").exists()
    assert pd.read_csv(run / "losses.csv").shape == (200, 12)


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "width": 4, "crop": 32}])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, folder, options, no_figures):
    def start(name, **others):
        chosen = {"data": folder, "steps": 6, "device": "cpu"} | options | others
        return iter_train_gan(GanSpec.of(out=tmp_path / name, **chosen))

    list(start("whole"))
    for step in (work := start("broken")):
        if step.stage == "Training" and step.done == 4:
            work.close()
    assert not (tmp_path / "broken").exists()
    with pytest.raises(stainshift.StainShiftError, match="unfinished run"):
        list(start("broken", seed=1))
    resumed = [s.done for s in start("broken") if s.stage == "Training"]
    assert resumed == [5, 6]
    for name in ("whole/model.safetensors", "whole.run/losses.csv"):
        assert (tmp_path / name).read_bytes() == (
            tmp_path / name.replace("whole", "broken")
        ).read_bytes()


def test_labs_come_from_site_and_never_from_labels(tmp_path, folder, no_figures):
    rows = ["labs/lab-b/a.png,x,{0}", "labs/lab-c/a.png,y,{1}"]
    for sites, message in ((("", ""), "belongs to no lab"), (("One", "one"), "has 1")):
        (tmp_path / "t.csv").write_text("\n".join(["path,label,site", *rows]).format(*sites))
        with pytest.raises(stainshift.StainShiftError, match=message):
            stainshift.train_gan(tmp_path / "t.csv", tmp_path / "m", steps=1)
    (tmp_path / "t.csv").write_text("\n".join(["path,label,site", *rows]).format("<b>", "$x"))
    assert stainshift.train_gan(tmp_path / "t.csv", tmp_path / "m", steps=1).domains == [
        "$x",
        "<b>",
    ]
    assert json.loads((tmp_path / "m" / "config.json").read_text())["mpp"] is None


def test_a_users_folder_is_never_taken_for_a_run(tmp_path):
    (tmp_path / "m.run").mkdir()
    (tmp_path / "m.run" / "notes.txt").touch()
    run = RunFolder(tmp_path / "m", {}, overwrite=True)
    with pytest.raises(stainshift.StainShiftError, match="other files"), run:
        pass
