"""Stain augmentation, then learning from the model's own surest calls on the target."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from stainshift.methods import augmentation
from stainshift.training.adaptation.batch_norm import renormalised
from stainshift.training.adaptation.guesses import Guess, surest
from stainshift.training.adaptation.method import Adapted, Method, Problem
from stainshift.training.batches import balanced, descend, draw
from stainshift.training.loop import Losses, cosine
from stainshift.training.supervised import targets_of

EVENING = 0.5
_STEPS, _ROUNDS = 160, 4
_RATE_SHARE = 0.5
_SUREST_SHARES = (0.5, 0.8)  # in the first round and in the last
_MEMORY = 0.3
_SMOOTHING = 0.05


class SelfTraining(Method):
    """Each round labels the target afresh, and trains on strongly restained copies of the surest
    patches, beside source patches if there are any. With source data and no `first_guess`, the
    first half of the steps is on the source alone."""

    def __init__(self, problem: Problem, first_guess: Tensor | None = None) -> None:
        super().__init__(problem)
        settings, source = problem.settings, problem.source
        self.steps, self._batch_size = settings.steps or _STEPS, settings.batch_size or 32
        self._warm_steps = self.steps // 2 if source and first_guess is None else 0
        self._round_steps = -(-(self.steps - self._warm_steps) // _ROUNDS)
        self._targets = targets_of(source, self.feeder) if source else None
        self._augment = augmentation("stain-strong")
        self._starts_blank = first_guess is None
        blank = torch.zeros(len(problem.target), len(problem.names))
        self.networks.register_buffer(
            "guess", blank if first_guess is None else first_guess.clone()
        )
        # A fixed last layer keeps each class where the source put it (Liang et al. 2020).
        heads = self.network.get_classifier()
        (heads[0] if isinstance(heads, tuple) else heads).requires_grad_(False)
        trained = [values for values in self.network.train().parameters() if values.requires_grad]
        rate = settings.learning_rate or _RATE_SHARE * problem.tuning_rate()
        self.optimisers = {
            "network": torch.optim.AdamW(trained, rate, weight_decay=0.02, fused=True)
        }

    def rate_factor(self, share_done: float) -> float:
        return cosine(share_done)

    def step(self, index: int) -> Losses:
        images, classes, done = [], [], index - self._warm_steps
        if done >= 0:
            if done % self._round_steps == 0 and (done or self._starts_blank):
                self._relabel(is_first=not done)
            first, last = _SUREST_SHARES
            share = first + (last - first) * (done // self._round_steps) / (_ROUNDS - 1)
            chosen = draw(surest(self._guess, share), self._batch_size)
            images.append(self.feeder.images(self.problem.target, chosen, self._augment))
            classes.append(self._guess[chosen].argmax(1))
        if self.problem.source and self._targets is not None:
            chosen = draw(balanced(self._targets), self._batch_size // (2 if images else 1))
            images.append(self.feeder.images(self.problem.source, chosen, self._augment))
            classes.append(self._targets[chosen])
        logits = self.feeder.forward(self.network, torch.cat(images))[1]
        loss = cross_entropy(logits, torch.cat(classes).to(self.device), label_smoothing=_SMOOTHING)
        return {"loss": descend(self.optimisers["network"], loss)}

    def result(self) -> Adapted:
        return Adapted(renormalised(self.network, self.problem, surest(self._guess, 1), batches=10))

    @property
    def _guess(self) -> Tensor:
        return self.networks.get_buffer("guess")

    def _relabel(self, is_first: bool) -> None:
        chances = torch.ones(len(self._guess)) if is_first else surest(self._guess, 1)
        teacher = renormalised(self.network, self.problem, chances, batches=4)
        fresh = Guess.quick(teacher, self.problem).smoothed(EVENING)
        self._guess.lerp_(fresh, 1 if is_first else 1 - _MEMORY)
