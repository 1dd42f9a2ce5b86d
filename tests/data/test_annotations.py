import gzip
import json
import zipfile
from types import SimpleNamespace

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import REAL, darkness_model, needs_real_data

import stainshift
from stainshift import StainShiftError, load_data, open_slide, read_annotations
from stainshift.data.annotations import annotations_beside, files, geojson
from stainshift.data.annotations.outlines import Outline
from stainshift.data.drawn import write_outlines
from stainshift.slides.geometry import Box


def slide(side=1000, bounds=None):
    extent = Box(0, 0, side, side)
    return SimpleNamespace(
        path="a.svs", bounds=bounds or extent, levels=[SimpleNamespace(extent=extent)]
    )


def square(x, y, side):
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


def feature(name, /, *rings, **properties):
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}
    properties |= {"classification": {"name": name}} if name else {}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def qupath(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})


def asap(*outlines):
    text = ""
    for group, points in outlines:
        rows = [f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(points)]
        text += f'<Annotation Type="Polygon" PartOfGroup="{group}">'
        text += f"<Coordinates>{''.join(rows[1::2] + rows[::2])}</Coordinates></Annotation>"
    return f"<ASAP_Annotations><Annotations>{text}</Annotations></ASAP_Annotations>"


def imagescope(name, *regions):
    text = ""
    for attributes, points in regions:
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        text += f"<Region {attributes}><Vertices>{vertices}</Vertices></Region>"
    layer = f'<Annotation Name="{name}"><Regions>{text}</Regions></Annotation>'
    return f"<Annotations>{layer}</Annotations>"


def read(folder, text, on=None):
    path = folder / ("a.xml" if text.startswith("<") else "a.geojson")
    path.write_text("\ufeff" + text, encoding="utf-8")
    return read_annotations(path, on or slide())


def sizes(areas):
    return {name: area.area for name, area in areas.items()}


def in_every_format(outer, hole):
    return [
        qupath(feature("Nécrose", outer, hole)),
        qupath(feature("Nécrose", outer), feature("Ignore*", hole)),
        asap(("Nécrose", outer), ("Exclusion", hole)),
        imagescope("Nécrose", ('NegativeROA="1"', hole), ('NegativeROA="0"', outer)),
    ]


@given(*[st.integers(0, 800)] * 2, st.integers(10, 300), st.integers(1, 7))
def test_every_format_gives_the_same_area_with_its_hole(tmp_path_factory, x, y, side, inner):
    outer, hole, folder = (
        square(x, y, side),
        square(x + 2, y + 1, inner),
        tmp_path_factory.mktemp("a"),
    )
    for text in in_every_format(outer, hole):
        ((name, area),) = read(folder, text).items()
        assert name == "Nécrose" and area.equals(shapely.Polygon(outer, [hole]))


@given(st.lists(st.tuples(*[st.integers(0, 99)] * 2), min_size=3, max_size=12))
def test_any_scribble_gives_valid_areas_that_do_not_overlap(tmp_path_factory, points):
    text = asap(("a", points), ("b", square(20, 20, 40)))
    areas = list(read(tmp_path_factory.mktemp("a"), text).values())
    assert shapely.is_valid(areas).all()
    assert shapely.union_all(areas).area == pytest.approx(shapely.area(areas).sum())


def test_the_inner_outline_wins_and_letter_case_does_not_count(tmp_path):
    outlines = ("normal", square(10, 10, 10)), ("tumour", square(0, 0, 100))
    text = asap(*outlines, (" TUMOUR", square(200, 0, 200)), ("None", square(0, 0, 900)))
    assert sizes(read(tmp_path, text)) == {"normal": 100, "tumour": 9900 + 40_000}


def test_decimal_commas_and_imagescopes_other_shapes(tmp_path):
    assert sizes(read(tmp_path, asap(("a", [(0, 0), ("10,5", 0), (0, 2)])))) == {"a": 10.5}
    for kind, area in ((1, 800), (2, 628.3)):
        regions = (f'Type="{kind}"', [(0, 0), (40, 20)]), ('Type="4"', square(50, 50, 9))
        found = sizes(read(tmp_path, imagescope("a", *regions)))
        assert found == {"a": pytest.approx(area, rel=1e-3)}


