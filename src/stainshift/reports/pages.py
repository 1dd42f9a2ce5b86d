"""Self-contained HTML pages, in which a user's text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from stainshift.core.errors import OutputError
from stainshift.core.output import atomic_output, require_free
from stainshift.core.provenance import provenance


def embedded(picture: Any) -> str:
    """A matplotlib figure or an RGB array, as the `src` of an image."""
    buffer, kind = io.BytesIO(), "png" if hasattr(picture, "savefig") else "jpeg"
    if kind == "png":
        picture.savefig(buffer, format=kind)
    else:
        Image.fromarray(picture).save(buffer, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def require_report_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"{path}: a report's name must end in .html.")
    require_free(path, overwrite)


def write_report(template: str, path: Path, overwrite: bool, **values: Any) -> None:
    pages = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["percent"] = percent
    page = pages.get_template(template).render(made=provenance(), **values)
    with atomic_output(path, overwrite) as draft:
        draft.write_text(page, encoding="utf-8")


def percent(shares: Any) -> str:
    """Of one share, or of the two ends of a range."""
    if isinstance(shares, tuple | list):
        return f"{100 * shares[0]:.1f} to {100 * shares[1]:.1f}"
    return "–" if shares is None else f"{100 * shares:.1f}"
