"""Stain augmentation, then learning from the model's own surest calls on the target."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from stainshift.adaptation.batch_norm import renormalised
from stainshift.adaptation.method import Adapted, Method, Problem
from stainshift.adaptation.pseudo_labels import Prediction, most_confident
from stainshift.methods import augmentation
from stainshift.stains.augment.pipeline import Augmentation
from stainshift.training.batches import balanced, draw, optimiser_step
from stainshift.training.loop import Losses, cosine
from stainshift.training.supervised import targets_of

_STEPS, _ROUNDS = 160, 4
_CONFIDENT_SHARES = (0.7, 0.9)  # in the first round and in the last
_RATE_SHARE, _MEMORY, _SMOOTHING = 0.3, 0.5, 0.05


class SelfTraining(Method):
    """With source data and `warms_up`, the first half of the steps is on the source, strongly
    restained. Then each round labels the target afresh, and trains on its surest patches. These
    are restained only lightly: within one lab, colour tells classes apart."""

    def __init__(
        self, problem: Problem, first_guess: Tensor | None = None, warms_up: bool = True
    ) -> None:
        super().__init__(problem)
        settings, source = problem.settings, problem.source
        warms_up &= bool(source)
        self.steps = settings.steps or _STEPS * (1 + warms_up)
        self._batch_size = settings.batch_size or 32
        self._warm_steps = self.steps // 2 * warms_up
        self._round_steps = -(-(self.steps - self._warm_steps) // _ROUNDS)
        self._targets = targets_of(source, self.feeder) if source else None
        self._strong, self._light = augmentation("stain-strong"), augmentation("hsv-light")
        self._starts_blank = first_guess is None
        blank = torch.zeros(len(problem.target), len(problem.names))
        guess = blank if first_guess is None else first_guess.clone()
        self.networks.register_buffer("guess", guess)
        # A fixed last layer keeps each class where the source put it (Liang et al. 2020).
        heads = self.network.get_classifier()
        (heads[0] if isinstance(heads, tuple) else heads).requires_grad_(False)
        trained = [values for values in self.network.train().parameters() if values.requires_grad]
        rate = problem.tuning_rate()
        self.optimisers = {
            "network": torch.optim.AdamW(trained, rate, weight_decay=0.02, fused=True)
        }

    def rate_factor(self, share_done: float) -> float:
        warm = self._warm_steps / self.steps
        if share_done < warm:
            return cosine(share_done / warm)
        return _RATE_SHARE * cosine((share_done - warm) / (1 - warm))

    def step(self, index: int) -> Losses:
        if (done := index - self._warm_steps) < 0:
            loss = self._source_loss(self._batch_size, self._strong)
            return {"loss on the source": optimiser_step(self.optimisers["network"], loss)}
        if done % self._round_steps == 0 and (index or self._starts_blank):
            self._relabel(is_blank=self._starts_blank and not done)
        first, last = _CONFIDENT_SHARES
        share = first + (last - first) * (done // self._round_steps) / (_ROUNDS - 1)
        chosen = draw(most_confident(self._guess, share), self._batch_size)
        images = self.feeder.images(self.problem.target, chosen, self._light)
        loss = self._loss(images, self._guess[chosen].argmax(1))
        if self.problem.source:  # In a batch of its own, so that each lab has its own statistics.
            loss = loss + self._source_loss(self._batch_size // 2, self._light) / 2
        return {"loss": optimiser_step(self.optimisers["network"], loss)}

    def result(self) -> Adapted:
        return Adapted(
            renormalised(self.network, self.problem, most_confident(self._guess, 1), batches=10)
        )

    @property
    def _guess(self) -> Tensor:
        return self.networks.get_buffer("guess")

    def _loss(self, images: Tensor, classes: Tensor) -> Tensor:
        logits = self.feeder.forward(self.network, images)[1]
        return cross_entropy(logits, classes.to(self.device), label_smoothing=_SMOOTHING)

    def _source_loss(self, count: int, augment: Augmentation) -> Tensor:
        assert self._targets is not None
        source, chosen = self.problem.required_source(), draw(balanced(self._targets), count)
        return self._loss(self.feeder.images(source, chosen, augment), self._targets[chosen])

    def _relabel(self, is_blank: bool) -> None:
        chances = torch.ones(len(self._guess)) if is_blank else most_confident(self._guess, 1)
        teacher = renormalised(self.network, self.problem, chances, batches=4)
        fresh = Prediction.quick(teacher, self.problem).smoothed()
        self._guess.lerp_(fresh, 1 if is_blank else 1 - _MEMORY)
