"""The published network's own rendering of one view, to replace a pane's colour preview."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stainshift.core.progress import Progress
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.slide import Slide
from stainshift.stains.restainer import Restainer

_STEP = 256


@dataclass(frozen=True, eq=False)
class Patched(Restainer):
    """`preview` everywhere, except for finished pixels in one level-0 box."""

    preview: Restainer
    box: Box
    rgb: RGB

    def __call__(self, rgb: ArrayLike) -> RGB:
        return self.preview(rgb)

    def read(self, level: Level, box: Box) -> Pixels:
        pixels, shared = self.preview.read(level, box), box.overlap(self.box)
        if level.downsample == 1 and not shared.is_empty:
            pixels.rgb[shared.within(box)] = self.rgb[shared.within(self.box)]
        return pixels


def iter_network_views(
    slide: Slide, networks: Mapping[str, Restainer], previews: Mapping[str, Restainer], view: Box
) -> Iterator[Progress[dict[str, Restainer]]]:
    """In small steps, so that a pan or a slider can stop it soon."""
    parts = list(view.split(_STEP, _STEP))
    patched = {
        pane: Patched(previews[pane], view, np.empty((view.height, view.width, 3), np.uint8))
        for pane in networks
    }
    for done, part in enumerate(parts, 1):
        for pane, network in networks.items():
            patched[pane].rgb[part.within(view)] = network.read(slide.levels[0], part).rgb
        yield Progress("Rendering with the network", done, len(parts), dict(patched))
