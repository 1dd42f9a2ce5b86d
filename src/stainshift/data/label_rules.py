"""How the names in a table or an annotation become a model's classes."""

import unicodedata
from collections.abc import Collection
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from stainshift.core.errors import OptionError, option

POSITIVE_SHARE = 0.01  # Wagner et al. 2021
MAJORITY_SHARE = 0.5


def name_key(name: str) -> str:
    """Names are equal whatever their letter case, spacing and way of encoding accents."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class LabelRules(BaseModel):
    """How labels become classes.

    `groups` joins labels into classes. With `positive`, all else is one negative class.
    An annotation must cover more than `share` of a patch. `slide_labels` ignores annotations."""

    model_config = ConfigDict(frozen=True)

    groups: dict[str, list[str]] = {}
    positive: str | None = None
    share: float | None = None
    slide_labels: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.share is not None and not 0 <= self.share < 1:
            raise OptionError(f"{option('share')} must be from 0 to under 1, not {self.share:g}.")
        seen: dict[str, str] = {}
        for group, labels in self.groups.items():
            for label in labels:
                if seen.setdefault(name_key(label), group) != group:
                    raise OptionError(f"The label '{label}' is in two groups.")
        return self

    @property
    def negative(self) -> str:
        return f"not {self.positive}"

    @property
    def min_share(self) -> float:
        usual = POSITIVE_SHARE if self.positive else MAJORITY_SHARE
        return usual if self.share is None else self.share

    def unmatched(self, classes: Collection[str]) -> str:
        """A sentence to add to an error, if nothing has the `positive` label."""
        if self.positive is None or self.positive in classes:
            return ""
        return f" No patch has the label '{self.positive}' that {option('positive')} names."

    def class_of(self, label: str) -> str:
        key = name_key(label)
        for group, labels in self.groups.items():
            if key == name_key(group) or key in map(name_key, labels):
                label = group
                break
        if self.positive is None:
            return label
        return self.positive if name_key(label) == name_key(self.positive) else self.negative
