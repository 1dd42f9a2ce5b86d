"""What a heatmap can hold for each patch beside its probabilities, and the steps it is shown in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNCERTAINTY, UNFAMILIARITY = "uncertainty", "unfamiliarity"
_CALM_TO_ALARMING = ("#8fd6a0", "#f4ec58", "#f78c1e", "#222222")

Layers = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Scale:
    """`steps` has each step's name with the value at which it begins."""

    title: str
    meaning: str
    steps: dict[str, float]
    colours: tuple[str, ...] = _CALM_TO_ALARMING

    def step_of(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Indices into `steps`, and NaN where there is no value."""
        indices = np.digitize(values, list(self.steps.values())[1:], right=True)
        return np.where(np.isnan(values), np.nan, indices).astype(np.float32)


LAYERS = {
    UNCERTAINTY: Scale(
        "Uncertainty",
        "Uncertainty is how close the second class comes to the first. The model can be sure, "
        "and wrong.",
        {"Sure": 0, "Fairly sure": 0.2, "Unsure": 0.5, "Nearly a tie": 0.8},
    ),
}
