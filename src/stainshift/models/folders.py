"""MODEL: a bundled name, a folder or a Hugging Face repository."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from stainshift.core.errors import ModelError, one_line

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
ATTENTION = "attention.safetensors"


@dataclass(frozen=True)
class ModelFiles:
    """`location` is a folder, or the name of a repository whose files are fetched on demand."""

    name: str
    location: Path | str

    def find(self, file: str) -> Path | None:
        if isinstance(self.location, Path):
            return self.location / file if (self.location / file).is_file() else None
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        try:
            return Path(hf_hub_download(self.location, file))
        except RemoteEntryNotFoundError:
            return None
        except Exception as cause:  # The hub's client passes on its HTTP library's errors.
            raise ModelError(
                f"{self.location} is not a folder here, and cannot be fetched from Hugging Face: "
                f"{one_line(cause)}."
            ) from cause

    def require(self, file: str) -> Path:
        if found := self.find(file):
            return found
        raise ModelError(f"{self.location} has no {file}, so it is not a model that can be loaded.")


def locate_model(model: str | PathLike[str], named: Mapping[str, Path | str]) -> ModelFiles:
    """A model folder wins over a name. A mistyped path is never sent to the hub."""
    path = Path(model)
    if isinstance(model, str) and not (path / CONFIG).is_file():
        if model in named:
            return ModelFiles(model, named[model])
        if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model) and not path.parent.exists():
            return ModelFiles(model, model)
    if path.is_dir():
        return ModelFiles(path.resolve().name, path.absolute())
    bundled = ", ".join(name for name, location in named.items() if isinstance(location, Path))
    raise ModelError(
        f"There is no model folder '{model}'. Give a folder, a Hugging Face repository "
        f"(owner/name), or one of: {bundled}."
    )
