"""The groups of options that say how data is read and labelled."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, InstanceOf, model_validator

from stainshift.core.errors import OptionError, option
from stainshift.core.options import DataPath, Encoding, ForceMpp, Mpp, Option
from stainshift.core.spec import JobSpec, Spec
from stainshift.data.items import Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.loading import load_data

DataLike = DataPath | list[InstanceOf[Item]]
DATA_OPTION = Option(
    "Data",
    "A slide or image, a folder, or a CSV or Excel table.",
    is_main=True,
    is_argument=True,
    metavar="DATA",
    unset="Choose…",
)
DataArgument = Annotated[DataLike, DATA_OPTION]


class ReadsData(JobSpec):
    mpp: Mpp = None
    force_mpp: ForceMpp = False
    encoding: Encoding = None

    def check(self) -> None:
        for name, field in self.options().items():
            if field.kind is DataPath and (data := getattr(self, name)):
                self.load(data)

    def load(self, data: DataLike) -> list[Item]:
        return load_data(data, self.mpp, self.encoding, self.force_mpp)


def _groups(texts: Sequence[str]) -> dict[str, list[str]]:
    joined: dict[str, list[str]] = {}
    for text in texts:
        name, _, labels = (part.strip() for part in text.partition("="))
        if not name or not labels:
            raise OptionError(f"{option('group')} {text}: write it as CLASS=LABEL,LABEL.")
        joined.setdefault(name, []).extend(label.strip() for label in labels.split(","))
    return joined


class ReadsLabels(Spec):
    """In Python, `labels=LabelRules(...)` stands for all of these."""

    groups: Annotated[
        dict[str, list[str]],
        Option(
            "Join labels",
            "Join labels into a class, as in low=6,7.",
            flag="group",
            metavar="CLASS=A,B",
            parse=_groups,
        ),
    ] = Field(default={})
    positive: Annotated[
        str | None,
        Option(
            "Positive class", "Set this class against all the rest.", metavar="CLASS", unset="None"
        ),
    ] = None
    share: Annotated[
        float | None,
        Option(
            "Outlined share",
            "The share of a patch that an outline must cover. "
            "Default: 0.5, or 0.01 with a positive class.",
        ),
    ] = None
    slide_labels: Annotated[
        bool,
        Option("Labels are of whole slides", "Labels are those of whole slides; ignore outlines."),
    ] = False
    has_rules: bool = False  # Even empty rules then replace a model's own.

    @property
    def label_rules(self) -> LabelRules | None:
        """None if none were given."""
        rules = LabelRules(**self.model_dump(include=set(LabelRules.model_fields)))
        return rules if self.has_rules or rules != LabelRules() else None

    @model_validator(mode="before")
    @classmethod
    def _unpack_rules(cls, values: dict[str, object]) -> dict[str, object]:
        rules, others = values.get("labels"), {n: v for n, v in values.items() if n != "labels"}
        if isinstance(rules, LabelRules):
            return rules.model_dump() | others | {"has_rules": True}
        return others if rules is None else values

    def model_post_init(self, _: object) -> None:
        _ = self.label_rules  # They check themselves.
