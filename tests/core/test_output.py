import csv
import os

import pytest
import torch

from stainshift.core.errors import OutputError, OutputExistsError
from stainshift.core.output import (
    OutputInUseError,
    atomic_output,
    remove_drafts,
    side_file,
    write_table,
)
from stainshift.training.runs import RunFolder


def test_a_failure_keeps_the_old_file_and_leaves_no_scraps(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(OutputError, match=r"a\.csv.*No space"), atomic_output(path, True) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OutputExistsError), atomic_output(tmp_path / "a") as draft:
        draft.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


def test_overwrite_replaces_a_store_but_never_a_users_folder(tmp_path):
    for name, inside in (
        ("store", "zarr.json"),
        ("thesis", "chapter.docx"),
        ("thesis", "model.safetensors"),
    ):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / inside).write_text('{"attributes": {"stainshift": {}}}')
    with atomic_output(tmp_path / "store", True) as draft:
        draft.mkdir()
    assert not any((tmp_path / "store").iterdir())
    with pytest.raises(OutputError, match="other files"), atomic_output(tmp_path / "thesis", True):
        pass


def test_text_never_becomes_a_formula(tmp_path):
    write_table(tmp_path / "t.csv", [{"name": "=1+1", "size": -2}, {"@x": "a,b"}])
    with open(tmp_path / "t.csv") as file:
        assert list(csv.reader(file)) == [
            ["name", "size", "'@x"],
            ["'=1+1", "-2", ""],
            ["", "", "a,b"],
        ]


@pytest.mark.parametrize(
    "files",
    [
        {"zarr.json": "{}"},
        {".zattrs": '{"stainshift": {}}', "labels": ""},
        {"config.json": '{"architecture": "resnet18"}', "model.safetensors": ""},
    ],
)
def test_overwrite_spares_another_programs_store_or_model(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(OutputError, match="other files"), atomic_output(tmp_path, True):
        pass


def test_a_file_beside_a_page_is_replaced_only_if_it_was_written_with_it(tmp_path):
    page, table = tmp_path / "r.html", tmp_path / "r.csv"
    page.touch(), table.write_text("ours")
    assert side_file(table, page, "ours") == table
    assert side_file(table, page, "other").name == "r-2.csv"
    os.utime(table, (0, page.stat().st_mtime + 60))
    assert side_file(table, page, "ours").name == "r-2.csv"


def test_only_a_dead_process_loses_its_drafts(tmp_path):
    (tmp_path / ".stainshift-0123456789ab").mkdir()
    with atomic_output(tmp_path / "a") as draft:
        remove_drafts(tmp_path)
        draft.touch()
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.fixture
def refusals(monkeypatch):
    """How many more renames onto an existing file are refused, as on Windows while it is open."""
    left, replace = [0], os.replace

    def refusing(source, target):
        if os.path.exists(target) and left[0]:
            left[0] -= 1
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr("stainshift.core.output._RETRY_SECONDS", 0)
    return left


def test_an_open_file_is_waited_for_and_a_result_is_never_lost(tmp_path, refusals):
    (path := tmp_path / "t.csv").touch()
    refusals[0] = 10
    write_table(path, [{"a": 1}], overwrite=True)
    refusals[0] = 10**6
    write_table(path, [{"a": 2}], overwrite=True, is_progress=True)
    with pytest.raises(OutputInUseError, match=r"saved as t-2\.csv"):
        write_table(path, [{"a": 3}], overwrite=True)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "t.csv": "a\n1\n",
        "t-2.csv": "a\n3\n",
    }


def test_training_goes_on_while_its_files_are_open(tmp_path, refusals):
    with RunFolder(tmp_path / "m", {}) as run:
        for steps in (1, 2):
            run.plot_curves(history := [{"loss": 1.0}] * steps)
            run.save(torch.nn.Linear(1, 1), {}, history)
            refusals[0] = 10**6
        with pytest.warns(UserWarning, match="losses-2.csv"):
            run.finish()
    assert len((run.path / "losses-2.csv").read_text().splitlines()) == 3
