"""Self-contained HTML pages, in which a user's text stays text."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray
from PIL import Image

from stainshift.core.errors import OutputError
from stainshift.core.output import atomic_output, require_free
from stainshift.core.provenance import provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def embedded(picture: "Figure | NDArray[np.uint8] | bytes") -> str:
    """A figure, an RGB array or a PNG file, as the `src` of an image."""
    buffer, kind = io.BytesIO(), "png"
    if isinstance(picture, bytes):
        buffer.write(picture)
    elif isinstance(picture, np.ndarray):
        Image.fromarray(picture).save(buffer, kind := "jpeg", quality=85)
    else:
        picture.savefig(buffer, format=kind)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def require_report_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"{path}: a report's name must end in .html.")
    require_free(path, overwrite)


def write_report(template: str, path: Path, overwrite: bool, **values: object) -> None:
    pages = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["percent"] = percent
    page = pages.get_template(template).render(made=provenance(), **values)
    with atomic_output(path, overwrite) as draft:
        draft.write_text(page, encoding="utf-8")


def percent(shares: float | tuple[float, float] | None) -> str:
    """Of one share, or of the two ends of a range."""
    if isinstance(shares, tuple):
        return f"{100 * shares[0]:.1f} to {100 * shares[1]:.1f}"
    return "–" if shares is None else f"{100 * shares:.1f}"
