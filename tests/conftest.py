import errno
import os
import sys

import published
import pytest
import torch
from hypothesis import settings
from support import PINK, PURPLE, filled, write_tiff

from stainshift import StainShiftError
from stainshift.cli.main import main
from stainshift.core.progress import finish
from stainshift.samples.anatomy import grow_specimen
from stainshift.samples.generator import LABS
from stainshift.training import batches, gan, loop, runs

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Test processes run side by side, and OpenMP's threads spin while they wait for a busy core.
os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Windows share one screen and its focus, so they take turns. A file's tests stay together."""
    for item in items:
        group = "windows" if item.path.parent.name == "gui" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Jobs, the patch cache and the widgets' results never reach the user's own folders."""
    monkeypatch.setenv("STAINSHIFT_HOME", str(folder := tmp_path_factory.mktemp("home")))
    return folder


@pytest.fixture
def spotted(tmp_path):
    """A pink 330 x 270 slide whose last whole 32 px patch, at (288, 224), is purple."""
    rgb = filled(270, 330, PINK, grain=6)
    rgb[224:256, 288:320] = PURPLE
    return write_tiff(tmp_path / "spotted.tiff", rgb)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process. Returns its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stainshift", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed, code = "".join(capsys.readouterr()), stop.value.code
        return (1, f"{printed}{code}\n") if isinstance(code, str) else (code or 0, printed)

    return run


@pytest.fixture(scope="session")
def labs():
    """One synthetic specimen, as each lab stains it. The arrays are read-only."""
    stains = grow_specimen(900, 700, 1.0, 5, 0.4).stains
    images = {name: lab.stain(stains) for name, lab in LABS.items()}
    for image in images.values():
        image.flags.writeable = False
    return images


@pytest.fixture(scope="session")
def published_file(tmp_path_factory):
    """A narrow model with random weights, in the layout of the authors' file."""
    path = tmp_path_factory.mktemp("gan") / "gan_weights.pth"
    torch.save(published.random_weights(width=16) | {"ep": 3, "dis1_opt": {"state": {}}}, path)
    return path


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than a tiny run does."""
    monkeypatch.setattr(batches, "picture_strips", lambda rows: None)
    monkeypatch.setattr(gan.Adversarial, "samples", lambda self: None)
    monkeypatch.setattr(runs.RunFolder, "plot_curves", runs.RunFolder.write_curves)


@pytest.fixture
def assert_resumes(tmp_path, monkeypatch, no_figures):
    """Stops `start(out)` after step 2, fills the disk as it saves step 5, and lets it finish."""

    def fill_disk(path, data):
        path.write_bytes(data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    def check(start, stage, steps):
        whole, broken = tmp_path / "whole", tmp_path / "broken"
        finish(start(whole))
        for step in (work := start(broken)):
            if (step.stage, step.done) == (stage, 2):
                work.close()
        with monkeypatch.context() as patch, pytest.raises(StainShiftError, match="No space left"):
            patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
            for step in start(broken):
                if (step.stage, step.done) == (stage, 4):
                    patch.setattr(runs, "write_durably", fill_disk)
        assert not broken.exists()
        assert [s.done for s in start(broken) if s.stage == stage] == list(range(5, steps + 1))
        for name in ("/model.safetensors", ".run/losses.csv"):
            first, second = (tmp_path / f"{out.name}{name}" for out in (whole, broken))
            assert first.read_bytes() == second.read_bytes()
        return broken

    return check
