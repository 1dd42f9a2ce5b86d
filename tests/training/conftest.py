import errno

import pytest

from stainshift import StainShiftError
from stainshift.core.progress import finish
from stainshift.training import batches, gan, loop, runs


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
