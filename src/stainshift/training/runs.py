"""A run folder: where training reports, and from where it resumes."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue
from safetensors import SafetensorError
from safetensors.torch import load, save

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.documents import read_document, up_to_version, write_document
from stainshift.core.errors import ModelError, OutputError, OutputExistsError, one_line, option
from stainshift.core.output import (
    OutputInUseError,
    atomic_output,
    remove_drafts,
    write_durably,
    write_table,
)
from stainshift.reports.figures import write_figure
from stainshift.training.run_files import CURVES, MISTAKES, SAMPLES, read_curves, run_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Losses = dict[str, float]
_CURVE_POINTS = 400


class _Description(BaseModel):
    format: Literal["run"] = "run"
    version: Annotated[int, up_to_version(2)] = 2
    recipe: dict[str, JsonValue]

    def matches(self, recipe: Mapping[str, JsonValue], is_strict: bool) -> bool:
        """The same slides give other patches than in version 1, which had no quality control.
        It also left the default HistAuGAN unnamed."""
        stored = dict(self.recipe)
        if self.version == 1 and stored.get("gan", "") is None and recipe.get("gan") == DEFAULT_GAN:
            stored["gan"] = DEFAULT_GAN
        is_lenient = self.version == 1 and not is_strict
        ignored = dict.fromkeys(["patches", "source", "target"] if is_lenient else [])
        return stored | ignored == dict(recipe) | ignored


class RunFolder:
    """The folder beside the model `out`, which one process at a time may enter.
    `recipe` is all that decides the result. A run resumes only under the same one."""

    def __init__(self, out: Path, recipe: Mapping[str, object], overwrite: bool = False) -> None:
        self.path, self._overwrite = run_path(out), overwrite
        self._recipe = json.loads(json.dumps(recipe))
        self._checkpoint = self.path / "checkpoint.safetensors"
        self._rows: Sequence[Mapping[str, object]] = []
        self._lock = FileLock(self.path / ".lock", timeout=0, thread_local=False)

    def __enter__(self) -> Self:
        description = self.path / "run.json"
        if not description.exists():
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise OutputError(f"{self.path} is needed for the run, but holds other files.")
            write_document(description, _Description(recipe=self._recipe))
        try:
            self._lock.acquire()
        except Timeout as cause:
            raise OutputError(f"{self.path} is in use by a run that is still going.") from cause
        try:
            self._prepare(description)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @property
    def is_resumed(self) -> bool:
        return self._checkpoint.exists()

    def _prepare(self, description: Path) -> None:
        remove_drafts(self.path)
        if self._checkpoint.exists():
            if read_document(description, _Description, OutputError).matches(
                self._recipe, self._overwrite
            ):
                return
            if not self._overwrite:
                raise OutputExistsError(
                    f"{self.path} holds an unfinished run with other data or settings. Repeat that "
                    f"command to resume it, or use {option('overwrite')} to drop it."
                )
        self._checkpoint.unlink(missing_ok=True)
        for old in (self.path / CURVES, *self.path.glob(f"{SAMPLES}/step-*.png")):
            _remove_unless_in_use(old)
        write_document(description, _Description(recipe=self._recipe), overwrite=True)

    def save(
        self,
        networks: torch.nn.Module,
        optimisers: Mapping[str, torch.optim.Optimizer],
        history: Sequence[Losses],
    ) -> None:
        """One file, replaced in one step, so a kill at any moment leaves a whole checkpoint."""
        tensors = {f"network/{name}": value for name, value in networks.state_dict().items()}
        for name, optimiser in optimisers.items():
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {
                    f"optimiser/{name}/{index}/{key}": value for key, value in state.items()
                }
        tensors |= {f"loss/{n}": torch.from_numpy(curve) for n, curve in _curves(history).items()}
        tensors["steps"] = torch.tensor(len(history))
        with atomic_output(self._checkpoint, overwrite=True, is_progress=True) as draft:
            write_durably(draft, save({n: t.cpu().contiguous() for n, t in tensors.items()}))

    def restore(
        self, networks: torch.nn.Module, optimisers: Mapping[str, torch.optim.Optimizer]
    ) -> list[Losses]:
        """Returns the losses of the steps already done."""
        if not self._checkpoint.exists():
            return []
        try:
            tensors = load(self._checkpoint.read_bytes())
            networks.load_state_dict(_under("network/", tensors))
        except (RuntimeError, SafetensorError) as cause:
            raise ModelError(
                f"{self._checkpoint} is damaged: {one_line(cause)}. Delete it to start again."
            ) from cause
        for name, optimiser in optimisers.items():
            state: dict[int, dict[str, torch.Tensor]] = {}
            parameters = [each for group in optimiser.param_groups for each in group["params"]]
            for label, value in _under(f"optimiser/{name}/", tensors).items():
                index, key = label.split("/")
                # A fused optimiser walks a parameter and its state in the order of memory.
                if value.shape == parameters[int(index)].shape:
                    value = torch.empty_like(parameters[int(index)]).copy_(value)
                state.setdefault(int(index), {})[key] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        curves = {name: curve.tolist() for name, curve in _under("loss/", tensors).items()}
        return [
            {name: curve[step] for name, curve in curves.items() if not math.isnan(curve[step])}
            for step in range(int(tensors["steps"]))
        ]

    def save_samples(self, figure: "Figure", step: int) -> None:
        _write_preview(figure, self.path / SAMPLES / f"step-{step:07}.png")

    def save_mistakes(self, picture: bytes | None) -> None:
        """Here and not in the model's folder, which may be passed on: it shows patients' tissue."""
        _remove_unless_in_use(self.path / MISTAKES)
        if picture:
            with atomic_output(self.path / MISTAKES, overwrite=True, is_progress=True) as draft:
                draft.write_bytes(picture)

    def finish(self) -> None:
        """Once the model is written. The curves and samples stay."""
        _remove_unless_in_use(self._checkpoint)
        try:
            if self._rows:
                write_table(self.path / CURVES, self._rows, overwrite=True)
        except OutputInUseError as error:
            warnings.warn(str(error), stacklevel=2)

    def write_curves(self, history: Sequence[Losses]) -> None:
        if not history:
            return
        # A long history is thinned first, so that reporting never grows with it.
        stride, rows = max(1, len(history) // (20 * _CURVE_POINTS)), []
        for start in range(0, len(history), span := -(-len(history) // _CURVE_POINTS)):
            part = history[start : start + span]
            means = {name: np.nanmean(curve) for name, curve in _curves(part[::stride]).items()}
            rows.append({"step": start + len(part)} | means)
        self._rows = rows
        write_table(self.path / CURVES, rows, overwrite=True, is_progress=True)

    def plot_curves(self, history: Sequence[Losses]) -> None:
        from matplotlib.figure import Figure

        self.write_curves(history)
        if not (curves := read_curves(self.path)):
            return
        rows, columns = -(-len(curves) // 4), min(4, len(curves))
        figure = Figure(figsize=(3 * columns, 2.2 * rows))
        figure.subplots_adjust(0.05, 0.08, 0.99, 0.94, 0.25, 0.45)
        for number, (name, points) in enumerate(curves.items(), 1):
            figure.add_subplot(rows, columns, number, title=name).plot(*np.transpose(points))
        _write_preview(figure, self.path / "losses.png")


def _write_preview(figure: "Figure", path: Path) -> None:
    with atomic_output(path, overwrite=True, is_progress=True) as draft:
        write_figure(figure, draft)


def _remove_unless_in_use(path: Path) -> None:
    with suppress(PermissionError):
        path.unlink(missing_ok=True)


def _curves(history: Sequence[Losses]) -> dict[str, NDArray[np.float64]]:
    """NaN where a step has no value."""
    names = sorted({name for losses in history for name in losses})
    return {name: np.array([losses.get(name, np.nan) for losses in history]) for name in names}


def _under(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {n.removeprefix(prefix): value for n, value in tensors.items() if n.startswith(prefix)}
