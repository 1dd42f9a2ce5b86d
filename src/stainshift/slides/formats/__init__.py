"""Choosing the module that reads a file. Each is imported only when it is needed."""

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType

from stainshift.core.errors import SlideError, StainShiftError, one_line
from stainshift.core.identity import scene_path, split_scene
from stainshift.slides.formats.files import (
    PICTURE_SUFFIXES,
    SUFFIXES,
    TIFF_SUFFIXES,
    dicom_files,
    is_saved_heatmap,
    is_vendor_format,
    is_zarr,
)
from stainshift.slides.formats.scenes import chosen_scene, has_several_pages
from stainshift.slides.restain_record import with_recorded_damage
from stainshift.slides.slide import Scan, Slide, scene_paths

__all__ = [
    "PICTURE_SUFFIXES",
    "SUFFIXES",
    "SlideLike",
    "as_slide",
    "dicom_files",
    "is_saved_heatmap",
    "is_zarr",
    "list_scenes",
    "open_slide",
]

SlideLike = Slide | str | PathLike[str]


def open_slide(path: str | PathLike[str], mpp: float | None = None) -> Slide:
    """Open a slide or image lazily. `mpp`, in µm per pixel, wins over the file's own value.

    `a.ome.tiff#2` is a file's second scene. With no number, the largest is opened.
    """
    file, scene = split_scene(Path(path).absolute())
    if not os.path.exists(file):
        raise SlideError(f"{file} does not exist.")
    try:
        scan: Scan = _reader(file).scan(file, scene)
        scan = replace(scan, levels=with_recorded_damage(file, scan.levels), reopen=open_slide)
    except StainShiftError:
        raise
    except Exception as cause:  # A broken header can raise anything inside a parser.
        raise SlideError(f"{file} cannot be read as a slide: {one_line(cause)}.") from cause
    if scan.scene_count == 1:
        chosen_scene(file, scene, [1])
        return Slide(file, scan, mpp)
    if scene is None:
        warnings.warn(
            f"{file} has {scan.scene_count} scenes, and this is only the largest. They are "
            f"{file.name}#1 to {file.name}#{scan.scene_count}.",
            stacklevel=2,
        )
    return Slide(scene_path(file, scan.scene), scan, mpp)


def list_scenes(path: Path) -> list[Path]:
    """The path of each slide in a file. OpenSlide lays a file's scenes out on one slide."""
    suffix = path.suffix.lower()
    if suffix not in (*PICTURE_SUFFIXES, ".svs"):
        with suppress(Exception):  # A broken file fails by name when it is opened.
            if is_zarr(path) or (suffix in TIFF_SUFFIXES and has_several_pages(path)):
                return scene_paths(path, _reader(path).scene_count(path))
    return [path]


def _reader(path: Path) -> ModuleType:
    if is_vendor_format(path):
        name = "vendor"
    elif path.is_dir():
        name = "ome_zarr"
    else:
        name = "picture" if path.suffix.lower() in PICTURE_SUFFIXES else "tiff"
    return import_module(f"{__name__}.{name}")


def as_slide(slide: SlideLike, mpp: float | None = None) -> Slide:
    return slide.at_mpp(mpp) if isinstance(slide, Slide) else open_slide(slide, mpp)
