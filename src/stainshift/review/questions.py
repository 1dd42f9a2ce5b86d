"""Patches for a rater to label: each one's picture, and where it came from."""

from collections.abc import Generator, Sequence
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
from stainshift.review.keys import Question
from stainshift.review.study import MAX_CLASSES, SURROUNDINGS, Description, encoded
from stainshift.slides.geometry import Box
from stainshift.slides.patches import read_field

_SHOWN_SIDES = (192, 384)


def require_few_classes(model: Classifier) -> None:
    if (count := len(call_names(model.classes))) > MAX_CLASSES:
        raise OptionError(f"A study has at most {MAX_CLASSES} classes, not {count}.")


def ask_about(
    model: Classifier, items: Sequence[Item], scored: Scored, drawn: Indices
) -> Generator[Progress[None], None, tuple[Description, list[Question], list[list[bytes]]]]:
    """Nothing in the description or the pictures tells why the patches were drawn."""
    microns = model.patch_shape.microns
    shown = int(np.clip(model.config.patch_size_pixels, *_SHOWN_SIDES))

    def cut(index: int) -> tuple[Question, bytes]:
        slide = (item := items[scored.items[index]]).open()
        width = round(microns / slide.require_mpp())
        middle = Box((slide.width - width) // 2, (slide.height - width) // 2, width, width)
        box, size = scored.boxes[index] or middle, SURROUNDINGS * shown
        field, image = box.grown(width * (SURROUNDINGS // 2)), image_digest(slide)
        question = Question(slide=str(item.path), patient=item.patient, box=box, image=image)
        return question, encoded(read_field(slide, field, size, (size, size))[0])

    questions, pictures = [], []
    for question, picture in map_ahead(cut, drawn):
        questions.append(question)
        pictures.append([picture])
        yield Progress("Cutting patches", len(questions), len(drawn), None)
    names = call_names(model.classes)
    about = Description(
        id=uuid4().hex, kind="audit", count=len(drawn), choices=names, mpp=microns / shown
    )
    return about, questions, pictures
