import os
import stat

import pytest

import stainshift
from stainshift.review.private_files import private_output

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def is_shared(path):
    return bool(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))


def test_the_key_and_the_report_are_the_owners_and_the_study_can_be_shared(tmp_path, study):
    stainshift.RatingSession(study, "Simulated").record(0, choice=0)
    (tmp_path / "r.html").write_text("An older report, which anyone could read.")
    stainshift.review_report(study.folder, tmp_path / "key.json", tmp_path / "r.html", True)
    private = {path.name for path in tmp_path.rglob("*") if not is_shared(path)}
    assert private == {"key.json", "r.html", "r-answers.csv"}


def test_the_draft_is_out_of_reach_and_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), private_output(tmp_path / "key.json") as draft:
        draft.write_text("Novak")
        assert not is_shared(draft.parent)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
