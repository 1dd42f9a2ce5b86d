"""Telling a folder that StainShift wrote, with nothing of the user's in it, from all others."""

import re
from pathlib import Path

_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_MODEL_FILES = {"config.json", "model.safetensors", "attention.safetensors", "README.md"}
_ZARR_METADATA = {"zarr.json", ".zattrs", ".zgroup", ".zarray"}
_ZARR_PARTS = re.compile(r"\d+|c|probabilities|status|tissue_mm2")
_MAX_METADATA_BYTES = 2**24
_OWN_KEY = r'"stainshift":\s*[^\sn]'
# The restained stores of 0.1.0 have no key of ours, but have exactly these channels.
_FIRST_OME_ZARR = r'"0\.5".*"red".*"green".*"blue"'


def is_own_folder(folder: Path) -> bool:
    """A zarr store, a model, an exported model or exported tiles."""
    names = {entry.name for entry in folder.iterdir()} - _LITTER
    if "model.safetensors" in names and names <= _MODEL_FILES:
        return _holds(folder / "config.json", rf'{_OWN_KEY}|"format":\s*"histaugan"')
    if "tiles.json" in names:
        count = sum(path.is_file() and path.name not in _LITTER for path in folder.rglob("*"))
        return _holds(folder / "tiles.json", rf'"format": "tiles".*"files": {count}\b')
    if names == {"config.json", "torchscript_model.pt"}:
        return True  # WSInfer's schema leaves no room for a key of ours.
    return all(_is_zarr_part(folder, name) for name in names - _ZARR_METADATA) and (
        _holds(folder / ".zattrs", _OWN_KEY)
        or _holds(folder / "zarr.json", f"{_OWN_KEY}|{_FIRST_OME_ZARR}")
    )


def _is_zarr_part(folder: Path, name: str) -> bool:
    """A heatmap lists its further layers in its metadata."""
    listed = rf'"layers":\s*\[[^\]]*"{re.escape(name)}"'
    return bool(_ZARR_PARTS.fullmatch(name)) or _holds(folder / "zarr.json", listed)


def _holds(path: Path, pattern: str) -> bool:
    if not path.is_file() or path.stat().st_size > _MAX_METADATA_BYTES:
        return False
    return bool(re.search(pattern, path.read_text("utf-8", "replace"), re.DOTALL))
