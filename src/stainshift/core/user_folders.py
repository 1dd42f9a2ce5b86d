"""The user's folders that StainShift writes to. `STAINSHIFT_HOME` moves all of them."""

import os
from pathlib import Path

import platformdirs

from stainshift.core.errors import OutputError


def patch_cache_folder() -> Path:
    return _private(platformdirs.user_cache_path("stainshift"), "patches")


def feature_store_folder() -> Path:
    return _private(platformdirs.user_cache_path("stainshift"), "features")


def downloads_folder() -> Path:
    return _private(platformdirs.user_cache_path("stainshift"), "samples")


def jobs_folder() -> Path:
    return _private(platformdirs.user_state_path("stainshift"), "jobs")


def workspaces_folder() -> Path:
    return _private(platformdirs.user_state_path("stainshift"), "workspaces")


def claims_folder() -> Path:
    return _private(platformdirs.user_state_path("stainshift"), "gpus")


def results_folder() -> Path:
    """Where the widgets offer to save."""
    home = os.environ.get("STAINSHIFT_HOME")
    return (
        Path(home, "results").absolute()
        if home
        else platformdirs.user_documents_path() / "StainShift"
    )


def _private(usual: Path, name: str) -> Path:
    """Patches and file names may identify patients, so only the user can enter."""
    folder = Path(os.environ.get("STAINSHIFT_HOME") or usual).absolute() / name
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as cause:
        raise OutputError(
            f"{folder} cannot be made: {cause.strerror}. Set STAINSHIFT_HOME to another folder."
        ) from cause
    return folder
