"""Where the files that ship with the package are."""

from importlib.util import find_spec
from pathlib import Path

DEFAULT_GAN = "camelyon17"
DEFAULT_ENCODER = "he-small"
BUNDLED = Path(__file__).parent.parent / "bundled"


def sample_folder() -> Path:
    """The installed copy of the repository's `sample_data`."""
    spec = find_spec("napari_stainshift")
    assert spec and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations))) / "sample_data"


def bundled_gans() -> dict[str, Path]:
    return {folder.name: folder for folder in sorted(BUNDLED.glob("gans/*"))}


def bundled_encoders() -> dict[str, Path]:
    return {folder.name: folder for folder in sorted(BUNDLED.glob("encoders/*"))}


def bundled_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("profiles/*.json"))}


def bundled_classifiers() -> dict[str, Path]:
    folders = [*sorted(BUNDLED.glob("classifiers/*")), *sorted(sample_folder().glob("models/*"))]
    return {folder.name: folder for folder in folders}
