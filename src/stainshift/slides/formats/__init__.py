"""Choosing the module that reads a file. Each is imported only when it is needed."""

from importlib import import_module
from os import PathLike
from pathlib import Path

from stainshift.core.errors import SlideError, StainShiftError, one_line
from stainshift.slides.slide import Slide

SlideLike = Slide | str | PathLike[str]

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
TIFF_SUFFIXES = (".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8")
VENDOR_SUFFIXES = (
    *(".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svslide", ".vms", ".vmu"),
)
SUFFIXES = PICTURE_SUFFIXES + TIFF_SUFFIXES + VENDOR_SUFFIXES


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def is_saved_heatmap(path: Path) -> bool:
    return (path / "probabilities" / "zarr.json").is_file()


def dicom_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.[dD][cC][mM]"))


def open_slide(path: str | PathLike[str], mpp: float | None = None) -> Slide:
    """Open a slide or image lazily. `mpp`, in µm per pixel, wins over the file's own value."""
    path = Path(path).absolute()
    try:
        return Slide(path, import_module(f"{__name__}.{_reader(path)}").scan(path), mpp)
    except StainShiftError:
        raise
    except Exception as cause:  # A broken header can raise anything inside a parser.
        raise SlideError(f"{path} cannot be read as a slide: {one_line(cause)}.") from cause


def _reader(path: Path) -> str:
    if not path.exists():
        raise SlideError(f"{path} does not exist.")
    if is_zarr(path):
        return "ome_zarr"
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return "picture"
    return "tiff" if path.suffix.lower() in TIFF_SUFFIXES and path.is_file() else "vendor"


def as_slide(slide: SlideLike, mpp: float | None = None) -> Slide:
    return slide.at_mpp(mpp) if isinstance(slide, Slide) else open_slide(slide, mpp)
