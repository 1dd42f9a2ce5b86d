"""Looking at the new lab in three ways before choosing how to adapt to it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from stainshift.core.errors import NoTissueError, StainError
from stainshift.core.stain_profile import StainProfile
from stainshift.methods import fit_stain
from stainshift.stains.maps import StainMap
from stainshift.stains.references import stain_profile
from stainshift.training.adaptation.batch_norm import renormalised
from stainshift.training.adaptation.guesses import Guess
from stainshift.training.adaptation.method import Problem

_FITTED_PATCHES = 256
_MOST_WAVERING_RATIO, _WAVERING_SLACK = 1.5, 0.03
_MOST_UNEVENNESS = 0.3


@dataclass(frozen=True)
class Survey:
    """The original model's guesses: as it is, with the target's batch-norm statistics, and with
    the target in the source's stain, if that is known."""

    plain: Guess
    renormalised: Guess
    restained: Guess | None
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
                restained = Guess.of(network, problem, partial(_restained, stain))
        except (NoTissueError, StainError):
            profile = None
        evened = renormalised(network, problem, torch.ones(len(target)), batches=6)
        return cls(Guess.of(network, problem), Guess.of(evened, problem), restained, profile)

    @property
    def is_uneven(self) -> bool:
        """Whether one class seems to fill the target. Its batch-norm statistics then cut that class
        into arbitrary parts, whose calls waver; a change of stain alone does not do that."""
        fair = self.restained or self.plain
        chance = 1 / len(fair.shares)
        unevenness = (fair.shares.max().item() - chance) / (1 - chance)
        limit = _MOST_WAVERING_RATIO * fair.wavering + _WAVERING_SLACK
        return unevenness > _MOST_UNEVENNESS or self.renormalised.wavering > limit


def _restained(stain: StainMap, images: Tensor) -> Tensor:
    rgb = (images * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    return torch.from_numpy(stain(rgb)).to(images.device).permute(0, 3, 1, 2) / 255
