"""Finding a slide's mask in what the user named."""

from os import PathLike
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.slides.quality_mask import UserMask
from stainshift.slides.slide import Slide

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg")
SUFFIXES = (
    *IMAGE_SUFFIXES,
    ".geojson",
    ".json",
    ".xml",
    ".geojson.gz",
    ".json.gz",
    ".geojson.zip",
    ".zip",
)


def read_mask(path: str | PathLike[str], slide: Slide) -> UserMask:
    """`path` is an image, an annotation file, or a folder with one such file for each slide,
    named as the slide is. Every outline counts as usable, whatever its class."""
    path = Path(path)
    if path.is_dir():
        path = _mask_in(path, slide)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return path
    import shapely

    from stainshift.data.annotations import read_annotations

    if not (areas := read_annotations(path, slide)):
        raise DataError(f"{path} has no outlines, so it leaves nothing of {slide.path} to score.")
    return shapely.union_all(list(areas.values()))


def _mask_in(folder: Path, slide: Slide) -> Path:
    names = {f"{slide.name}{suffix}".casefold() for suffix in SUFFIXES}
    named = (path for path in sorted(folder.iterdir()) if path.name.casefold() in names)
    found = [path for path in named if not path.samefile(slide.path)]
    if not found:
        raise DataError(
            f"{folder} has no mask for {slide.path}, such as {slide.name}.png or .geojson."
        )
    if len(found) > 1:
        listed = ", ".join(path.name for path in found)
        raise DataError(f"{folder} has several masks for {slide.path}: {listed}. Keep one.")
    return found[0]
