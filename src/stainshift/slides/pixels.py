"""RGB pixels, and which of them the scanner did not deliver."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

RGB = NDArray[np.uint8]
Samples = NDArray[np.uint8 | np.uint16]

UNSCANNED, DAMAGED = 1, 2
# Damage is grey, so that nobody takes it for a hole in the tissue.
_GAP_GREY = {UNSCANNED: 255, DAMAGED: 190}


@dataclass(frozen=True)
class Pixels:
    """`gaps` holds 0, UNSCANNED or DAMAGED for each pixel; None means that all are 0."""

    rgb: RGB
    gaps: NDArray[np.uint8] | None = None

    @classmethod
    def gap(cls, kind: int, height: int, width: int) -> "Pixels":
        """A read-only gap that takes no memory."""
        return cls(
            np.broadcast_to(np.uint8(_GAP_GREY[kind]), (height, width, 3)),
            np.broadcast_to(np.uint8(kind), (height, width)),
        )

    @property
    def is_damaged(self) -> bool:
        return self.gaps is not None and bool((self.gaps == DAMAGED).any())

    def __getitem__(self, window: tuple[slice, slice]) -> "Pixels":
        return Pixels(self.rgb[window], None if self.gaps is None else self.gaps[window])

    def reduced(self, factor: int) -> "Pixels":
        """The mean of each `factor` x `factor` block. A block with any gap is a gap."""
        gaps = self.gaps
        if gaps is not None:
            for axis in (0, 1):
                gaps = np.maximum.reduceat(gaps, np.arange(0, gaps.shape[axis], factor), axis)
        return Pixels(np.asarray(Image.fromarray(self.rgb).reduce(factor)), gaps)


def from_samples(samples: NDArray[np.uint8]) -> Pixels:
    """Decoded (H, W, C) samples: grey or RGB, either with alpha."""
    gaps = None
    if samples.shape[-1] in (2, 4):
        samples, alpha = samples[..., :-1], samples[..., -1:]
        if alpha.min(initial=255) < 255:
            ink = (255 - samples).astype(np.uint16) * alpha
            samples = (255 - (ink + 127) // 255).astype(np.uint8)
            gaps = (alpha[..., 0] == 0).astype(np.uint8)
    if samples.shape[-1] == 1:
        samples = samples.repeat(3, axis=-1)
    return Pixels(samples, gaps)


def resized(
    rgb: RGB, height: int, width: int, window: tuple[float, float, float, float] | None = None
) -> RGB:
    """Antialiased bilinear resampling, as torchvision does it, of (left, top, right, bottom)."""
    if rgb.shape[:2] == (height, width) and window in (None, (0, 0, width, height)):
        return rgb
    image = Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR, window)
    return np.asarray(image)


def fitted_into(rgb: RGB, side: int) -> RGB:
    """With its longer side that long."""
    height, width = (max(1, side * each // max(rgb.shape[:2])) for each in rgb.shape[:2])
    return resized(rgb, height, width)
