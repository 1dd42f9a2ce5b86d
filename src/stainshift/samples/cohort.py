"""The synthetic cohort that ships with the package."""

from pathlib import Path

from stainshift.core.bundled import sample_folder

DEMO_MODEL = "demo"


def sample_slide(lab: str) -> Path:
    """The lab's slide that has both grades."""
    return min((sample_folder() / lab).glob("*.tiff"))


def is_sample(path: Path) -> bool:
    return (
        path.name.startswith("synthetic-") and (path.parent.parent / "models" / DEMO_MODEL).exists()
    )
