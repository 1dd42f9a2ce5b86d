import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import platformdirs
import pytest
import shapely
from support import ROOT

import stainshift
from stainshift.samples.downloads import Download

SAMPLES = ROOT / "sample_data"


def agreement(item, model):
    """Among patches that lie wholly in one annotation, the share called by its name."""
    table = stainshift.heatmap(item.open(), model).to_dataframe()
    calls = table.filter(like="prob_").idxmax(axis=1).str.removeprefix("prob_")
    patches = shapely.box(
        table.minx, table.miny, table.minx + table.width, table.miny + table.height
    )
    is_right = []
    for feature in json.loads(item.annotations.read_text())["features"]:
        inside = shapely.contains(shapely.geometry.shape(feature["geometry"]), patches)
        is_right += list(calls[inside] == feature["properties"]["classification"])
    return np.mean(is_right)


def test_the_demo_model_fits_the_cohort_and_the_one_lab_model_shows_a_shift():
    items = stainshift.load_data(SAMPLES / "cohort.csv")
    demo, one_lab = map(stainshift.load_classifier, ("demo", "demo-one-lab"))
    assert min(agreement(item, demo) for item in items) > 0.93
    home, *away = (agreement(item, one_lab) for item in items[::3])
    assert home > 0.93
    assert min(away) < 0.75


def test_the_cohort_is_small():
    assert sum(path.stat().st_size for path in SAMPLES.rglob("*") if path.is_file()) <= 10_000_000


def test_the_generator_is_seeded(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        stainshift.write_synthetic_slide(tmp_path / f"{name}.tiff", 500, 301, seed=seed)
    a, b, c = (stainshift.open_slide(tmp_path / f"{name}.tiff").thumbnail() for name in "abc")
    assert a.shape == (301, 500, 3)
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_a_download_is_checked_and_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.svs").write_bytes(b"slide")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.svs"
        with pytest.raises(stainshift.StainShiftError, match="SHA256"):
            Download(url, "0" * 64).fetch()
        assert not list(tmp_path.glob("cache/**/a.svs"))
        download = Download(url, hashlib.sha256(b"slide").hexdigest())
        download.fetch()
        server.shutdown()
    assert download.fetch().read_bytes() == b"slide"
