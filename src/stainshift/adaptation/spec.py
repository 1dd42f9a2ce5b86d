"""What a user can choose about adapting a model."""

from typing import Annotated, ClassVar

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
from stainshift.data.loading import load_data, load_source
from stainshift.data.spec import DataLike, ReadsData, ReadsLabels
from stainshift.methods import ADAPTATIONS
from stainshift.models.spec import ModelArgument
from stainshift.training.spec import LearningRate, ModelFolder, Steps


class AdaptSpec(ReadsLabels, ReadsData):
    """What is None is the method's own. The label rules are for the source data. `mpp` is the
    target's, and that of source images that record none."""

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
            "Of the Siamese method. The paper's is concatenated.",
            choices=titled("difference", "concatenated"),
        ),
    ] = "difference"
    seed: Seed = 0
    device: Device = "auto"
    quality: Quality = True
    scheduler: Scheduler = None
    overwrite: Overwrite = False

    def check(self) -> None:
        self.load(self.target)
        self.load_source()

    def load_source(self) -> list[Item] | None:
        if self.source is None:
            return None
        items = load_data(self.source, self.source_mpp, self.encoding, self.force_mpp)
        return load_source(items, None, self.mpp)
