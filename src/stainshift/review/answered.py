"""A study's answers as labelled patches."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from stainshift.core.errors import StudyError, one_line, option
from stainshift.core.identity import file_of
from stainshift.data.given_labels import GivenLabels
from stainshift.data.items import Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.labelled import image_digest
from stainshift.data.sampling import PatchLocations
from stainshift.review.answers import majority, merged
from stainshift.review.keys import Question
from stainshift.review.study import SURROUNDINGS, Study, read_key, study_copies
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid


def answered_patches(
    folder: Path, key_path: Path, cohort: Sequence[Item], rules: LabelRules
) -> GivenLabels:
    """By majority. A tie gives no label, nor does "cannot tell" or "none of these". The pixels
    come from the images, which are looked for in the `cohort` if they have moved."""
    copies = [Study.open(each) for each in study_copies(folder) or [folder]]
    key, about = read_key(key_path, copies), copies[0].about
    if not (questions := key.patches or key.chosen):
        raise StudyError(f"{folder} grades the similarity of pictures, so it holds no labels.")
    raters = [
        {case: each.choice for case, each in answers.items() if each.choice is not None}
        for answers in merged(copies).values()
    ]
    labels = {case: choice for case, choice in majority(raters).items() if choice >= 0}
    if not labels:
        raise StudyError(f"{folder} has no patch with a class yet. Give the copy that was rated.")
    microns, by_image = _patch_microns(copies[0], min(labels)), defaultdict(list)
    for case in labels:
        by_image[questions[case].slide].append(case)
    by_item = {_item(questions[own[0]], microns, cohort): own for own in by_image.values()}

    def locate(item: Item) -> PatchLocations:
        slide, cases = item.open(), by_item[item]
        boxes = [Box(*questions[case].box) for case in cases]
        names = [rules.class_of(about.choices[labels[case]]) for case in cases]
        grid = PatchGrid(slide.width, slide.height, slide.require_mpp(), boxes[0].width, 1)
        is_cut = grid.patch < min(slide.width, slide.height)
        cells = np.array([(box.y, box.x) for box in boxes], np.intp)
        return PatchLocations(slide, grid if is_cut else None, cells, names, checks_quality=False)

    return GivenLabels(list(by_item), locate, about.count - len(labels), about.id)


def _patch_microns(study: Study, case: int) -> float:
    assert study.about.mpp
    try:
        with Image.open(path := study.pictures(case)[0]) as picture:
            return study.about.mpp * picture.width / SURROUNDINGS
    except OSError as cause:
        raise StudyError(f"{path} cannot be read: {one_line(cause)}.") from cause


def _item(question: Question, microns: float, cohort: Sequence[Item]) -> Item:
    """At the resolution that the study was made with."""
    recorded = Path(question.slide)
    for path in (recorded, *(item.path for item in cohort if item.path.name == recorded.name)):
        item = Item(path, patient=question.patient, mpp=microns / question.box[2])
        if file_of(path).exists() and question.image in (None, image_digest(item.open())):
            return item
    raise StudyError(
        f"The study shows a patch of {recorded}, which has been moved or changed. "
        f"Put it back, or include it in {option('target')}."
    )
