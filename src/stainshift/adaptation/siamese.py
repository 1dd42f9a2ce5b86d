"""Adversarial adaptation with a loss on pairs from one slide (Ren et al. 2019, section 4.4.2)."""

import torch
from torch import Tensor, nn

from stainshift.adaptation.adversarial import Adversarial
from stainshift.adaptation.method import Problem
from stainshift.core.errors import DataError
from stainshift.data.patch_sets import UNKNOWN
from stainshift.training.batches import optimiser_step
from stainshift.training.loop import Losses

_HEAD_RATE = 1e-3


class PairHead(nn.Linear):
    """Says whether two patches are of one slide. On the concatenated features, as in the paper,
    it is a(first) + b(second), which cannot compare; on their absolute difference it can."""

    def __init__(self, width: int, kind: str) -> None:
        self._compares = kind == "difference"
        super().__init__(width if self._compares else 2 * width, 2)
        nn.init.zeros_(self.weight)

    def loss(self, first: Tensor, second: Tensor, is_same: Tensor) -> Tensor:
        joined = (first - second).abs() if self._compares else torch.cat([first, second], 1)
        return nn.functional.cross_entropy(self(joined), is_same.long().to(joined.device))


def draw_pairs(slides: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Half of one slide and half of two. Slides are drawn evenly, so that neither patch alone
    gives the answer away."""
    order, sizes = slides.argsort(stable=True), slides.unique(return_counts=True)[1]
    is_same, first = torch.arange(count) % 2 == 0, torch.randint(len(sizes), (count,))
    other = (first + torch.randint(1, len(sizes), (count,))) % len(sizes)

    def patch_of(slide: Tensor) -> Tensor:
        return order[
            (sizes.cumsum(0) - sizes)[slide] + torch.randint(2**31, (count,)) % sizes[slide]
        ]

    return patch_of(first), patch_of(torch.where(is_same, first, other)), is_same


class Siamese(Adversarial):
    def __init__(self, problem: Problem) -> None:
        self._slides = torch.from_numpy(problem.target.slides)
        if UNKNOWN in self._slides or len(self._slides.unique()) < 2:
            raise DataError(
                f"The Siamese loss needs two slides or more. {problem.target.name} has not; "
                "for tiles, give a table with a 'slide' or 'patient' column."
            )
        super().__init__(problem)
        self._head = PairHead(self.width, problem.settings.pair_head).to(self.device)
        self.networks["pairs"] = self._head
        self.optimisers["pairs"] = torch.optim.Adam(self._head.parameters(), _HEAD_RATE)

    def step(self, index: int) -> Losses:
        losses = super().step(index)
        first, second, is_same = draw_pairs(self._slides, self.batch_size // 2)
        first, second = self.target_features(torch.cat([first, second])).chunk(2)
        self.optimisers["pairs"].zero_grad()
        loss = optimiser_step(self.optimisers["network"], self._head.loss(first, second, is_same))
        self.optimisers["pairs"].step()
        return losses | {"pairs": loss}
