"""Patches for a rater to label: each one's picture, and where it came from."""

from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache
from uuid import uuid4

import numpy as np

from stainshift.core.errors import OptionError
from stainshift.core.progress import Progress
from stainshift.data.items import Item
from stainshift.data.labelled import image_digest
from stainshift.data.patch_sets import Indices
from stainshift.inference.cohort import Scored
from stainshift.models.calls import call_names
from stainshift.models.classifier import Classifier
from stainshift.parallel.threads import map_ahead
from stainshift.review.definitions import definitions_of
from stainshift.review.keys import Question
from stainshift.review.study import MAX_CLASSES, OVERVIEW, SURROUNDINGS, Description, encoded
from stainshift.slides.geometry import Box
from stainshift.slides.patches import read_field
from stainshift.slides.slide import Slide

_SHOWN_SIDES = (192, 384)
_OVERVIEW_SIDE = 480
_OPEN_SLIDES = 16


def require_askable(model: Classifier, given: Mapping[str, str]) -> dict[str, str]:
    """Returns the definitions of the model's classes."""
    if len(names := call_names(model.classes)) > MAX_CLASSES:
        raise OptionError(f"A study has at most {MAX_CLASSES} classes, not {len(names)}.")
    return definitions_of(names, model.config.context.labels, given)


def ask_about(
    model: Classifier,
    items: Sequence[Item],
    scored: Scored,
    drawn: Indices,
    definitions: dict[str, str],
) -> Generator[Progress[None], None, tuple[Description, list[Question], list[list[bytes]]]]:
    """Nothing in the description or the pictures tells why the patches were drawn."""
    microns = model.patch_shape.microns
    shown = int(np.clip(model.config.patch_size_pixels, *_SHOWN_SIDES))
    has_overviews = any(scored.boxes[index] for index in drawn)  # A lone tile has no surroundings.
    views = [(SURROUNDINGS, SURROUNDINGS * shown)] + [(OVERVIEW, _OVERVIEW_SIDE)] * has_overviews

    @lru_cache(_OPEN_SLIDES)
    def opened(item: Item) -> tuple[Slide, str]:
        return (slide := item.open()), image_digest(slide)

    def cut(index: int) -> tuple[Question, list[bytes]]:
        slide, image = opened(item := items[scored.items[index]])
        width = round(microns / slide.require_mpp())
        middle = Box((slide.width - width) // 2, (slide.height - width) // 2, width, width)
        box = scored.boxes[index] or middle
        question = Question(slide=str(item.path), patient=item.patient, box=box, image=image)
        fields = ((box.grown(width * (across - 1) // 2), side) for across, side in views)
        return question, [
            encoded(read_field(slide, f, side, (side, side))[0]) for f, side in fields
        ]

    questions, pictures = [], []
    for question, own in map_ahead(cut, drawn):
        questions.append(question)
        pictures.append(own)
        yield Progress("Cutting patches", len(questions), len(drawn), None)
    about = Description(
        id=uuid4().hex,
        kind="audit",
        count=len(drawn),
        choices=call_names(model.classes),
        mpp=microns / shown,
        definitions=definitions,
        has_overviews=has_overviews,
    )
    return about, questions, pictures
