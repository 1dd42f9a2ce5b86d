"""A slide in the colours of its ICC profile. For viewing only: models see the stored values."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

from stainshift.core.errors import SlideError, one_line
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.pixels import Pixels
from stainshift.slides.slide import Slide


class InProfileColours:
    """The slide's pyramid in sRGB."""

    def __init__(self, slide: Slide) -> None:
        try:
            profile = ImageCms.getOpenProfile(BytesIO(slide.icc_profile or b""))
            intent = ImageCms.Intent(ImageCms.getDefaultIntent(profile))
            # Without its one-pixel cache, a transform can be shared between threads.
            transform = ImageCms.buildTransform(
                profile,
                ImageCms.createProfile("sRGB"),
                "RGB",
                "RGB",
                intent,
                ImageCms.Flags.NOCACHE,
            )
        except (ImageCms.PyCMSError, ValueError) as cause:
            raise SlideError(
                f"{slide.path} has no usable colour profile: {one_line(cause)}."
            ) from cause
        self.pyramid = [_TransformedLevel(level, transform) for level in slide.pyramid]


class _TransformedLevel(Level):
    def __init__(self, source: Level, transform: ImageCms.ImageCmsTransform) -> None:
        super().__init__(source.width, source.height, source.downsample)
        self._source, self._transform = source, transform

    def _read_inside(self, box: Box) -> Pixels:
        stored = self._source.read(box)
        rgb = np.array(self._transform.apply(Image.fromarray(stored.rgb)))
        if stored.gaps is not None:
            np.copyto(rgb, stored.rgb, where=stored.gaps[..., None] > 0)
        return Pixels(rgb, stored.gaps)
