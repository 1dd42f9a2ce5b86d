"""Pictures of the patches that a model got wrong."""

import io
from collections.abc import Callable

import numpy as np

from stainshift.evaluation.metrics import Scores
from stainshift.reports.figures import picture_strips
from stainshift.slides.pixels import RGB, resized

_KINDS, _EXAMPLES, _SIDE = 4, 4, 192


def mistakes_picture(scores: Scores, read: Callable[[int], RGB]) -> bytes | None:
    """A PNG with random examples of the commonest kinds of mistake. `read` gives a row's patch."""
    wrong, rng, strips = scores.confusion.copy(), np.random.default_rng(0), {}
    np.fill_diagonal(wrong, 0)
    for truth, call in sorted(np.argwhere(wrong), key=lambda at: -wrong[*at])[:_KINDS]:
        rows = rng.permutation(np.flatnonzero((scores.truth == truth) & (scores.calls == call)))
        strip = np.full((_SIDE, _EXAMPLES, _SIDE + 4, 3), 255, np.uint8)
        for index, row in enumerate(rows[:_EXAMPLES]):
            strip[:, index, :_SIDE] = resized(read(int(row)), _SIDE, _SIDE)
        title = f"{scores.classes[truth]}, taken for {scores.classes[call]}: {len(rows)}"
        strips[title] = strip.reshape(_SIDE, -1, 3)
    if not strips:
        return None
    picture_strips(strips, 1.32).savefig(buffer := io.BytesIO(), format="png", dpi=200)
    return buffer.getvalue()
