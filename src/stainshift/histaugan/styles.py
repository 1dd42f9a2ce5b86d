"""A look that HistAuGAN can give: a mix of domains, and an attribute within it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stainshift.core.errors import OptionError, option, require_choice
from stainshift.data.label_rules import name_key
from stainshift.histaugan.config import ATTRIBUTES, GanConfig, TissueColour

if TYPE_CHECKING:
    from torch import Tensor

Domain = str | Mapping[str, float]
TYPICAL = (0.0,) * ATTRIBUTES


@dataclass(frozen=True)
class Style:
    """`weights` has one entry for each domain, and sums to 1. `attribute` is in standard deviations
    from that mix's mean, so zeros give its typical look. `tissue` is that of the image, if any,
    from which the style was taken, and `variation` is how far the attribute has moved since."""

    weights: tuple[float, ...]
    attribute: tuple[float, ...] = TYPICAL
    tissue: TissueColour | None = None
    variation: tuple[float, ...] = TYPICAL

    @classmethod
    def of(cls, config: GanConfig, domain: Domain, attribute: Sequence[float] = TYPICAL) -> "Style":
        known, weights = (
            {name_key(n): n for n in config.domains},
            dict.fromkeys(config.domains, 0.0),
        )
        for name, weight in ({domain: 1.0} if isinstance(domain, str) else domain).items():
            if not 0 <= weight < math.inf:
                raise OptionError(f"The weight of domain '{name}' must be 0 or more, not {weight}.")
            weights[require_choice("domain", known.get(name_key(name), name), weights)] += weight
        if not (total := sum(weights.values())):
            raise OptionError(
                f"Give a {option('domain')} with a weight above 0: {', '.join(weights)}."
            )
        if len(attribute) != ATTRIBUTES or not all(map(math.isfinite, attribute)):
            raise OptionError(f"An attribute is {ATTRIBUTES} numbers, not {attribute}.")
        return cls(tuple(each / total for each in weights.values()), tuple(map(float, attribute)))

    @classmethod
    def between(
        cls,
        config: GanConfig,
        first: str,
        second: str,
        position: float,
        attribute: Sequence[float] = TYPICAL,
    ) -> "Style":
        """d = (1 - t) d_A + t d_B."""
        return cls.of(
            config, first if first == second else {first: 1 - position, second: position}, attribute
        )


def random_attribute(seed: int) -> tuple[float, ...]:
    return tuple(np.random.default_rng(abs(seed)).standard_normal(ATTRIBUTES).tolist())


def attribute_spread(config: GanConfig, weights: "Tensor") -> "tuple[Tensor, Tensor]":
    """The mean and deviation of the attribute for each row of domain weights."""
    mean, deviation = weights.new_tensor([config.attribute_mean, config.attribute_deviation])
    return weights @ mean, weights @ deviation
