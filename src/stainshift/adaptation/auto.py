"""The default: the method that suits the target, and the original model if that does harm."""

from dataclasses import replace

import torch
from torch import nn

from stainshift.adaptation.batch_norm import renormalised
from stainshift.adaptation.colour import ColourAugmentation
from stainshift.adaptation.method import Adapted, Method, Problem
from stainshift.adaptation.pseudo_labels import Prediction
from stainshift.adaptation.self_training import SelfTraining
from stainshift.adaptation.survey import Survey
from stainshift.evaluation.metrics import Scores
from stainshift.models.config import Ensemble
from stainshift.training.batches import balanced
from stainshift.training.loop import Losses
from stainshift.training.supervised import targets_of

MIN_PATCHES_PER_CLASS = 10
_CLEAR_GAIN = 0.08
_CHECKED_SOURCE_PATCHES = 512
_MAX_SOURCE_LOSS = 1 / 3  # of the original's lead over chance
_MAX_TAKEOVER = 0.6  # of what the largest class did not have at the start


class Auto(Method):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._survey = survey = Survey.of(problem)
        self._chosen: Method | None = None
        self._has_diverged, self._is_at_home = False, survey.is_at_home
        self._start = survey.restained or survey.plain
        if len(problem.target) < MIN_PATCHES_PER_CLASS * len(problem.names):
            self._finding = f"The new lab has only {len(problem.target)} patches."
        elif self._is_at_home and not survey.is_uneven:
            self._finding = "Its calls on the new lab are already as steady as adapting makes them."
        elif survey.is_uneven:
            self._finding = "One class seems to fill most of the new lab's patches."
        else:
            first = survey.first_guess()
            self._chosen = SelfTraining(problem, first, warms_up=not survey.is_explained)
            self._start = Prediction(first, first)
            self._finding = "Self-trained on the new lab's patches."
        if not self._chosen and not self._is_at_home and problem.source:
            self._chosen = ColourAugmentation(problem, "stain-strong")
            self._finding += " So the model was trained on the source alone, in many stains."
        if chosen := self._chosen:
            self.steps, self.network = chosen.steps, chosen.network
            self.networks, self.optimisers = chosen.networks, chosen.optimisers

    def rate_factor(self, share_done: float) -> float:
        return self._chosen.rate_factor(share_done) if self._chosen else 1

    def step(self, index: int) -> Losses:
        assert self._chosen
        losses = self._chosen.step(index)
        self._has_diverged = not torch.tensor(list(losses.values())).isfinite().all()
        return {} if self._has_diverged else losses

    def is_finished(self) -> bool:
        return self._has_diverged

    def result(self) -> Adapted:
        if self._chosen is None:
            return self._without_training()
        adapted = self._chosen.result()
        assert adapted.network
        if fault := self._collapse(adapted.network) or self._harm(adapted.network):
            return Adapted(remark=fault)
        return replace(adapted, remark=self._finding)

    def _without_training(self) -> Adapted:
        if self._is_at_home:
            return Adapted(remark=self._finding)
        plain, restained = self._survey.plain, self._survey.restained or self._survey.plain
        is_surer = restained.confidence > plain.confidence + _CLEAR_GAIN
        is_surer &= restained.wavering < plain.wavering - _CLEAR_GAIN
        if is_surer and (stain := self._survey.source_stain):
            remark = f"{self._finding} So slides are only normalised to the model's own stain."
            return Adapted(ensemble=Ensemble(method="macenko", references=[stain]), remark=remark)
        return Adapted(
            remark=f"{self._finding} Learning from them would do harm. Add slides with other "
            "tissue, or give the source data."
        )

    def _collapse(self, network: nn.Module) -> str | None:
        guess = Prediction.quick(network, self.problem)
        if not guess.probabilities.isfinite().all():
            return "Training diverged."
        largest, before = int(guess.shares.argmax()), self._start.shares
        had = before[largest].item()
        now = guess.shares[largest].item()
        if before.max() < 0.5 + 0.5 / len(before) and now - had > _MAX_TAKEOVER * (1 - had):
            name = self.problem.names[largest]
            return f"Training collapsed: '{name}' went from {had:.0%} to {now:.0%} of the calls."
        return None

    def _harm(self, network: nn.Module) -> str | None:
        if not self.problem.source:
            return None
        source, names = self.problem.source.sample(_CHECKED_SOURCE_PATCHES), self.problem.names
        truth = targets_of(source, self.feeder).numpy()
        # The target's batch-norm statistics would look like harm in a network that has none.
        at_source = replace(self.problem, target=source)
        network = renormalised(network, at_source, balanced(torch.from_numpy(truth)), batches=6)
        before, after = (
            Scores(names, truth, self.feeder.score(each, source)[1].numpy()).balanced_accuracy
            for each in (self.problem.network(), network)
        )
        if before - after > _MAX_SOURCE_LOSS * abs(before - 1 / len(names)):
            return f"On the source, balanced accuracy fell from {before:.0%} to {after:.0%}."
        return None
