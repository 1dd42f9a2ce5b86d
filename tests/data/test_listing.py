import pytest
from PIL import Image
from support import PINK, filled, write_tiff

import stainshift
from stainshift import StainShiftError, load_data
from stainshift.core.identity import FIGURE_MARK


def names(data):
    return [item.path.name for item in load_data(data)]


def table(folder, text):
    (folder / "t.csv").write_text(text, "utf-8")
    return folder / "t.csv"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "slides" / "z").mkdir(parents=True)
    write_tiff(tmp_path / "slides" / "z" / "known.tif", filled(16, 16, PINK), mpp=0.25)
    write_tiff(tmp_path / "slides" / "z" / "unknown.tif", filled(16, 16, PINK), mpp=None)
    return tmp_path / "slides"


def test_a_given_resolution_fills_in_for_many_slides_and_wins_for_one(folder):
    def used(data, **options):
        return [item.open().mpp for item in load_data(data, 2, **options)]

    rows = table(folder, "path,mpp\nz/known.tif,\nz/unknown.tif,1\n")
    assert (used(folder), used(rows), used(folder / "z" / "known.tif")) == (
        [0.25, 2],
        [0.25, 1],
        [2],
    )
    assert used(folder, force_mpp=True) == used(rows, force_mpp=True) == [2, 2]
    assert [item.given_mpp() for item in load_data(folder, 2)] == [None, 2]
    with pytest.raises(StainShiftError, match="40x scan"):
        load_data(folder, 40)


def test_links_neither_abort_nor_double_a_folder_nor_change_its_labels(folder):
    write_tiff(folder.parent / "beside.tif", filled(16, 16, PINK))
    links = {"a": "z", "here": ".", "up": "..", "z/up": "..", "loop": "loop", "gone": "nowhere"}
    for name, target in (links | {"copy.tif": "z/known.tif"}).items():
        (folder / name).symlink_to(target)
    found = [(item.path.name, item.label) for item in load_data(folder)]
    assert found == [("known.tif", "z"), ("unknown.tif", "z")]


@pytest.mark.parametrize("target", ["nowhere.tif", "lost.tif"])
def test_a_link_to_a_lost_slide_fails_alone_and_by_name(folder, target):
    (folder / "lost.tif").symlink_to(target)
    lost, *others = load_data(folder)
    assert len(others) == 2
    with pytest.raises(StainShiftError, match=r"lost\.tif does not exist"):
        lost.open()


def test_rows_of_one_file_are_joined_unless_they_contradict_each_other(folder):
    (folder / "link.tif").symlink_to("z/known.tif")
    rows = f"path,label,patient\nz/known.tif,a,\n./z/../z/known.tif,A,\n{folder}/link.tif,,7\n"
    (item,) = load_data(table(folder, rows))
    assert (item.path.name, item.label, item.patient) == ("known.tif", "a", "7")
    with pytest.raises(StainShiftError, match=r"known\.tif twice.*label 'a' and with 'b'"):
        load_data(table(folder, rows + "link.tif,b,\n"))


@pytest.mark.parametrize(
    "row", ["Total,,n=2", "SUM:,2", "Grand total (2 slides)", ",Total,0.5", "2,Summe", "2 slides"]
)
def test_a_row_of_totals_is_no_path_but_a_missing_file_still_is(folder, row):
    rows = f"path,label,mpp\nz/known.tif,Total\ntotal.svs\nsum-1\ntotal/a\n{row}\n"
    assert names(table(folder, rows)) == ["known.tif", "total.svs", "sum-1", "a"]


@pytest.mark.parametrize("marker", ["run.json", "study.json"])
def test_pictures_of_runs_and_studies_count_only_when_their_folder_is_named(folder, marker):
    (folder / "out" / "pictures").mkdir(parents=True)
    (folder / "out" / marker).touch()
    (folder / "out" / "pictures" / "1.png").touch()
    assert (names(folder), names(folder / "out")) == (["known.tif", "unknown.tif"], ["1.png"])


def test_restained_files_are_input_only_where_they_are_named(folder, tmp_path):
    stainshift.write_synthetic_slide(tmp_path / "elsewhere.tif", 400, 400)
    (made,) = stainshift.restain(tmp_path / "elsewhere.tif", folder / "out", reference="centre-0")
    assert names(folder) == ["known.tif", "unknown.tif"]
    assert names(folder / "out") == names(made) == [made.name]


def test_a_figure_is_no_tile(folder):
    Image.new("RGB", (9, 9)).save(folder / "figure.jpg", comment=FIGURE_MARK)
    assert names(folder) == ["known.tif", "unknown.tif"]


def test_a_table_may_have_rules_and_units(folder):
    rows = table(folder, "path,mpp\n---,---\na.tif,0.5 µm/px\nb.tif,\uff10.25\n```\n")
    assert [item.mpp for item in load_data(rows)] == [0.5, 0.25]
