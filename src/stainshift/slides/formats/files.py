"""What kind of slide a file or folder is, without opening it."""

from pathlib import Path

from stainshift.core.identity import is_dicom

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
TIFF_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".bigtiff", ".ptif", ".ptiff", ".qptiff"),
)
VENDOR_SUFFIXES = (
    *(".avs", ".bif", ".czi", ".dcm", ".dicom", ".mrxs", ".ndpi", ".scn", ".svslide"),
    *(".vms", ".vmu"),
)
SUFFIXES = PICTURE_SUFFIXES + TIFF_SUFFIXES + VENDOR_SUFFIXES


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def is_vendor_format(path: Path) -> bool:
    """Whether only OpenSlide could read it."""
    is_ours = path.suffix.lower() in PICTURE_SUFFIXES + TIFF_SUFFIXES and not path.is_dir()
    return not (is_ours or is_zarr(path))


def is_saved_heatmap(path: Path) -> bool:
    return (path / "probabilities" / "zarr.json").is_file()


def dicom_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if is_dicom(file))
