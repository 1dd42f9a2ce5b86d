import pytest
from support import write_tiff

import stainshift


@pytest.fixture
def cohort(tmp_path, labs):
    """A table of two slides that differ in patient, tissue, size and resolution."""
    (folder := tmp_path / "data").mkdir()
    write_tiff(folder / "slide-alpha.tiff", labs["lab-a"], mpp=1.0)
    write_tiff(folder / "slide-omega.tiff", labs["lab-c"][:600, :800], mpp=1.25)
    rows = ["path,patient,tissue", "slide-alpha.tiff,Novak,colon", "slide-omega.tiff,Quist,breast"]
    (folder / "cohort.csv").write_text("\n".join(rows))
    return folder / "cohort.csv"


@pytest.fixture
def study(tmp_path, cohort):
    """12 test pairs, 3 repeats and 4 controls. Its key is key.json, beside it."""
    paths = tmp_path / "study", tmp_path / "key.json"
    return stainshift.new_review(cohort, *paths, ["macenko", "reinhard"], tiles=6, side=64, seed=1)
