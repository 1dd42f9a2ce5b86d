"""Looking at the new lab in three ways before choosing how to adapt to it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from stainshift.adaptation.batch_norm import renormalised
from stainshift.adaptation.method import Problem
from stainshift.adaptation.pseudo_labels import Prediction
from stainshift.core.errors import NoTissueError, StainError
from stainshift.methods import fit_stain
from stainshift.models.references import stain_profile
from stainshift.stains.augment.draws import as_pictures
from stainshift.stains.maps import StainMap
from stainshift.stains.profile import StainProfile

_FITTED_PATCHES = 256
_STEADY, _MAX_WAVERING = 0.08, 0.2  # of the wavering of a guess at random
_UNEVEN, _VERY_UNEVEN = 0.25, 0.6
_FAULT_SCALE, _SLACK = 0.04, 0.015


@dataclass(frozen=True)
class Survey:
    """The original model's guesses: as it is, with the target's batch-norm statistics, and with
    the target in the source's stain, if that is known."""

    plain: Prediction
    renormalised: Prediction
    restained: Prediction | None
    source_stain: StainProfile | None

    @classmethod
    def of(cls, problem: Problem) -> "Survey":
        network, target, source = problem.network(), problem.target, problem.source
        profile, restained = problem.model.config.context.stain_profile, None
        try:
            if source and not profile:
                profile = stain_profile(np.vstack(list(source.sample(_FITTED_PATCHES).all())))
            if profile:
                stain = fit_stain(np.vstack(list(target.sample(_FITTED_PATCHES).all())), profile)
                restained = Prediction.of(network, problem, partial(_restained, stain))
        except (NoTissueError, StainError):
            profile = None
        evened = renormalised(network, problem, torch.ones(len(target)), batches=6)
        return cls(
            Prediction.of(network, problem), Prediction.of(evened, problem), restained, profile
        )

    @property
    def is_uneven(self) -> bool:
        """Whether one class seems to fill the target. Its batch-norm statistics then cut that class
        into arbitrary parts, whose calls waver; a change of stain alone does not do that."""
        fair, evened = self.restained or self.plain, self.renormalised
        most_confident = max(self.plain, fair, key=lambda guess: guess.confidence)
        wavers = evened.wavering > _MAX_WAVERING * (1 - 1 / len(fair.shares))
        is_filled = fair.unevenness > _VERY_UNEVEN and fair.confidence > evened.confidence
        return is_filled or (wavers and most_confident.unevenness > _UNEVEN)

    @property
    def views(self) -> list[Prediction]:
        return [view for view in (self.plain, self.renormalised, self.restained) if view]

    @property
    def is_at_home(self) -> bool:
        """Whether the model as it is calls steadily, and no change of view makes it steadier."""
        plain = self.plain
        if self.is_uneven:
            return self.is_steady(plain) and plain.confidence >= self.views[-1].confidence - _SLACK
        return self.is_steady(plain) and plain.fault <= min(v.fault for v in self.views) + _SLACK

    @property
    def is_explained(self) -> bool:
        """Whether the source's stain or the target's statistics are enough for steady calls."""
        return self.is_steady(min(self.views, key=lambda view: view.fault))

    def is_steady(self, view: Prediction) -> bool:
        return view.wavering <= _STEADY * (1 - 1 / len(view.shares))

    def first_guess(self) -> Tensor:
        """The steadier a view's calls, the more it counts."""
        weights = (-torch.tensor([view.fault for view in self.views]) / _FAULT_SCALE).softmax(0)
        return torch.stack([view.smoothed() for view in self.views], -1) @ weights


def _restained(stain: StainMap, images: Tensor) -> Tensor:
    rgb = as_pictures(images)
    return torch.from_numpy(stain(rgb)).to(images.device).permute(0, 3, 1, 2) / 255
