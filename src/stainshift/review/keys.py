"""A study's key: what each case really is."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from stainshift.core.documents import Version
from stainshift.evaluation.by_patient import Patients

Role = Literal["test", "repeat", "identical", "damaged"]


class Case(BaseModel):
    """`box` is x, y, width and height in level-0 pixels."""

    slide: str
    patient: str | None
    box: tuple[int, int, int, int]


class Pair(Case):
    """`original` is 0 on the left and 1 on the right. A repeat names the case that it repeats."""

    role: Role
    method: str
    tissue: str
    original: int
    repeats: int | None = None
    ssim: float
    correlation: float


class Question(Case):
    """A patch that the rater labels. `image` is its image's digest, which 0.1.0 did not keep."""

    image: str | None = None


class Patch(Question):
    """`calls` are the model's and the other's, as indices into the study's choices."""

    calls: tuple[int, int]
    chance: float


class Population(BaseModel):
    """All tissue patches of an audited cohort, except the `left_out` that have trained a model."""

    agreeing: int
    disagreeing: int
    patients: int | None
    left_out: int = 0


class Key(BaseModel):
    """One of the lists is filled. `chosen` are patches that were picked to teach a model."""

    format: Literal["study-key"] = "study-key"
    version: Version = 1
    study: str
    provenance: dict[str, object]
    pairs: list[Pair] = []
    patches: list[Patch] = []
    chosen: list[Question] = []
    population: Population | None = None

    @property
    def cases(self) -> Sequence[Case]:
        return self.pairs or self.patches or self.chosen

    @property
    def patients(self) -> Patients:
        return Patients.named(case.patient for case in self.cases)
