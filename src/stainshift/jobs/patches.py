"""Exporting slides as tiles, with a table that every command can read."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from PIL import Image
from pydantic import BaseModel

from stainshift.core.documents import Version, write_document
from stainshift.core.errors import NoTissueError
from stainshift.core.output import atomic_output, require_free, write_table
from stainshift.core.progress import Progress, finish
from stainshift.data.items import Item, output_stems
from stainshift.data.label_rules import LabelRules
from stainshift.data.loading import Data
from stainshift.data.sampling import PatchLocations, find_patches
from stainshift.jobs.spec import PatchesSpec
from stainshift.jobs.summary import DONE, FAILED, INCOMPLETE, SUMMARY, Row, new_row
from stainshift.parallel.threads import map_ahead
from stainshift.parallel.workers import open_workers
from stainshift.slides.damage import is_incomplete
from stainshift.slides.geometry import Box
from stainshift.slides.patches import PatchShape
from stainshift.slides.quality import Status

TABLE, _RECORD = "tiles.csv", "tiles.json"
_TILES_AT_ONCE = 16


class _Record(BaseModel):
    """`files` tells a later run that nothing of the user's has been added."""

    format: Literal["tiles"] = "tiles"
    version: Version = 1
    files: int


@dataclass(frozen=True)
class _Cutter:
    folder: Path
    shape: PatchShape
    rules: LabelRules
    limit: int | None
    quality: bool

    def cut(self, job: tuple[Item, str]) -> tuple[list[Row], list[Box]]:
        """The rows of a slide's tiles, and where others are damaged."""
        item, stem = job
        rules = self.rules if item.label or item.annotations else None
        found = find_patches(item, self.shape, rules, self.limit, self.quality)
        mpp = round(self.shape.microns / self.shape.detail, 9)
        known = {
            name: value for name in ("patient", "site", "tissue") if (value := getattr(item, name))
        }
        (self.folder / stem).mkdir(exist_ok=True)

        def write(part: PatchLocations) -> list[Row | Box]:
            patches, rows = part.read(self.shape), list[Row | Box]()
            for rgb, status, box, label in zip(*patches, part.boxes, part.labels, strict=True):
                x, y = box[:2] if box else (0, 0)
                if status == Status.PENDING:
                    path = f"{stem}/{x}_{y}.png"
                    Image.fromarray(rgb).save(
                        self.folder / path, compress_level=1, dpi=(25400 / mpp,) * 2
                    )
                    where: Row = {"slide": item.slide or stem, "mpp": mpp, "x": x, "y": y}
                    rows.append({"path": path, "label": label} | known | where)
                elif status == Status.DAMAGED and box:
                    rows.append(box)
            return rows

        parts = (found[at : at + _TILES_AT_ONCE] for at in range(0, len(found), _TILES_AT_ONCE))
        rows = [row for some in map_ahead(write, parts) for row in some]
        if not (tiles := [row for row in rows if not isinstance(row, Box)]):
            raise NoTissueError(f"{item.path} has no usable {'labelled ' * bool(rules)}tile.")
        return tiles, [row for row in rows if isinstance(row, Box)]


def iter_export_patches(spec: PatchesSpec) -> Iterator[Progress[list[Row]]]:
    """The last result has a row for each slide. A bad one does not stop the others."""
    items, side = spec.load(spec.data), spec.patch_size
    require_free(spec.out, spec.overwrite)
    jobs = list(zip(items, output_stems(items, [TABLE, SUMMARY, _RECORD]), strict=True))
    shape, rules = PatchShape(side * spec.patch_mpp, side, (side, side)), spec.label_rules
    slides, tiles = dict[str, Row](), dict[str, list[Row]]()
    with atomic_output(spec.out, spec.overwrite) as draft:
        draft.mkdir()
        cutter = _Cutter(draft, shape, rules or LabelRules(), spec.limit, spec.quality)
        with (
            open_workers(cutter, spec.cluster, len(jobs)) as workers,
            closing(workers.as_completed(_Cutter.cut, jobs)) as completed,
        ):
            for ended in completed:
                for (item, stem), result in ended:
                    if isinstance(result, Exception):
                        shutil.rmtree(draft / stem, ignore_errors=True)
                        slides[stem] = new_row(item, stem, FAILED, result)
                    else:
                        tiles[stem], slides[stem] = result[0], _row(item, stem, *result)
                yield Progress("Cutting tiles", len(slides), len(jobs), [])
        listed = [row for _, stem in jobs for row in tiles.get(stem, ())]
        rows = [slides[stem] for _, stem in jobs]
        write_table(draft / TABLE, listed)
        write_table(draft / SUMMARY, rows)
        write_document(draft / _RECORD, _Record(files=len(listed) + 3))
    yield Progress("Cutting tiles", len(jobs), len(jobs), rows)


def export_patches(data: Data, out: str | PathLike[str], **options: object) -> list[Row]:
    """Write tiles and `out/tiles.csv`. The options are the fields of `PatchesSpec`."""
    return finish(iter_export_patches(PatchesSpec.of(data=data, out=out, **options)))


def _row(item: Item, stem: str, tiles: list[Row], boxes: list[Box]) -> Row:
    row, damaged = new_row(item, stem, DONE), len(boxes)
    share, corners = damaged / (damaged + len(tiles)), [(box.x, box.y) for box in boxes]
    if boxes and is_incomplete(share, corners, boxes[0].width):
        row = new_row(item, stem, INCOMPLETE, f"Incomplete: {damaged} of its tiles are damaged.")
    return row | {"patches": len(tiles), "damaged_patches": damaged}
