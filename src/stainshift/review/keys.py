"""A study's key: what each case really is."""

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


class Patch(Case):
    """`calls` are the model's and the other's, as indices into the study's choices."""

    calls: tuple[int, int]
    chance: float


class Population(BaseModel):
    """All tissue patches of an audited cohort."""

    agreeing: int
    disagreeing: int
    patients: int | None


class Key(BaseModel):
    format: Literal["study-key"] = "study-key"
    version: Version = 1
    study: str
    provenance: dict[str, object]
    pairs: list[Pair] = []
    patches: list[Patch] = []
    population: Population | None = None

    @property
    def patients(self) -> Patients:
        return Patients.named(case.patient for case in (*self.pairs, *self.patches))
