import csv

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import REAL, needs_real_data, noise

from stainshift import StainShiftError, load_data
from stainshift.data.items import Item, output_stems
from stainshift.data.tiles import read_tile

CLEAN = "path,label,patient,mpp\nx/é.png,Tumour,007,0.5\nx/b.png,Tumour,8,0.25\nx/c.png,Tumour,8,\n"


def expected(folder):
    rows = [("é", "007", 0.5), ("b", "8", 0.25), ("c", "8", None)]
    return [Item(folder / "x" / f"{n}.png", "Tumour", patient, mpp=mpp) for n, patient, mpp in rows]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("0.", "0,"),
        "sep=\t\n" + CLEAN.replace(",", "\t"),
        "My cohort, 2026\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("path,label", " PATH , Label").replace("Tumour,007", "TUMOUR ,007"),
        CLEAN.replace("x/", "x\\").replace("8,\n", "8,NA\n"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert load_data(tmp_path / "t.csv") == expected(tmp_path)


def test_a_workbook_with_a_title_and_a_padded_number(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Cohort"], [], ["Path", "Label", "Patient", "MPP"], ["x/é.png", "Tumour", 7, 0.5]):
        book.active.append(row)
    book.active.append(["x/b.png", "Tumour", 8, "0,25"])
    book.active.append(["x/c.png", "Tumour", 8.0])
    book.active["C4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert load_data(tmp_path / "t.xlsx") == expected(tmp_path)


@given(st.from_regex(r'[a-z][a-z,;\t" ]{3,12}[a-z]', fullmatch=True), st.sampled_from(",;\t"))
def test_any_quoted_label_survives(tmp_path_factory, label, separator):
    path = tmp_path_factory.mktemp("t") / "t.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["path", "label"], ["a.png", label]])
    assert load_data(path)[0].label == label


def test_another_encoding_is_named_not_guessed(tmp_path):
    (tmp_path / "t.csv").write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(StainShiftError, match=r"t\.csv is not UTF-8.*`encoding`"):
        load_data(tmp_path / "t.csv")
    assert load_data(tmp_path / "t.csv", encoding="cp1252") == expected(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na,b\n", "no column named 'path'"),
        ("path,mpp\na,fine\n", "row 2: mpp is 'fine'"),
        ("path,mpp\na,0,5\n", "row 2 has more cells"),
        ("path,label\n,b\n", "row 2 has no path"),
        ("path,label,Label\na,b,c\n", "two columns"),
        ('path,label\na,"b\nc,d\n', "cannot be read as a table"),
        ("path\n", "no slides"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(StainShiftError, match=message):
        load_data(tmp_path / "t.csv")


def test_a_folder_skips_strays_and_labels_by_sub_folder(tmp_path):
    names = "a/1.PNG a/deep/2.svs a/._1.PNG a/Thumbs.db b.mrxs b/Slidedat.ini b/p.jpg .git/3.png"
    names += " m.run/run.json m.run/losses.png"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = [(item.path.name, item.label) for item in load_data(tmp_path)]
    assert found == [("1.PNG", "a"), ("2.svs", "a"), ("b.mrxs", None)]


@needs_real_data
def test_a_dicom_folder_is_one_slide():
    assert len(load_data(REAL / "slides")) == 3


def test_only_colliding_stems_get_a_hash(tmp_path):
    items = [Item(tmp_path / name) for name in ("a/x.svs", "b/X.ome.tiff", "y.1.svs", "slides.svs")]
    stems = output_stems(items, reserved=["slides"])
    assert [stem.partition("-")[0] for stem in stems] == ["x", "X", "y.1", "slides"]
    assert ["-" in stem for stem in stems] == [True, True, False, True]
    assert output_stems(items[1::-1]) == stems[1::-1]


def test_a_tile_is_cut_to_the_models_field_of_view(tmp_path):
    Image.fromarray(rgb := noise(100, 80)).save(tmp_path / "a.png")
    tile = Item(tmp_path / "a.png", mpp=0.5).open()
    assert np.array_equal(read_tile(tile, 30, (60, 60)), rgb[20:80, 10:70])
    assert np.array_equal(read_tile(tile, 50, (100, 100))[:, 10:90], rgb)
    with pytest.raises(StainShiftError, match="less than half"):
        read_tile(tile, 200, (60, 60))
