"""Outlines drawn in the viewer, kept as a table and GeoJSON files that training can read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shapely import Geometry

from stainshift.core.errors import OptionError
from stainshift.core.output import numbered, write_table
from stainshift.data.annotations import areas_by_class, geojson, read_annotations
from stainshift.data.annotations.outlines import Outline
from stainshift.data.loading import load_data
from stainshift.slides.formats import open_slide
from stainshift.slides.slide import Slide


def add_outlines(folder: Path, slide: Slide, drawn: Mapping[str, Sequence[Geometry]]) -> Path:
    """Adds to what the folder already holds of that slide. Returns the table."""
    if not drawn:
        raise OptionError("Nothing is drawn yet. Outline an area on the slide first.")
    if ignored := next(filter(geojson.is_ignored, drawn), None):
        raise OptionError(f"'{ignored}' ends in *, which marks a class to ignore. Rename it.")
    table = next(filter(_is_free, numbered(folder / "slides.csv")))
    items = load_data(table) if table.exists() else []
    rows = {i.path: (i.annotations, i.mpp) for i in items if i.annotations}
    unused = (path for path in numbered(folder / f"{len(rows) + 1}.geojson") if not path.exists())
    path = rows[slide.path][0] if slide.path in rows else next(unused)
    outlines = [Outline(name, area) for name, areas in drawn.items() for area in areas]
    if path.exists():
        outlines += [Outline(*each) for each in read_annotations(path, slide).items()]
    mpp = slide.require_mpp()
    geojson.write(path, areas_by_class(outlines), slide.bounds, overwrite=True)
    rows[slide.path] = path, mpp
    listed = [{"path": p, "annotations": file.name, "mpp": mpp} for p, (file, mpp) in rows.items()]
    write_table(table, listed, overwrite=True)
    return table


def write_outlines(
    folder: Path, slides: Iterable[tuple[Path, float | None, Sequence[Outline]]]
) -> Path:
    """Each slide's path, resolution and outlines, into a new folder. Returns the table."""
    rows: list[dict[str, object]] = []
    for path, mpp, outlines in slides:
        if areas := areas_by_class(outlines):
            slide, file = open_slide(path, mpp), folder / f"{len(rows) + 1}.geojson"
            rows.append({"path": path, "annotations": file.name, "mpp": slide.require_mpp()})
            geojson.write(file, areas, slide.bounds)
    if not rows:
        raise OptionError("Nothing is drawn yet. Outline an area on the slide first.")
    write_table(table := folder / "slides.csv", rows)
    return table


def _is_free(table: Path) -> bool:
    """Writing a table with any other columns again would lose them."""
    return not table.exists() or table.read_bytes().splitlines()[:1] == [b"path,annotations,mpp"]
