"""What a user can choose about adapting a model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import model_validator

from stainshift.core.errors import OptionError, option
from stainshift.core.options import (
    Device,
    Option,
    Overwrite,
    Quality,
    Resolution,
    Scheduler,
    Seed,
    titled,
)
from stainshift.data.items import Item
from stainshift.data.loading import load_data
from stainshift.data.spec import DataLike, ReadsData, ReadsLabels
from stainshift.methods import ADAPTATIONS
from stainshift.models.spec import ModelArgument
from stainshift.review.study import study_copies
from stainshift.training.spec import LearningRate, ModelFolder, Steps


class AdaptSpec(ReadsLabels, ReadsData):
    """What is None is the method's own. The label rules are for the source data and the labels.
    `mpp` is the target's, and that of other images that record none."""

    command: ClassVar = "adapt"

    model: ModelArgument
    target: Annotated[
        DataLike,
        Option(
            "New lab",
            "Slides or tiles of the new lab. Their labels are never read.",
            is_main=True,
            metavar="DATA",
            unset="The open slide",
        ),
    ]
    source: Annotated[
        DataLike | None,
        Option(
            "Old lab",
            "The labelled data that the model was trained on.",
            is_main=True,
            metavar="DATA",
            unset="Not available",
        ),
    ] = None
    source_mpp: Annotated[
        Resolution | None, Option("Resolution", "µm per pixel of the source.")
    ] = None
    labels: Annotated[
        DataLike | None,
        Option(
            "Labels",
            "A few labelled tiles or outlined slides of the new lab, or a rated study.",
            is_main=True,
            metavar="DATA",
            unset="None",
        ),
    ] = None
    labels_mpp: Annotated[
        Resolution | None, Option("Resolution", "µm per pixel of the labelled images.")
    ] = None
    key: Annotated[
        Path | None,
        Option("Study’s key", "The key, if the labels are a study.", metavar="FILE", unset="None"),
    ] = None
    out: ModelFolder
    method: Annotated[str, Option("Method", "How to adapt.", choices=ADAPTATIONS)] = "auto"
    steps: Steps = None
    batch_size: Annotated[int | None, Option("Batch size", "Patches in each step.", minimum=4)] = (
        None
    )
    learning_rate: LearningRate = None
    references: Annotated[
        int | None,
        Option("Ensemble size", "Size of an ensemble. Default: 10.", minimum=1, maximum=100),
    ] = None
    pair_head: Annotated[
        str,
        Option(
            "Pair head",
            "How the Siamese method compares two patches. The paper's is concatenated.",
            choices=titled("difference", "concatenated"),
        ),
    ] = "difference"
    seed: Seed = 0
    device: Device = "auto"
    quality: Quality = True
    scheduler: Scheduler = None
    overwrite: Overwrite = False

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        if self.key and not isinstance(self.labels, Path):
            raise OptionError(f"{option('key')} goes with a study's folder as {option('labels')}.")
        for name in ("source", "labels"):
            if getattr(self, f"{name}_mpp") and getattr(self, name) is None:
                raise OptionError(f"{option(f'{name}_mpp')} goes with {option(name)}.")
        return self

    def check(self) -> None:
        self.load(self.target)
        self.load_source()
        if self.labels is not None and not self.key:
            self.load_labels()

    def load_labels(self) -> list[Item]:
        assert self.labels is not None
        if isinstance(self.labels, Path) and study_copies(self.labels):
            raise OptionError(f"{self.labels} is a study. Give its key too, as {option('key')}.")
        return self._load_other(self.labels, self.labels_mpp)

    def load_source(self) -> list[Item] | None:
        return None if self.source is None else self._load_other(self.source, self.source_mpp)

    def _load_other(self, data: DataLike, mpp: float | None) -> list[Item]:
        """The target's resolution never replaces a recorded one: labs' scanners differ."""
        items = load_data(data, mpp, self.encoding, self.force_mpp)
        return [replace(item, fallback_mpp=item.fallback_mpp or self.mpp) for item in items]
