"""The files that a heatmap is exported to."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

from stainshift.classify.calls import call_names, calls
from stainshift.classify.heatmaps import Heatmap
from stainshift.classify.overview import write_overview
from stainshift.classify.palette import class_colours
from stainshift.classify.store import write_store
from stainshift.core.errors import OutputError
from stainshift.core.output import atomic_output, require_free, require_not_input
from stainshift.slides.formats import is_saved_heatmap
from stainshift.slides.slide import Slide, slide_stem

SUFFIXES = (".csv", ".geojson", ".png", ".zarr")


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
    overwrite: bool = False,
) -> list[Path]:
    """Write all four files, or none. `slide` is drawn under the picture's overlay."""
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
        lambda path: write_overview(heatmap, path, slide.thumbnail() if slide else None),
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
    keys = [f"prob_{name}" for name in heatmap.classes]
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, call in enumerate(calls(values)):
            x, y = corners[index].tolist()
            ring = [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
            measurements = values[index].astype(float).round(6).tolist()
            feature = {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {
                    "objectType": "tile",
                    "isLocked": True,
                    "classification": classes[call],
                    "measurements": dict(zip(keys, measurements, strict=True)),
                },
            }
            file.write((",\n" if index else "\n") + json.dumps(feature))
        file.write("\n]}\n")
