"""The files that a heatmap is exported to."""

import itertools
import json
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from hashlib import sha256
from os import PathLike
from pathlib import Path

import numpy as np

from stainshift.core.errors import DataError
from stainshift.core.fingerprints import fingerprint
from stainshift.core.identity import digest_of
from stainshift.core.output import atomic_output, is_in_use, require_free
from stainshift.core.own_folders import is_own_folder
from stainshift.core.receipts import Name, Receipt, Receipts, name_key
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overview import write_overview
from stainshift.heatmaps.palette import qupath_classes
from stainshift.heatmaps.store import load_heatmap, write_store
from stainshift.models.calls import call_names, calls
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide, slide_stem

SUFFIXES = (".csv", ".geojson", ".png", ".zarr")
_RING = ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
# How our pictures go on after their header: no other chunk, and the fastest compression.
_PNG_START = b"IDAT\x78\x01"
_SECONDS_PER_EXPORT = 60


def export_paths(folder: Path, stem: str) -> list[Path]:
    return [folder / f"{stem}{suffix}" for suffix in SUFFIXES]


def export_heatmap(
    heatmap: Heatmap,
    folder: str | PathLike[str],
    slide: Slide | None = None,
    *,
    stem: str | None = None,
    shown_class: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a heatmap's four files, or none. The picture shows `slide`.

    `overwrite` replaces only this slide's earlier export, as it was written. Where another slide's
    results or a user's files are in the way, the stem gets a tag.
    """
    facts, receipts = heatmap.provenance, Receipts(Path(folder))
    name = Name(stem or (slide.name if slide else slide_stem(Path(facts["slide"]))))
    content = fingerprint([slide.path]) if slide else facts.get("fingerprint")
    content = (
        content
        or digest_of(facts["slide"], sha256(heatmap.probabilities.tobytes()).hexdigest())[:32]
    )
    thumbnail = slide.thumbnail() if slide else None
    with receipts.locked():
        known = {name_key(n): (key, r) for key, r in receipts.all().items() for n in r.names}
        earlier = (n for _, r in known.values() if r.content == content for n in r.names)
        for stem in itertools.chain(filter(name.fits, earlier), name.choices(content)):
            paths = export_paths(receipts.folder, stem)
            key, receipt = known.get(name_key(stem), (None, None))
            if receipt and receipt.content not in (content, ""):
                continue
            unsigned = {
                path
                for path in filter(os.path.lexists, paths)
                if not (receipt and receipt.content and receipts.is_as_written(receipt, path))
            }
            if receipt and any(receipts.was_edited(receipt, path) for path in unsigned):
                continue
            is_own = not unsigned or unsigned <= recognised(paths, facts["slide"], content, heatmap)
            if is_own and name_key(stem) != "slides":  # That is a cohort's table.
                for path in paths:
                    require_free(path, overwrite)
                if not any(map(is_in_use, paths)):
                    break
        write_exports(heatmap, paths, thumbnail, shown_class)
        signed = Receipt(sources=[content], content=content, rows=[{"stem": stem, "status": ""}])
        signed.sources = receipt.sources if receipt else signed.sources
        receipts.stamp(signed, paths)
        receipts.put(key or digest_of(content, stem)[:16], signed)
    return paths


def recognised(
    paths: list[Path], slide_name: str, content: str, like: Heatmap | None = None
) -> set[Path]:
    """Those of the four files that are an unedited export of this slide, going by what they hold.
    It is for exports with no receipt, as all of 0.1.0's `export_heatmap` are."""
    table, outlines, picture, store = paths
    found: set[Path] = set()
    with suppress(DataError, OSError), tempfile.TemporaryDirectory() as scratch:
        saved, again = load_heatmap(store), Path(scratch, "again")
        slide = saved.provenance.get("slide"), saved.provenance.get("fingerprint", content)
        if slide != (slide_name, content) or (like and like.bounds != saved.bounds):
            return found
        found |= {store} if is_own_folder(store) else set()
        for path, write in ((table, _write_table), (outlines, _write_geojson)):
            if path.is_file():
                write(saved, again)
                found |= {path} if _uncoloured(again) == _uncoloured(path) else set()
        later = picture.stat().st_mtime - (store / "zarr.json").stat().st_mtime
        if abs(later) < _SECONDS_PER_EXPORT and picture.read_bytes()[37:43] == _PNG_START:
            found.add(picture)
    return found


def _uncoloured(path: Path) -> bytes:
    """0.1.0 gave classes other colours."""
    return re.sub(rb'"color": \[[\d, ]*\]', b"", path.read_bytes())


def write_exports(
    heatmap: Heatmap, paths: list[Path], thumbnail: RGB | None, shown_class: str | None
) -> None:
    """The caller has checked that `paths` may be replaced."""
    if shown_class:
        heatmap = replace(heatmap, provenance=heatmap.provenance | {"shown_class": shown_class})
    writers: list[Callable[[Path], object]] = [
        lambda path: _write_table(heatmap, path),
        lambda path: _write_geojson(heatmap, path),
        lambda path: write_overview(heatmap, path, thumbnail),
        lambda path: write_store(heatmap, path),
    ]
    with ExitStack() as outputs:
        for write, path in zip(writers, paths, strict=True):
            write(outputs.enter_context(atomic_output(path, overwrite=True)))


def _write_table(heatmap: Heatmap, path: Path) -> None:
    heatmap.to_dataframe().to_csv(path, index=False)


def _write_geojson(heatmap: Heatmap, path: Path) -> None:
    """One QuPath tile for each patch. QuPath measures from the corner of the scanned bounds."""
    cells, side = heatmap.scored_cells, heatmap.grid.patch
    corners = heatmap.grid.corners(cells) - (heatmap.bounds.x, heatmap.bounds.y)
    values = heatmap.probabilities[tuple(cells.T)]
    names = call_names(heatmap.classes)
    classes = qupath_classes(names)
    keys = (json.dumps(f"prob_{name}").replace("%", "%%") for name in heatmap.classes)
    # One template for all: json.dumps would take a twentieth of a small model's time.
    feature = (
        '{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": '
        "[[[%d, %d], [%d, %d], [%d, %d], [%d, %d], [%d, %d]]]}, "
        '"properties": {"objectType": "tile", "isLocked": true, "classification": %s, '
        f'"measurements": {{{", ".join(f"{key}: %.6f" for key in keys)}}}}}}}'
    )
    kinds, ring = [json.dumps(classes[name]) for name in names], side * np.array(_RING)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, call in enumerate(calls(values)):
            points = (corners[index] + ring).ravel().tolist()
            file.write(",\n" if index else "\n")
            file.write(feature % (*points, kinds[call], *values[index].tolist()))
        file.write("\n]}\n")
