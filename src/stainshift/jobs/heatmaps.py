"""Heatmaps for every slide of a cohort."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from stainshift.classify.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.classify.exports import export_heatmap, export_paths, require_exportable
from stainshift.classify.heatmaps import DAMAGED, SCORED, Heatmap
from stainshift.classify.normalisation import resolved
from stainshift.classify.scan import ScanSettings, iter_heatmap
from stainshift.cohorts.data import Data, input_paths, load_data
from stainshift.cohorts.items import output_stems
from stainshift.core.errors import NoTissueError, SlideError, StainError, require_choice
from stainshift.core.output import require_free, require_not_input, write_table
from stainshift.core.progress import Progress, finish

SUMMARY = "slides"

Row = dict[str, Any]


def iter_cohort_heatmaps(
    data: Data,
    model: Classifier,
    out: Path,
    settings: ScanSettings,
    *,
    mpp: float | None = None,
    encoding: str | None = None,
    shown_class: str | None = None,
    overwrite: bool = False,
) -> Iterator[Progress[list[Row]]]:
    """The result is the rows of `slides.csv` so far. A bad slide does not stop the others."""
    items = load_data(data, mpp, encoding)
    stems = output_stems(items, reserved=[SUMMARY])
    summary = out / f"{SUMMARY}.csv"
    outputs = [summary, *(path for stem in stems for path in export_paths(out, stem))]
    require_not_input(outputs, input_paths(data, items))
    earlier = _earlier_rows(summary)
    require_free(summary, overwrite or earlier is not None)
    require_exportable(outputs[1:], overwrite)
    if shown_class:
        require_choice("class", shown_class, model.classes)
    settings = replace(settings, normalise=resolved(settings.normalise, model))
    rows: list[Row] = []
    try:
        for number, (item, stem) in enumerate(zip(items, stems, strict=True), 1):
            stage = stem if len(items) == 1 else f"{stem} ({number} of {len(items)})"
            row: Row = {"path": str(item.path), "stem": stem, "status": "done", "error": None}
            try:
                slide = item.open()
                for step in iter_heatmap(slide, model, settings):
                    yield Progress(stage, step.done, step.total, rows)
                export_heatmap(
                    step.result, out, slide, stem=stem, shown_class=shown_class, overwrite=overwrite
                )
                # The first slide decides, so that all slides of a run are comparable.
                settings = replace(settings, precision=step.result.provenance["precision"])
                row |= _findings(step.result)
            except (SlideError, NoTissueError, StainError) as error:
                row |= {"status": "failed", "error": str(error)}
            rows.append(row)
    finally:
        # Also when the run is interrupted: the finished slides keep their rows.
        if rows:
            write_table(summary, _merged(earlier or [], rows), overwrite=True)
    yield Progress(stage, 1, 1, rows)


def heatmap_cohort(
    data: Data,
    model: ClassifierLike,
    out: str | PathLike[str],
    *,
    mpp: float | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> list[Row]:
    """Export a heatmap for each slide of `data`, and return the rows of `slides.csv`."""
    scan = ScanSettings(**settings)
    return finish(
        iter_cohort_heatmaps(
            data, load_classifier(model), Path(out), scan, mpp=mpp, overwrite=overwrite
        )
    )


def _earlier_rows(summary: Path) -> list[Row] | None:
    """None if there is no such table of ours."""
    if not summary.is_file():
        return None
    with summary.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.DictReader(file)
        is_ours = list(rows.fieldnames or [])[:4] == ["path", "stem", "status", "error"]
        return list(rows) if is_ours else None


def _merged(earlier: list[Row], rows: list[Row]) -> list[Row]:
    """A row goes only with its files: when they are replaced, or if it never had any."""
    paths = {row["path"] for row in rows}
    written = {row["stem"] for row in rows if row["status"] == "done"}

    def is_outdated(row: Row) -> bool:
        if row["status"] == "done":
            return row["stem"].removeprefix("'") in written
        return row["path"] in paths

    return [row for row in earlier if not is_outdated(row)] + rows


def _findings(heatmap: Heatmap) -> Row:
    areas = {f"mm2_{name}": round(area, 6) for name, area in heatmap.class_areas().items()}
    return {
        "mpp": heatmap.grid.mpp,
        "precision": heatmap.provenance["precision"],
        "patches": heatmap.count(SCORED),
        "damaged_patches": heatmap.count(DAMAGED),
        **({"vote": heatmap.vote()} if heatmap.votes else {}),
        **areas,
    }
