"""The synthetic cohort that ships with the package."""

from pathlib import Path

from stainshift.core.bundled import sample_folder

DEMO_MODEL = "demo"


def sample_slide(lab: str) -> Path:
    """The lab's slide that has both grades."""
    return min((sample_folder() / lab).glob("*.tiff"))


def sample_tables() -> dict[str, Path]:
    """Each lab's slides with their ground truth, and all together."""
    tables = {
        f"lab {path.stem[-1].upper()}": path for path in sorted(sample_folder().glob("lab-?.csv"))
    }
    return tables | {"all labs": sample_folder() / "cohort.csv"}


def is_sample(path: Path) -> bool:
    return (
        path.name.startswith("synthetic-") and (path.parent.parent / "models" / DEMO_MODEL).exists()
    )
