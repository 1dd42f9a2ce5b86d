"""Training further on the source with the colour augmentation of Liu et al. 2017."""

from dataclasses import replace

from stainshift.adaptation.method import Method, Problem
from stainshift.training.loop import Losses
from stainshift.training.recipes import Recipe
from stainshift.training.supervised import Supervised


class ColourAugmentation(Method):
    """It never looks at the target."""

    needs_source = True

    def __init__(self, problem: Problem, augment: str = "liu") -> None:
        super().__init__(problem)
        self.steps, batch_size = problem.settings.steps or 300, problem.settings.batch_size or 32
        recipe = replace(
            Recipe(), augment=augment, batch_size=batch_size, learning_rate=problem.tuning_rate()
        )
        self._training = Supervised(self.network, self.feeder, recipe, problem.required_source())
        self.optimisers = self._training.optimisers

    def rate_factor(self, share_done: float) -> float:
        return self._training.rate_factor(share_done)

    def step(self, index: int) -> Losses:
        return self._training.step(index)
