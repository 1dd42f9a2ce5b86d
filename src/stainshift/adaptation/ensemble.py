"""Normalising each slide to several source references, and averaging logits (Ren et al. 4.3)."""

import numpy as np

from stainshift.adaptation.method import Adapted, Method
from stainshift.core.errors import NoTissueError, StainError, option
from stainshift.data.patch_sets import PatchSet
from stainshift.models.config import Ensemble
from stainshift.models.references import source_references, stain_profile
from stainshift.stains.profile import StainProfile

_REFERENCES = 10
_PATCHES_PER_REFERENCE = 16
_TRIES = 5


def draw_references(source: PatchSet, count: int, seed: int) -> list[StainProfile]:
    """Each is fitted on a few patches of one slide: as much tissue as one of the paper's images."""
    rng, profiles = np.random.default_rng(abs(seed)), []
    for _ in range(_TRIES * count):
        of_slide = np.flatnonzero(source.slides == rng.choice(np.unique(source.slides)))
        patches = source.read(rng.permutation(of_slide)[:_PATCHES_PER_REFERENCE])
        try:
            profiles.append(stain_profile(np.vstack(list(patches))))
        except (NoTissueError, StainError):
            continue
        if len(profiles) == count:
            return profiles
    raise StainError(f"{source.name} has too little H&E tissue for {count} references.")


class NormalisationEnsemble(Method):
    """Without source data, the references are those that the model carries."""

    adapts_heads = True

    def result(self) -> Adapted:
        settings, source = self.problem.settings, self.problem.source
        count = settings.references or _REFERENCES
        if source:
            references = draw_references(source, count, settings.seed)
        else:
            pool = source_references(self.problem.model)
            if len(pool) < (settings.references or 1):
                raise StainError(
                    f"{self.problem.model.name} carries {len(pool)} references, not {count}. "
                    f"Ask for fewer, or give the {option('source')} data."
                )
            order = np.random.default_rng(abs(settings.seed)).permutation(len(pool))
            references = [pool[index] for index in order[:count]]
        ensemble = Ensemble.model_validate({"method": settings.method, "references": references})
        return Adapted(ensemble=ensemble)
