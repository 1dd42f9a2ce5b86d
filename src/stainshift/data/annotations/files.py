"""Finding an annotation file, and getting at its bytes."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from stainshift.core.errors import DataError, one_line
from stainshift.core.identity import split_scene
from stainshift.slides.slide import slide_stem

MAX_BYTES = 256 * 2**20
_PLAIN = (".geojson", ".xml", ".json")
_COMPRESSED = (".gz", ".zip")
_ENDINGS = [plain + packed for plain in (*_PLAIN, "") for packed in ("", *_COMPRESSED)]
_HEAD_BYTES = 2**16
_ANNOTATIONS = re.compile(rb'"(features|geometry)"|<[\w:]*annotations', re.IGNORECASE)
_OUR_HEATMAP = re.compile(rb'"objectType": "tile", "isLocked": true, .*"prob_')


def read_bytes(path: Path) -> tuple[str, bytes]:
    """The ending of the document, inside any compression, and all of it."""
    suffix, data = _read(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise DataError(f"{path} holds more than the limit of {MAX_BYTES >> 20} MB.")
    return suffix, data


def annotations_beside(slide: Path) -> Path | None:
    """For `a.ome.tiff`, the file named `a.ome`, `a` or `a.ome.tiff`, in any letter case. A scene
    takes only one that names it, as `a-scene-2` or `a.ome.tiff#2`: each has its own coordinates."""
    stems = [slide_stem(slide), slide.name]
    if slide.stem.lower().endswith(".ome") and not split_scene(slide)[1]:
        stems.insert(0, slide.stem)
    wanted = [stem + ending for ending in _ENDINGS if ending for stem in stems]
    ranks = {name.casefold(): rank for rank, name in enumerate(wanted)}
    found = [path for path in slide.parent.glob("*") if path.name.casefold() in ranks]
    found.sort(key=lambda path: (ranks[path.name.casefold()], path.name not in wanted, path))
    return next(filter(may_hold_annotations, found), None)


def may_hold_annotations(path: Path) -> bool:
    """Scanners and archives leave XML, JSON and zip files of a slide's name too. A broken GeoJSON
    file counts, so that its fault is reported."""
    is_geojson = ".geojson" in path.name.lower()
    try:
        head = _read(path, _HEAD_BYTES)[1].replace(b"\0", b"")  # XML may be UTF-16.
    except DataError:
        return is_geojson
    return not _OUR_HEATMAP.search(head) and (is_geojson or bool(_ANNOTATIONS.search(head)))


def _read(path: Path, size: int) -> tuple[str, bytes]:
    if (suffix := path.suffix.lower()) not in (endings := (*_PLAIN, *_COMPRESSED)):
        raise DataError(f"{path} is not an annotation file, which ends in {', '.join(endings)}.")
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                member = _only_member(path, archive)
                with archive.open(member) as file:
                    return PurePosixPath(member.filename).suffix.lower(), file.read(size)
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as stream:
            return Path(path.name.lower().removesuffix(".gz")).suffix, stream.read(size)
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as cause:
        reason = getattr(cause, "strerror", None) or one_line(cause)
        raise DataError(f"{path} cannot be read: {reason}.") from cause


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        each
        for each in archive.infolist()
        if (name := PurePosixPath(each.filename)).suffix.lower() in _PLAIN and name.name[0] != "."
    ]
    if len(members) != 1:
        raise DataError(f"{path} must hold one GeoJSON or XML file, but holds {len(members)}.")
    # zipfile unpacks the other methods with no bound on memory.
    if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DataError(f"{path} is not compressed with Deflate. Unzip it first.")
    return members[0]
