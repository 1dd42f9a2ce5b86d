"""The synthetic cohort that ships with the package."""

from pathlib import Path

from stainshift.core.bundled import sample_folder

DEMO_MODEL = "demo"
SHIFTED_MODEL = "demo-one-lab"


def sample_slide(lab: str) -> Path:
    """The lab's slide that has both grades."""
    return min((sample_folder() / lab).glob("*.tiff"))


def sample_tables() -> dict[str, Path]:
    """Each lab's slides with their ground truth, and all together."""
    tables = {
        f"lab {path.stem[-1].upper()}": path for path in sorted(sample_folder().glob("lab-?.csv"))
    }
    return tables | {"all labs": sample_folder() / "cohort.csv"}


def table_with(slide: Path) -> Path | None:
    """The table of a sample slide's lab."""
    return slide.parent.with_suffix(".csv") if is_sample(slide) else None


def is_sample(path: Path) -> bool:
    """A sample slide or table, in the installed copy or in a clone."""
    folder = path.parent.parent if path.name.startswith("synthetic-") else path.parent
    return (folder / "models" / DEMO_MODEL).exists() and (folder / "lab-a.csv").exists()
