"""Outlines drawn in the viewer, kept as a table and GeoJSON files that training can read."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from stainshift.core.errors import OptionError
from stainshift.core.output import write_table
from stainshift.data.annotations import areas_by_class, geojson
from stainshift.data.annotations.outlines import Outline
from stainshift.slides.formats import open_slide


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
