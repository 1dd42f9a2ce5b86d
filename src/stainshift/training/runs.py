"""A run folder: where training reports, and from where it resumes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from stainshift.core.documents import Version, read_document, write_document
from stainshift.core.errors import ModelError, OutputError, OutputExistsError, one_line
from stainshift.core.figures import write_figure
from stainshift.core.output import atomic_output, write_table

Losses = dict[str, float]
_CURVE_POINTS = 400


class _Description(BaseModel):
    format: Literal["run"] = "run"
    version: Version = 1
    recipe: dict[str, Any]


class RunFolder:
    """`recipe` is all that decides the result. A run resumes only under the same one."""

    def __init__(self, path: Path, recipe: dict[str, Any], overwrite: bool = False) -> None:
        self.path, self._checkpoint = path, path / "checkpoint.safetensors"
        description = path / "run.json"
        if description.exists():
            is_same = read_document(description, _Description, OutputError).recipe == recipe
            if self._checkpoint.exists() and is_same:
                return
            if self._checkpoint.exists() and not overwrite:
                raise OutputExistsError(
                    f"{path} holds an unfinished run with other data or settings. Repeat that "
                    "command to resume it, or use --overwrite to drop it."
                )
            self._checkpoint.unlink(missing_ok=True)
            for old in path.glob("samples/step-*.png"):
                old.unlink()
        elif path.exists() and (path.is_file() or any(path.iterdir())):
            raise OutputError(f"{path} is needed for the run, but holds other files.")
        write_document(description, _Description(recipe=recipe), overwrite=True)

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
        curves = {name: np.array([losses[name] for losses in history]) for name in history[0]}
        tensors |= {f"loss/{name}": torch.from_numpy(curve) for name, curve in curves.items()}
        with atomic_output(self._checkpoint, overwrite=True) as draft:
            draft.write_bytes(
                save({name: value.cpu().contiguous() for name, value in tensors.items()})
            )
        self._write_curves(curves)

    def restore(
        self, networks: torch.nn.Module, optimisers: Mapping[str, torch.optim.Optimizer]
    ) -> list[Losses]:
        """Returns the losses of the steps already done."""
        if not self._checkpoint.exists():
            return []
        try:
            tensors = load_file(self._checkpoint)
            networks.load_state_dict(_under("network/", tensors))
        except (RuntimeError, SafetensorError) as cause:
            raise ModelError(
                f"{self._checkpoint} is damaged: {one_line(cause)}. Delete it to start again."
            ) from cause
        for name, optimiser in optimisers.items():
            state: dict[int, dict[str, torch.Tensor]] = {}
            for place, value in _under(f"optimiser/{name}/", tensors).items():
                index, key = place.split("/")
                state.setdefault(int(index), {})[key] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        curves = {name: curve.tolist() for name, curve in _under("loss/", tensors).items()}
        return [dict(zip(curves, row, strict=True)) for row in zip(*curves.values(), strict=True)]

    def save_samples(self, figure: Any, step: int) -> None:
        write_figure(figure, self.path / "samples" / f"step-{step:07}.png", overwrite=True)

    def finish(self) -> None:
        """Once the model is written. The curves and samples stay."""
        self._checkpoint.unlink(missing_ok=True)

    def _write_curves(self, curves: Mapping[str, Any]) -> None:
        from matplotlib.figure import Figure

        count = len(next(iter(curves.values())))
        parts = np.array_split(np.arange(count), min(count, _CURVE_POINTS))
        steps = [int(part[-1]) + 1 for part in parts]
        means = {
            name: [float(curves[name][part].mean()) for part in parts] for name in sorted(curves)
        }
        rows = [
            {"step": step} | {n: m[i] for n, m in means.items()} for i, step in enumerate(steps)
        ]
        write_table(self.path / "losses.csv", rows, overwrite=True)
        figure = Figure(figsize=(12, 2.2 * -(-len(means) // 4)))
        figure.subplots_adjust(0.05, 0.08, 0.99, 0.94, 0.25, 0.45)
        for number, (name, values) in enumerate(means.items(), 1):
            figure.add_subplot(-(-len(means) // 4), 4, number, title=name).plot(steps, values)
        write_figure(figure, self.path / "losses.png", overwrite=True)


def _under(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {n.removeprefix(prefix): value for n, value in tensors.items() if n.startswith(prefix)}
