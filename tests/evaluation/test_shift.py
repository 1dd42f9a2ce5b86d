import re

import numpy as np
import pytest
from support import PINK, REAL, filled, needs_real_data

import stainshift
from stainshift.cohorts.items import Item
from stainshift.evaluation.diversity import colour_features, local_diversity, mixing
from stainshift.samples.cohort import sample_slide


def test_local_diversity_is_shannons_equitability():
    domains = np.array([0, 0, 1, 1])
    assert local_diversity(np.array([[0, 1], [2, 3]]), domains) == 0
    assert local_diversity(np.array([[0, 2], [0, 1]]), domains) == pytest.approx(0.5)


def test_five_labs_that_mix_perfectly_reach_the_ceiling_of_0_85():
    result = mixing(np.random.default_rng(0).normal(size=(500, 13)), np.arange(500) % 5)
    assert result.ceiling == pytest.approx(0.85, abs=0.01)
    assert result.diversity == pytest.approx(result.ceiling, abs=0.03)


def test_there_are_thirteen_features():
    (features,) = colour_features(filled(96, 96, PINK)[None])
    assert len(features) == 13 and np.allclose(features[:3] * 255, PINK)


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    sites = {"lab-b": "<script>x</script>", "lab-c": "C & D"}
    items = [Item(sample_slide(lab), site=site) for lab, site in sites.items()]
    result = stainshift.shift(items, tmp_path / "r.html", augmentations=["histaugan"])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert {source[:5] for source in re.findall(r'src="([^"]*)', page)} == {"data:"}
    before, after = (variant.mixing for variant in result.variants.values())
    assert before.diversity < 0.2 and after.diversity > 0.8 * after.ceiling
    assert f"{after.diversity:.3f}" in page


@needs_real_data
def test_on_real_centres_histaugan_mixes_better_than_hsv(tmp_path, command):
    items = [item for item in stainshift.load_data(REAL / "camelyon17") if "tile" in item.path.name]
    (tmp_path / "t.csv").write_text(
        "path,site\n" + "".join(f"{i.path},{i.folder}\n" for i in items)
    )
    augment = "--augment", "hsv", "--augment", "histaugan-mix"
    _, printed = command("shift", tmp_path / "t.csv", *augment, "--out", tmp_path / "r.html")
    none, hsv, gan = map(float, re.findall(r"mixing (\S+)", printed))
    assert none < hsv < gan and gan > 0.8
