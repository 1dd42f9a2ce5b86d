"""A run folder: where training reports, and from where it resumes."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load, save

from stainshift.core.documents import Version, read_document, write_document
from stainshift.core.errors import ModelError, OutputError, OutputExistsError, one_line
from stainshift.core.output import atomic_output, remove_drafts, write_durably, write_table
from stainshift.reports.figures import write_figure
from stainshift.training.run_files import CURVES, SAMPLES, read_curves, run_path

Losses = dict[str, float]
_CURVE_POINTS = 400


class _Description(BaseModel):
    format: Literal["run"] = "run"
    version: Version = 1
    recipe: dict[str, Any]


class RunFolder:
    """The folder beside the model `out`, which one process at a time may enter.
    `recipe` is all that decides the result. A run resumes only under the same one."""

    def __init__(self, out: Path, recipe: dict[str, Any], overwrite: bool = False) -> None:
        self.path, self._overwrite = run_path(out), overwrite
        self._recipe = json.loads(json.dumps(recipe))
        self._checkpoint = self.path / "checkpoint.safetensors"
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

    def _prepare(self, description: Path) -> None:
        remove_drafts(self.path)
        if self._checkpoint.exists():
            if read_document(description, _Description, OutputError).recipe == self._recipe:
                return
            if not self._overwrite:
                raise OutputExistsError(
                    f"{self.path} holds an unfinished run with other data or settings. Repeat that "
                    "command to resume it, or use --overwrite to drop it."
                )
        for old in (self._checkpoint, self.path / CURVES, *self.path.glob(f"{SAMPLES}/step-*.png")):
            old.unlink(missing_ok=True)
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
        with atomic_output(self._checkpoint, overwrite=True) as draft:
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
            for place, value in _under(f"optimiser/{name}/", tensors).items():
                index, key = place.split("/")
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

    def save_samples(self, figure: Any, step: int) -> None:
        write_figure(figure, self.path / SAMPLES / f"step-{step:07}.png", overwrite=True)

    def finish(self) -> None:
        """Once the model is written. The curves and samples stay."""
        self._checkpoint.unlink(missing_ok=True)

    def write_curves(self, history: Sequence[Losses]) -> None:
        if not history:
            return
        # A long history is thinned first, so that reporting never grows with it.
        stride, rows = max(1, len(history) // (20 * _CURVE_POINTS)), []
        for start in range(0, len(history), span := -(-len(history) // _CURVE_POINTS)):
            part = history[start : start + span]
            means = {name: np.nanmean(curve) for name, curve in _curves(part[::stride]).items()}
            rows.append({"step": start + len(part)} | means)
        write_table(self.path / CURVES, rows, overwrite=True)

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
        write_figure(figure, self.path / "losses.png", overwrite=True)


def _curves(history: Sequence[Losses]) -> dict[str, Any]:
    """NaN where a step has no value."""
    names = sorted({name for losses in history for name in losses})
    return {name: np.array([losses.get(name, np.nan) for losses in history]) for name in names}


def _under(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {n.removeprefix(prefix): value for n, value in tensors.items() if n.startswith(prefix)}
