"""Making the new lab look to a network's first layers as the old one did. Nothing is trained.

The new lab is compared with the old lab's classes, mixed in the new lab's own shares. So a
difference in shares is not taken for a difference in stain.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from stainshift.adaptation.colour_maps import DensityMap, fold, transport
from stainshift.adaptation.concordance import concordance, credibility, even_weights
from stainshift.adaptation.method import Problem
from stainshift.adaptation.pseudo_labels import class_shares
from stainshift.core.errors import NoTissueError, StainError
from stainshift.data.patch_sets import PatchSet
from stainshift.inference.domain_distance import Traits
from stainshift.methods import fit_stain
from stainshift.stains.augment.draws import as_pictures
from stainshift.training.moments import (
    Moments,
    class_moments,
    early_norms,
    mean_and_variance,
    measure,
    norms_know_stain,
    row_width,
    well_filled,
)
from stainshift.training.supervised import targets_of

# Beside the student's answers. Each of the two alignments makes mistakes of its own.
TEACHER_WEIGHT = 0.5
_FITTED_PATCHES, _SHARE_PATCHES = 256, 512
_EVEN_WEIGHT = 0.15  # Estimated shares are drawn so far towards even ones.
_CAUTIOUS_STRENGTH, _CREDIBLE_WEIGHT = 0.25, 0.6
_SUM_WEIGHT = 100  # of the equation that makes shares add up to 1


class Alignment:
    """Each class's moments come from the source data, or else from the model's context. A model
    that has neither still has its batch norms' statistics, and may have a stain profile."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._feeder, self._original = problem, problem.feeder, problem.network()
        self._target, self._rows = problem.target, self._class_rows()
        if self._rows is not None:  # Batch norms have seen the emptier patches too.
            self._target = self._target.subset(well_filled(self._target))
        self._some = problem.target.sample(_SHARE_PATCHES)
        self._colours_alone = self._credibility = self.feature_distance = 0.0
        self._found = measure(self._target, problem.feeder, self._original)
        self._expected = (
            self._without_classes() if self._rows is None else self._found.like(self._rows.mean(0))
        )

    @property
    def knows_classes(self) -> bool:
        """If not, it has to assume even shares, and so calls a rare class too often."""
        return self._rows is not None

    def distance(self) -> float | None:
        """From the nearest mixture of the old lab's classes. None with nothing to compare with."""
        found, expected = self._found, self._nearest_mixture()
        if expected.layers:
            return _distance(found, expected)
        return None if expected.rgb is found.rgb else _distance(replace(found, layers=[]), expected)

    def calibrate(self) -> float:
        """Estimates the shares, the original's credibility, and the `feature_distance` that is left
        after alignment. Returns the concordance of the original's answers with the aligned ones."""
        unaligned = self._feeder.score(self._original, self._some)[1]
        if self._rows is None:
            self._even_out(unaligned)
        self._estimate_shares()
        features, aligned = self._scores(self._some, renormalised=True)
        known = self._feeder.config.context.appearance
        traits = Traits(None).with_features(features.numpy(), known)
        self.feature_distance = traits.feature_distance or 0.0
        self._credibility = credibility(unaligned, aligned)
        return concordance(unaligned, aligned)

    def teacher_scores(self, patches: PatchSet) -> tuple[Tensor, Tensor]:
        """Features and logits of the patches in the old lab's colours. Views that are less
        aligned make other mistakes, so a credible one gets a say."""
        features, logits = self._scores(patches, renormalised=True)
        if weight := _CREDIBLE_WEIGHT * self._colours_alone:
            logits = logits.lerp(self._scores(patches, renormalised=False)[1], weight)
        if weight := _CREDIBLE_WEIGHT * self._credibility:
            logits = logits.lerp(self._feeder.score(self._original, patches)[1], weight)
        return features, logits

    @torch.no_grad()
    def student(self) -> nn.Module:
        """A network for the new lab's patches as they are. A layer can hold only a map that is
        affine in RGB, which fits stains less well than the teacher's.

        Labs differ in their tissue too, and alignment takes that for stain. So it goes all the way
        only for a model that has clearly failed."""
        network = self._problem.network()
        fold(network, transport(self._found.rgb, self._expected.rgb), self._feeder.config)
        self._renormalise(network, None)
        if self._credibility < 0.5:  # Partly aligned weights can be as wrong as the original's.
            return network
        original = self._original.state_dict()
        for name, values in network.state_dict().items():
            if values.is_floating_point():
                values.lerp_(original[name], (1 - _CAUTIOUS_STRENGTH) * self._credibility)
        return network

    @property
    def _has_norms(self) -> bool:
        """A frozen encoder has not learned one lab's look, and new statistics only unsettle it."""
        return bool(self._expected.layers) and not self._feeder.config.context.encoder

    def _scores(self, patches: PatchSet, renormalised: bool) -> tuple[Tensor, Tensor]:
        colours, network = self._colours(self._expected), self._original
        if renormalised and self._has_norms:
            self._renormalise(network := self._problem.network(), colours)
        return self._feeder.score(network, patches, [colours])

    def _estimate_shares(self) -> None:
        """Until this is done, the classes are taken to be equally common. It also finds how
        credible the colours are without new statistics."""
        # A model that goes by colour confirms whatever shares it starts from, so texture decides.
        if self._rows is not None and self._found.layers:
            self._expected = min(self._expected, self._nearest_mixture(), key=self._misfit)
        logits = self._scores(self._some, renormalised=False)[1]
        if self._has_norms:
            renormalised = self._scores(self._some, renormalised=True)[1]
            self._colours_alone = credibility(logits, renormalised)
            logits = renormalised.lerp(logits, self._colours_alone)
        if self._rows is not None:
            self._expect(self._rows, logits)
            # New statistics confirm the shares that they were made for. Colours do so less.
            self._expect(self._rows, self._scores(self._some, self._colours_alone < 0.5)[1])

    def _expect(self, rows: Tensor, logits: Tensor) -> None:
        shares = class_shares(logits.softmax(1))
        shares = shares.lerp(torch.tensor(1 / len(shares)), _EVEN_WEIGHT)
        self._expected = self._found.like(shares @ rows)

    def _even_out(self, unaligned: Tensor) -> None:
        """Without each class's moments, the old lab cannot be mixed in the new lab's shares. So the
        new lab is drawn in about even shares, unless the model's calls are too wrong to go by."""
        before, count = (self._target, self._found, self._expected), len(unaligned)
        drawn = even_weights(unaligned).multinomial(count, replacement=True).numpy()
        self._target = self._some.subset(drawn)
        self._found = measure(self._target, self._feeder, self._original)
        self._expected = self._without_classes()
        if not credibility(unaligned, self._scores(self._some, renormalised=True)[1]):
            self._target, self._found, self._expected = before

    def _renormalise(self, network: nn.Module, colours: DensityMap | None) -> None:
        originals = early_norms(self._original, self._feeder)

        def match(number: int, norm: nn.BatchNorm2d, found: Tensor) -> None:
            mean, variance = mean_and_variance(found)
            old_mean, old_variance = mean_and_variance(self._expected.layers[number].to(found))
            centre, spread = _statistics(originals[number])
            ratio = (variance + norm.eps) / (old_variance + norm.eps)
            norm.running_mean = mean - (old_mean - centre) * ratio.sqrt()
            norm.running_var = ((spread + norm.eps) * ratio - norm.eps).clamp_min(0)

        if self._expected.layers:
            recolour = colours.recolour if colours else nn.Identity()
            measure(self._target, self._feeder, network, recolour, match)

    def _class_rows(self) -> Tensor | None:
        known, count = self._feeder.config.context.class_moments, len(self._problem.names)
        if source := self._problem.source:
            classes = targets_of(source, self._feeder)
            known = class_moments(source, classes, count, self._feeder, self._original)
        width = row_width(early_norms(self._original, self._feeder))
        rows = known.array(count, width) if known else None
        return None if rows is None else torch.from_numpy(rows)

    def _colours(self, expected: Moments) -> DensityMap:
        return DensityMap(transport(self._found.density, expected.density))

    def _misfit(self, expected: Moments) -> float:
        """What is left once the colours match."""
        recolour = self._colours(expected).recolour
        return _distance(measure(self._target, self._feeder, self._original, recolour), expected)

    def _nearest_mixture(self) -> Moments:
        if self._rows is None:
            return self._expected
        means = torch.stack([_summary(self._found.like(row))[0] for row in self._rows])
        offsets = ((means - _summary(self._found)[0]) / _summary(self._expected)[1]).T
        equations = np.vstack([offsets, np.full(len(means), _SUM_WEIGHT)])
        shares = nnls(equations, np.r_[np.zeros(len(offsets)), _SUM_WEIGHT])[0]
        return self._found.like(torch.from_numpy(shares / shares.sum()).float() @ self._rows)

    def _without_classes(self) -> Moments:
        colours, target = self._found, self._target
        if profile := self._feeder.config.context.stain_profile:
            with suppress(NoTissueError, StainError):
                stain = fit_stain(np.vstack(list(target.sample(_FITTED_PATCHES).all())), profile)

                def restained(images: Tensor) -> Tensor:
                    return torch.from_numpy(stain(as_pictures(images))).permute(0, 3, 1, 2) / 255

                colours = measure(target, self._feeder, None, restained)
        is_frozen = self._feeder.config.context.encoder is not None
        if is_frozen or not norms_know_stain(self._original, self._feeder):
            return replace(colours, layers=[])
        statistics = map(_statistics, early_norms(self._original, self._feeder))
        return replace(colours, layers=[torch.stack([m, v + m**2]).cpu() for m, v in statistics])


def _statistics(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    return norm.get_buffer("running_mean"), norm.get_buffer("running_var")


def _summary(moments: Moments) -> tuple[Tensor, Tensor]:
    """The mean and deviation of each early channel, or of each colour if there are none."""
    colours = torch.stack([moments.rgb[3, :3], moments.rgb.diagonal()[:3]])
    mean, variance = mean_and_variance(torch.cat([*moments.layers] or [colours], 1))
    return mean, (variance + 1e-5).sqrt()


def _distance(found: Moments, expected: Moments) -> float:
    """How far a channel's mean and deviation typically are off, in deviations."""
    (mean, deviation), (usual_mean, usual_deviation) = _summary(found), _summary(expected)
    offsets = (mean - usual_mean) / usual_deviation, (deviation / usual_deviation).log()
    return torch.hypot(*offsets).mean().item()
