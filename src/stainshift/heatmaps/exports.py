"""The files that a heatmap is exported to."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from stainshift.core.errors import OutputError
from stainshift.core.output import atomic_output, require_free, require_not_input
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overview import write_overview
from stainshift.heatmaps.palette import class_colours
from stainshift.heatmaps.store import write_store
from stainshift.models.calls import call_names, calls
from stainshift.slides.formats import is_saved_heatmap
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide, slide_stem

SUFFIXES = (".csv", ".geojson", ".png", ".zarr")
_RING = ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))


def export_paths(folder: Path, stem: str) -> list[Path]:
    return [folder / f"{stem}{suffix}" for suffix in SUFFIXES]


def require_exportable(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if path.is_dir() and any(path.iterdir()) and not is_saved_heatmap(path):
            raise OutputError(
                f"{path} is not a heatmap, so it is not replaced. Choose another folder."
            )
        require_free(path, overwrite)


def export_heatmap(
    heatmap: Heatmap,
    folder: str | PathLike[str],
    slide: Slide | None = None,
    *,
    stem: str | None = None,
    shown_class: str | None = None,
    thumbnail: RGB | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write all four files, or none. The picture shows `slide`, or its `thumbnail`."""
    stem = stem or (slide.name if slide else slide_stem(Path(heatmap.provenance["slide"])))
    paths = export_paths(Path(folder), stem)
    require_exportable(paths, overwrite)
    if slide:
        require_not_input(paths, [slide.path])
    if shown_class:
        heatmap = replace(heatmap, provenance=heatmap.provenance | {"shown_class": shown_class})
    writers: list[Callable[[Path], object]] = [
        lambda path: heatmap.to_dataframe().to_csv(path, index=False),
        lambda path: _write_geojson(heatmap, path),
        lambda path: write_overview(heatmap, path, slide.thumbnail() if slide else thumbnail),
        lambda path: write_store(heatmap, path),
    ]
    with ExitStack() as outputs:
        # The last to be entered is the first to be moved into place. That is the table, which
        # Windows refuses to replace while it is open in Excel.
        for write, path in reversed(list(zip(writers, paths, strict=True))):
            write(outputs.enter_context(atomic_output(path, overwrite)))
    return paths


def _write_geojson(heatmap: Heatmap, path: Path) -> None:
    """One QuPath tile for each patch. QuPath measures from the corner of the scanned bounds."""
    cells, side = heatmap.scored_cells, heatmap.grid.patch
    corners = heatmap.grid.corners(cells) - (heatmap.bounds.x, heatmap.bounds.y)
    values = heatmap.probabilities[tuple(cells.T)]
    names = call_names(heatmap.classes)
    classes = [
        {"name": name, "color": list(bytes.fromhex(colour[1:]))}
        for name, colour in zip(names, class_colours(names), strict=True)
    ]
    keys = (json.dumps(f"prob_{name}").replace("%", "%%") for name in heatmap.classes)
    # One template for all: json.dumps would take a twentieth of a small model's time.
    feature = (
        '{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": '
        "[[[%d, %d], [%d, %d], [%d, %d], [%d, %d], [%d, %d]]]}, "
        '"properties": {"objectType": "tile", "isLocked": true, "classification": %s, '
        f'"measurements": {{{", ".join(f"{key}: %.6f" for key in keys)}}}}}}}'
    )
    kinds, ring = [json.dumps(each) for each in classes], side * np.array(_RING)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, call in enumerate(calls(values)):
            points = (corners[index] + ring).ravel().tolist()
            file.write(",\n" if index else "\n")
            file.write(feature % (*points, kinds[call], *values[index].tolist()))
        file.write("\n]}\n")
