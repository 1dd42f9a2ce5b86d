"""What a heatmap can hold for each patch beside its probabilities, and the steps it is shown in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNCERTAINTY, UNFAMILIARITY = "uncertainty", "unfamiliarity"
ATTENTION = "attention"
_CALM_TO_ALARMING = ("#8fd6a0", "#f4ec58", "#f78c1e", "#9c4200")

Layers = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Scale:
    """`steps` has each step's name with the value at which it begins. With `is_softmax`, the
    values are scores, and the steps are of their softmax, in times its mean."""

    title: str
    meaning: str
    steps: dict[str, float]
    colours: tuple[str, ...] = _CALM_TO_ALARMING
    is_softmax: bool = False

    def step_of(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Indices into `steps`, and NaN where there is no value."""
        if self.is_softmax and not np.isnan(values).all():
            weights = np.exp(values - np.nanmax(values))
            values = weights / np.nanmean(weights)
        indices = np.digitize(values, list(self.steps.values())[1:], right=True)
        return np.where(np.isnan(values), np.nan, indices).astype(np.float32)


LAYERS = {
    ATTENTION: Scale(
        "Attention",
        "Attention is how much a patch counts in the call for the whole slide, for or against.",
        {"Below average": 0, "Above average": 1, "Over 3 times": 3, "Over 10 times": 10},
        ("#1f3fbf", "#22b5e0", "#f4ec58", "#f78c1e"),
        is_softmax=True,
    ),
    UNCERTAINTY: Scale(
        "Uncertainty",
        "Uncertainty is how close the second class comes to the first. The model can be sure, "
        "and wrong.",
        {"Sure": 0, "Fairly sure": 0.2, "Unsure": 0.5, "Nearly a tie": 0.8},
    ),
    UNFAMILIARITY: Scale(
        "Unlike the training data",
        "How the tissue looks to the model, against its training data. About a tenth of that data "
        "counts as unlike, too.",
        {"Familiar": 0, "Less usual": 0.5, "Unlike": 1, "Very unlike": 1.5},
    ),
}