def test_qupath_measures_from_the_scanned_bounds_and_xml_does_not(tmp_path):
    scan, ring = slide(bounds=Box(300, 200, 500, 500)), square(0, 0, 10)
    areas = read(tmp_path, qupath(feature("a", ring)), scan)
    assert areas["a"].bounds == (300, 200, 310, 210)
    assert read(tmp_path, asap(("a", ring)), scan)["a"].bounds == (0, 0, 10, 10)
    geojson.write(tmp_path / "b.geojson", areas, scan.bounds)
    assert read_annotations(tmp_path / "b.geojson", scan)["a"].equals(areas["a"])


def test_qupath_names_count_only_without_classes_and_cells_never(tmp_path):
    named = [feature(None, square(x, 0, 10), name=name) for x, name in ((0, "UT"), (20, "I"))]
    cell = feature("cell", square(2, 2, 2))
    cells = cell | {"id": "PathCellObject"}, feature("cell", square(5, 5, 2), objectType="cell")
    assert sizes(read(tmp_path, qupath(*named, *cells))) == {"I": 100, "UT": 100}
    assert sizes(read(tmp_path, qupath(*named, feature("a", square(0, 0, 5))))) == {"a": 25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "XML entities"),
        ("<a>" * 100_000, "nested"),
        ("[" * 100_000, "nested"),
        ("<svg/>", "neither ASAP's nor ImageScope's"),
        ("<Annotations>", "not a valid annotation file"),
        ("", "not a valid annotation file"),
        ('{"a": 1}', "does not hold GeoJSON features"),
        (asap(("a", [(0, 0), (9, "nan"), (9, 9)])), "not a number"),
        (qupath(feature("a", square(0, 0, 10**12))), "not a number within"),
        (qupath(feature("a", square(0, 0, 10**400))), "not a valid annotation file"),
        (qupath(feature("a", square(2000, 0, 9))), "outside a.svs"),
        (asap(("a", square(0, 0, 99)), ("a", square(5000, 0, 99))), "1 of its 2 outlines"),
        (asap(("a", square(900, 900, 4000))), "another slide's file"),
        (qupath(feature("a", square(0, 0, 9), objectType="detection")), "only detections"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_bad_file_is_refused_with_its_fault(tmp_path, text, message):
    with pytest.raises(StainShiftError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("other", [(900, 900, 250), (-2000, -2000, 5000), (5000, 0, 20)])
def test_an_outline_may_cross_the_edge_enclose_the_slide_or_be_a_small_stray(tmp_path, other):
    assert {*read(tmp_path, asap(("a", square(0, 0, 99)), ("b", square(*other))))} == {"a", "b"}


def test_drawn_outlines_add_up_in_a_table_for_training(tmp_path, spotted):
    drawn_on = open_slide(spotted, mpp=2)
    boxes = ("a", (0, 0, 50, 50)), ("a", (60, 0, 70, 10)), ("b", (0, 0, 5, 5))
    outlines = [Outline(name, shapely.box(*box)) for name, box in boxes]
    slides = (spotted, 2, outlines), (tmp_path / "not-drawn-on.svs", None, [])
    (item,) = load_data(write_outlines(tmp_path / "drawn", slides))
    assert (item.path, item.mpp) == (spotted, 2)
    assert sizes(read_annotations(item.annotations, drawn_on)) == {"a": 2575, "b": 25}


@needs_real_data
@pytest.mark.parametrize(
    ("name", "classes", "parts"),
    [("asap.xml", ["benign", "malignant"], 4), ("qupath-0.5.geojson", ["I", "UT"], 3)],
)
def test_files_that_the_programs_wrote(name, classes, parts):
    areas = read_annotations(REAL / "annotations" / name, slide(100_000))
    assert list(areas) == classes
    assert len(shapely.get_parts(list(areas.values()))) == parts


def test_annotations_nested_in_a_core_are_read_and_the_core_is_not(tmp_path):
    def feature(kind, side, **properties):
        geometry = shapely.geometry.mapping(shapely.box(0, 0, side, side))
        return {"type": "Feature", "id": kind, "geometry": geometry, "properties": properties}

    inner = feature("PathAnnotationObject", 10, classification="tumour")
    core = feature("TMACoreObject", 50, classification="core", childObjects=[inner])
    (tmp_path / "a.geojson").write_text(json.dumps([core]))
    areas = read_annotations(tmp_path / "a.geojson", slide())
    assert {name: area.area for name, area in areas.items()} == {"tumour": 100}


TUMOUR = qupath(feature("tumour", square(0, 0, 10)))


def save(path, text=TUMOUR, member="export/a.GeoJSON"):
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, text)
            archive.writestr(f"__MACOSX/._{len(member)}.geojson", "\0")
    else:
        path.write_bytes((gzip.compress if path.suffix.lower() == ".gz" else bytes)(text.encode()))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.geojson.zip", "a.geojson.gz", "A.JSON.GZ", "a.gz"])
def test_a_compressed_file_gives_the_same_areas_or_says_that_it_is_cut_off(tmp_path, name):
    path = save(tmp_path / name)
    assert sizes(read_annotations(path, slide())) == {"tumour": 100}
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(StainShiftError, match=f"{name} cannot be read: [A-Z]"):
        read_annotations(path, slide())


@pytest.mark.parametrize("name", ["a.zip", "a.xml.gz"])
def test_xml_may_be_compressed_too(tmp_path, name):
    path = save(tmp_path / name, asap(("tumour", square(0, 0, 10))), "a.xml")
    assert sizes(read_annotations(path, slide())) == {"tumour": 100}


@pytest.mark.parametrize("name", ["a.zip", "a.geojson.gz", "a.geojson"])
def test_the_size_limit_holds_for_what_is_unpacked(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with pytest.raises(StainShiftError, match="limit of 1 MB"):
        read_annotations(save(tmp_path / name, TUMOUR + " " * 2**20), slide())


def test_a_zip_of_several_slides_outlines_is_not_guessed_at(tmp_path):
    path = save(save(tmp_path / "a.zip"), member="b.geojson")
    with pytest.raises(StainShiftError, match="but holds 2"):
        read_annotations(path, slide())


@pytest.mark.parametrize(
    ("image", "name", "is_found"),
    [
        ("a.ome.tiff", "a.geojson", True),
        ("a.OME.TIF", "A.ome.GeoJSON", True),
        ("a.ome.zarr", "a.zip", True),
        ("a.svs", "a.svs.geojson.gz", True),
        ("a [1].2.svs", "a [1].2.json", True),
        ("a.2.svs", "a.geojson", False),
        ("a.ome.tiff#2", "a-scene-2.geojson", True),
        ("a.ome.tiff#2", "a.ome.tiff#2.geojson", True),
        ("a.ome.tiff#2", "a.ome.geojson", False),
        ("a.ome.tiff#2", "a-scene-1.geojson", False),
    ],
)
def test_the_file_beside_a_slide(tmp_path, image, name, is_found):
    path = save(tmp_path / name)
    assert annotations_beside(tmp_path / image) == (path if is_found else None)


def test_heatmaps_and_a_scanners_files_beside_a_slide_are_not_annotations(tmp_path, spotted):
    stainshift.export_heatmap(stainshift.heatmap(spotted, darkness_model()), tmp_path)
    save(tmp_path / "spotted.xml", "<Scan/>")
    save(tmp_path / "spotted.zip", member="spotted.tiff")
    assert (tmp_path / "spotted.geojson").exists() and annotations_beside(spotted) is None
    path = save(tmp_path / "spotted.json")
    assert annotations_beside(spotted) == path


def test_qupaths_ignored_classes_are_no_classes(tmp_path):
    def around(tumour):
        others = ("Region*", 0, 500), ("Region*", 50, 9), ("Other*", 0, 300), ("Fold*", 0, 10)
        return qupath(tumour, *(feature(name, square(x, 0, side)) for name, x, side in others))

    ring = square(0, 0, 100)
    for tumour in (feature("tumour", ring), feature(None, ring, name="tumour")):
        assert sizes(read(tmp_path, around(tumour))) == {"tumour": 9900}
    assert sizes(read(tmp_path, around(feature(None, ring)))) == {"annotated": 9900}


@pytest.mark.parametrize(
    ("name", "of_layer", "of_region", "expected"),
    [
        ("", 'Name="Description" Value="tumour"', 'Name="0" Value=""', "tumour"),
        ("Layer 1", 'Name="Description" Value="by me"', 'Name="0" Value="tumour"', "tumour"),
        ("", 'Name="tumour" Value=""', "", "tumour"),
        ("tumour", 'Name="Description" Value="by me"', 'Value="3"', "tumour"),
        ("", 'Name="Description" Value=""', "", "layer 1"),
    ],
)
def test_imagescopes_class_may_be_in_an_attribute(tmp_path, name, of_layer, of_region, expected):
    text = imagescope(name, ("", square(0, 0, 10)))
    for tag, attribute in (("<Regions>", of_layer), ("<Vertices>", of_region)):
        text = text.replace(tag, f"<Attributes><Attribute {attribute}/></Attributes>{tag}")
    assert sizes(read(tmp_path, text)) == {expected: 100}
