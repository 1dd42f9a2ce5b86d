"""What made a result, and when."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any


def software() -> str:
    return f"napari-stainshift {version('napari-stainshift')}"


def provenance(**facts: object) -> dict[str, Any]:
    """It goes into JSON, where each reader knows its own keys."""
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {"software": software(), "created": created, **facts}
