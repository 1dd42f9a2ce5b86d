"""A heatmap's connected areas as merged polygons, with their measures and their files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import shapely
from shapely.affinity import translate

from stainshift.core.errors import DataError, OptionError, option, require_choice
from stainshift.core.output import atomic_output, require_free, table_bytes
from stainshift.heatmaps.cell_shapes import connected_cells, longest_diameter_mm, merged_outline
from stainshift.heatmaps.heatmap import PENDING, Heatmap
from stainshift.heatmaps.palette import is_negative, qupath_classes
from stainshift.heatmaps.spec import RegionsSpec
from stainshift.heatmaps.store import load_heatmap
from stainshift.models.calls import calls
from stainshift.slides.formats import is_saved_heatmap

MEASURES = {
    "area_mm2": "Tissue area mm²",
    "longest_diameter_mm": "Longest diameter mm",
    "mean_probability": "Mean probability",
    "max_probability": "Highest probability",
    "patches": "Patches",
}
_COLUMNS = "region", "class", *MEASURES, "minx", "miny", "maxx", "maxy", "remark"


@dataclass(frozen=True)
class Region:
    """`outline` is in level-0 pixels. `area_mm2` is of its tissue, without glass."""

    name: str
    outline: shapely.Geometry
    area_mm2: float
    longest_diameter_mm: float
    mean_probability: float
    max_probability: float
    patches: int


def find_regions(
    heatmap: Heatmap, name: str | None = None, threshold: float | None = None
) -> list[Region]:
    """The connected areas of one class, or of all that are not negative, the largest first.

    A patch counts for its most likely class or, with `threshold`, for each that reaches it.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise OptionError(f"{option('threshold')} must be from 0 to 1, not {threshold:g}.")
    classes, grid, called = heatmap.classes, heatmap.grid, calls(heatmap.probabilities)
    names = [each for each in classes if not is_negative(each)] or classes
    regions = []
    for each in names if name is None else [require_choice("class", name, classes)]:
        values = heatmap.probability(each)
        mask = called == classes.index(each) if threshold is None else values >= threshold
        for cells in connected_cells(mask, heatmap.cell_areas):
            inside, area = (
                values[tuple(cells.T)],
                heatmap.cell_areas[tuple(cells.T)].sum(dtype=float),
            )
            sizes = float(area), longest_diameter_mm(grid, cells)
            probabilities = float(inside.mean()), float(inside.max())
            regions.append(
                Region(each, merged_outline(grid, cells), *sizes, *probabilities, len(cells))
            )
    return sorted(regions, key=lambda region: -region.area_mm2)


def region_paths(folder: Path, stem: str) -> list[Path]:
    return [folder / f"{stem}.regions{suffix}" for suffix in (".geojson", ".csv")]


def write_regions(
    heatmap: Heatmap, regions: Sequence[Region], paths: Sequence[Path], overwrite: bool = False
) -> None:
    """Both of `region_paths`, or neither."""
    # QuPath measures from the corner of the scanned bounds.
    classes, origin = qupath_classes(heatmap.classes), (-heatmap.bounds.x, -heatmap.bounds.y)
    remark = "incomplete map" if heatmap.is_incomplete or heatmap.count(PENDING) else ""
    remark = remark or "part of the slide" * heatmap.is_of_part
    features, rows = [], []
    for number, region in enumerate(regions, 1):
        measures = {name: round(getattr(region, name), 6) for name in MEASURES}
        properties = {
            "objectType": "annotation",
            "name": f"Region {number}" + f" ({remark})" * bool(remark),
            "classification": classes[region.name],
            "measurements": {MEASURES[name]: value for name, value in measures.items()},
        }
        geometry = translate(region.outline, *origin).__geo_interface__
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
        cells = number, region.name, *measures.values(), *region.outline.bounds, remark
        rows.append(dict(zip(_COLUMNS, cells, strict=True)))
    with (
        atomic_output(paths[0], overwrite) as outlines,
        atomic_output(paths[1], overwrite) as table,
    ):
        outlines.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        table.write_bytes(table_bytes(rows) if rows else f"{','.join(_COLUMNS)}\r\n".encode())


def save_regions(spec: RegionsSpec) -> list[Path]:
    is_one = is_saved_heatmap(spec.results)
    stores = [spec.results] if is_one else sorted(spec.results.glob("*.zarr"))
    outputs = {
        store: region_paths(spec.out or store.parent, store.stem)
        for store in filter(is_saved_heatmap, stores)
    }
    if not outputs:
        raise DataError(
            f"{spec.results} holds no saved heatmap. Give a .zarr folder that `stainshift heatmap` "
            "wrote, or the folder that it is in."
        )
    written = [path for paths in outputs.values() for path in paths]
    for path in written:
        require_free(path, spec.overwrite)
    for store, paths in outputs.items():
        heatmap = load_heatmap(store)
        regions = find_regions(heatmap, spec.name, spec.threshold)
        write_regions(heatmap, regions, paths, spec.overwrite)
    return written


def export_regions(results: str | PathLike[str], **options: object) -> list[Path]:
    """Write the regions of a saved heatmap, or of a folder of them, as GeoJSON for QuPath and as a
    table. The options are the fields of `RegionsSpec`."""
    return save_regions(RegionsSpec.of(results=results, **options))
