import csv

import pytest

from stainshift.core.errors import OutputError, OutputExistsError
from stainshift.core.output import atomic_output, write_table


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
        (tmp_path / name / inside).touch()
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
