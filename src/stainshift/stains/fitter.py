"""A method with its reference and options, ready to be fitted on any number of slides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

from stainshift.slides.colours import White
from stainshift.stains.maps import StainMap
from stainshift.stains.matching import Dose, match
from stainshift.stains.names import TEXTBOOK_MACENKO
from stainshift.stains.references import Reference, StainSource, as_sample
from stainshift.stains.restainer import Restainer


class Fitter(ABC):
    @abstractmethod
    def __call__(self, source: StainSource) -> Restainer: ...

    def on_cpu(self) -> Self:
        return self

    def as_first_released(self) -> Self:
        """Giving the colours that the same options gave in 0.1.0."""
        return self

    def gpu_count(self) -> int:
        """How many of this machine's GPUs it could use."""
        return 0


@dataclass(frozen=True)
class Normaliser(Fitter):
    """`white` takes the place of the glass that is found in a source."""

    method: str
    reference: Reference
    dose: Dose
    white: White | None = None

    def __call__(self, source: StainSource) -> StainMap:
        return match(as_sample(source, self.white), self.reference, self.method, self.dose)

    def as_first_released(self) -> Self:
        return replace(self, method=TEXTBOOK_MACENKO) if self.method == "macenko" else self
