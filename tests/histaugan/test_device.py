import pickle

import numpy as np
import pytest
import torch
from support import write_tiff

import stainshift
from stainshift.histaugan import model
from stainshift.methods import fitter
from stainshift.samples.cohort import sample_slide

RGB = stainshift.open_slide(sample_slide("lab-b")).read(900, 700, 96, 96)


@pytest.fixture
def paper(published_file):
    return {"gan": published_file, "domain": "centre-0"}


def test_a_worker_renders_on_its_own_gpu_and_the_client_claims_none(monkeypatch, paper):
    asked = []
    monkeypatch.setattr(model, "own_device", lambda name: asked.append(name) or "cpu")
    monkeypatch.setattr(model, "gpu_count", lambda name: 2 * (name == "cuda"))
    fit = fitter("histaugan", device="cuda", reference=RGB, **paper)
    fit.on_cpu()(RGB)
    assert set(asked) == {"cpu"} and fit.gpu_count() == 2
    pickle.loads(pickle.dumps(fit))(RGB)
    assert asked[-1] == "cuda"
    assert fitter("histaugan", device="cuda", domain="centre-0").gpu_count() == 0


def test_a_device_that_cannot_be_used_is_named(tmp_path, paper):
    source = write_tiff(tmp_path / "in.tiff", RGB, mpp=0.25)
    with pytest.raises(stainshift.StainShiftError, match="device 'cuda:99'"):
        stainshift.restain(source, tmp_path / "a.png", "histaugan", device="cuda:99", **paper)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_workers_on_any_device_give_the_result_of_the_cpu(tmp_path, paper, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    source = write_tiff(tmp_path / "in.tiff", RGB, mpp=0.25)
    [result] = stainshift.restain(
        source, tmp_path / "a.png", "histaugan", device=device, workers=1, **paper
    )
    expected = fitter("histaugan", device="cpu", **paper)(source)(RGB)
    assert np.abs(stainshift.open_slide(result).read(0, 0, 96, 96).astype(int) - expected).max() < 2
