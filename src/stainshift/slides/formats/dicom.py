"""What OpenSlide does not tell about the files of a DICOM slide."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stainshift.slides.formats.files import dicom_files

if TYPE_CHECKING:
    from pydicom import Dataset

_WHOLE_SLIDE_IMAGE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_SERIES, _SHARED_GROUPS = 0x0020000E, 0x52009229


def slides_in(folder: Path) -> list[Path]:
    """One file for each series of slide images. OpenSlide finds the others from it."""
    series: dict[object, Path] = {}
    for file in dicom_files(folder):
        try:
            header = _header(file, _SERIES)
            # Radiology, reports and annotations can lie in the same export.
            if header.SOPClassUID == _WHOLE_SLIDE_IMAGE:
                series.setdefault(header.SeriesInstanceUID, file)
        except Exception:  # A broken file fails by name when it is opened.
            series[file] = file
    return list(series.values())


def downsamples(folder: Path, series: str) -> dict[tuple[int, int], float]:
    """Each level's, by its size, as its pixel spacing gives it."""
    spacings = {}
    for file in dicom_files(folder):
        with suppress(Exception):  # The level's size then decides, as it does in OpenSlide.
            if _header(file, _SERIES).SeriesInstanceUID == series:
                header = _header(file, _SHARED_GROUPS)
                measures = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
                size = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
                spacings[size] = float(measures.PixelSpacing[1])
    finest = spacings[max(spacings)] if spacings else 0
    return {size: round(each / finest, 4) for size, each in spacings.items()} if finest else {}


def _header(file: Path, last_tag: int) -> "Dataset":
    from pydicom.filereader import read_partial

    with file.open("rb") as stream:
        return read_partial(stream, lambda tag, *_: tag > last_tag)
