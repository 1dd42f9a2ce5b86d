"""Testing a network on some patients before it learns from them too.

So every training ends with an honest accuracy, takes no longer, and wastes no patient.
"""

from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import RootModel
from torch import nn

from stainshift.core.documents import read_document, write_document
from stainshift.core.errors import DataError, OutputError
from stainshift.data.patch_sets import UNKNOWN, PatchSet
from stainshift.evaluation.metrics import Scores
from stainshift.evaluation.mistakes import mistakes_picture
from stainshift.models.calls import call_names
from stainshift.training.batches import Feeder
from stainshift.training.held_out import Group, HeldOut
from stainshift.training.loop import Losses
from stainshift.training.run_files import HELD_OUT
from stainshift.training.runs import RunFolder
from stainshift.training.supervised import Supervised, targets_of

_SHARE, _MAX_SHARE, _TRIES = 0.2, 0.6, 8
_STEPS_BEFORE = 2 / 3
_TESTED_PATCHES = 3000

Mask = NDArray[np.bool_]
_Stored = RootModel[HeldOut | None]


class MidwayTest:
    """Its result is kept in the run folder, since the run may be stopped after it. The file is
    there from the first step on: a run without one has already learned from every patient."""

    def __init__(self, run: RunFolder, patches: PatchSet, unit: Group, seed: int | None) -> None:
        """Without a `seed`, nothing is held out."""
        self._run, self._patches, self._unit = run, patches, unit
        self._file = run.path / HELD_OUT
        self.is_held = np.zeros(len(patches), bool)
        if not run.is_resumed or seed is None:
            self._file.unlink(missing_ok=True)
            run.save_mistakes(None)
        if seed is None or (run.is_resumed and not self._file.exists()):
            return
        if not run.is_resumed:
            write_document(self._file, _Stored(None))
        if (whole := _whole_patients(patches, seed)) is None:
            self._unit = "tiles"
        self.is_held = _some_of_each_class(patches, seed) if whole is None else whole

    def take(self, network: nn.Module, feeder: Feeder, held: PatchSet | None = None) -> None:
        held = (held or self._patches.subset(self.is_held)).sample(_TESTED_PATCHES)
        names, truth = call_names(feeder.config.class_names), targets_of(held, feeder).numpy()
        found = feeder.score(network, held)[1].softmax(1).numpy()
        groups = np.arange(len(held)) if self._unit == "tiles" else held.patients
        result = _Stored(HeldOut.of(self._unit, groups, names, truth, found))
        write_document(self._file, result, overwrite=True)
        picture = mistakes_picture(Scores(names, truth, found), lambda row: held.read([row])[0])
        self._run.save_mistakes(picture)

    def result(self) -> HeldOut | None:
        return read_document(self._file, _Stored, OutputError).root if self._file.exists() else None


class TestedMidway(Supervised):
    def withhold(self, test: MidwayTest, steps: int) -> None:
        self._test = test
        self._test_step = int(_STEPS_BEFORE * steps) if test.is_held.any() else -1
        self._all, self._others = self._chances, self._chances_of(torch.from_numpy(~test.is_held))

    def step(self, index: int) -> Losses:
        if index == self._test_step:
            self._test.take(self.network, self._feeder)
        self._chances = self._others if index < self._test_step else self._all
        return super().step(index)


def _whole_patients(patches: PatchSet, seed: int) -> Mask | None:
    """The split that tests the most classes, and then is nearest to the wanted size."""
    splits = []
    for attempt in range(_TRIES if UNKNOWN not in patches.patients else 0):
        with suppress(DataError):
            held = patches.split(_SHARE, abs(seed) + attempt)[1]
            classes, share = len(np.unique(held.labels)), len(held) / len(patches)
            if classes > 1 and share <= _MAX_SHARE:
                splits.append((-classes, abs(share - _SHARE), np.unique(held.patients).tolist()))
    return np.isin(patches.patients, min(splits)[2]) if splits else None


def _some_of_each_class(patches: PatchSet, seed: int) -> Mask:
    is_held, rng = np.zeros(len(patches), bool), np.random.default_rng(abs(seed))
    for label in np.unique(patches.labels):
        rows = rng.permutation(np.flatnonzero(patches.labels == label))
        is_held[rows[: int(_SHARE * len(rows))]] = True
    return is_held & (len(np.unique(patches.labels[is_held])) > 1)
