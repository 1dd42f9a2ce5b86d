import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from support import darkness_model

import stainshift
from stainshift import Normalisation
from stainshift.compare import predictions
from stainshift.compare.panes import Comparison, GanSettings, PaneSettings
from stainshift.compare.targets import Target
from stainshift.core.bundled import bundled_classifiers, sample_folder
from stainshift.core.progress import finish
from stainshift.histaugan.config import find_gan
from stainshift.models.normalisation import resolved
from stainshift.samples.cohort import sample_slide


@pytest.fixture(scope="module")
def pale():
    return stainshift.open_slide(sample_slide("lab-b"))


def test_normalising_to_its_training_data_rescues_the_one_lab_model(pale):
    robust = stainshift.heatmap(pale, "demo")
    plain, rescued = (
        stainshift.heatmap(pale, "demo-one-lab", normalise=n) for n in (None, "macenko")
    )
    assert predictions.flipped_share(plain, robust) > 0.5
    assert predictions.flipped_share(rescued, robust) < 0.15
    assert rescued.provenance["normalise"]["method"] == "macenko"


def test_an_ensemble_averages_logits_not_probabilities(pale):
    model, references = darkness_model(), ["centre-1", "centre-2"]
    patches = pale.read(1300, 700, 32, 320).reshape(10, 32, 32, 3)
    each = [
        model.head.logits(model.encoder(stainshift.fit_stain(pale, r)(patches))) for r in references
    ]
    result = model.for_slide(pale, Normalisation("macenko", references))(patches)
    assert np.allclose(result, softmax(np.mean(each, axis=0), axis=1), atol=1e-6)
    assert not np.allclose(result, softmax(each, axis=2).mean(axis=0), atol=0.05)


def test_an_ensemble_is_a_seeded_draw_of_source_slides():
    model = stainshift.load_classifier("colon-tissue")
    a, b, c = (resolved(Normalisation(ensemble=3, seed=s), model).references for s in (0, 0, 1))
    assert a == b != c and len(set(a)) == 3
    assert (
        len(resolved(Normalisation("spcn", [sample_folder() / "lab-a"], 3), model).references) == 3
    )
    with pytest.raises(stainshift.StainShiftError, match="from 10 source slides"):
        resolved(Normalisation(ensemble=11), model)


def test_a_model_without_a_profile_says_how_to_add_one(tmp_path, command):
    folder = shutil.copytree(bundled_classifiers()["demo"], tmp_path / "m")
    config = json.loads((folder / "config.json").read_text())
    del config["stainshift"]
    (folder / "config.json").write_text(json.dumps(config | {"notes": None, "mine": [1]}))
    run = (
        "heatmap",
        sample_slide("lab-b"),
        "--model",
        folder,
        "--out",
        tmp_path / "o",
        "--ensemble",
        2,
    )
    assert "stainshift context" in command(*run)[1]
    assert command("context", folder, sample_folder() / "lab-a")[0] == 0
    assert (
        json.loads((folder / "config.json").read_text()).items()
        >= (config | {"notes": None, "mine": [1]}).items()
    )
    assert command(*run)[0] == 0


def test_the_sweep_tells_a_stain_dependent_model_from_a_robust_one(pale):
    home = Target.of("demo-one-lab")
    flipped = {}
    for name in ("demo", "demo-one-lab"):
        model = stainshift.load_classifier(name)
        work = predictions.iter_sweep(
            Comparison(pale), model, ["original", "spcn"], PaneSettings(home, home), "strength"
        )
        flipped[name] = finish(work).flipped("spcn")
    assert flipped["demo-one-lab"][0] == 0 and flipped["demo-one-lab"][-1] > 0.5
    assert flipped["demo"].max() < flipped["demo-one-lab"].max() / 3


def test_the_figure_and_the_profile_by_command(tmp_path, command):
    assert command("profile", sample_slide("lab-c"), "--out", tmp_path / "c.json")[0] == 0
    run = (
        "compare",
        sample_slide("lab-b"),
        "--reference",
        tmp_path / "c.json",
        "--region",
        800,
        500,
        400,
        400,
    )
    assert command(*run, "--method", "reinhard", "--out", tmp_path / "a.png")[0] == 0
    left, right = np.array_split(np.asarray(Image.open(tmp_path / "a.png"))[..., 0], 2, axis=1)
    assert left.mean() > right.mean() + 30
    assert command(*run, "--out", tmp_path / "a.svg")[0] == 0
    labels = "Original", "Macenko → c", "SPCN → c", "HistAuGAN → near c", "100 µm"
    assert all(text in (tmp_path / "a.svg").read_text() for text in labels)


def test_every_pane_aims_at_the_one_target(pale):
    """Also where only HistAuGAN knows it, or where HistAuGAN does not."""
    comparison, gan = Comparison(pale), GanSettings("camelyon17", find_gan("camelyon17")[1])
    targets = Target("centre-4", domain="centre-4"), Target.of(sample_slide("lab-a"))
    tissue, means = comparison.sample.pixels[None], []
    for target in targets:
        settings = PaneSettings(target, target, gan=gan)
        restainers = (comparison.restainer(p, settings) for p in ("macenko", "spcn", "histaugan"))
        means += [restain(tissue).mean(axis=(0, 1)) for restain in restainers]
    from_macenko = np.linalg.norm(np.array(means)[:, None] - [means[0], means[3]], axis=-1)
    assert from_macenko.argmin(axis=1).tolist() == [0, 0, 0, 1, 1, 1]
