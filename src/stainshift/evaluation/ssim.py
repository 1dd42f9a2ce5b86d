"""How much of an image's structure a restained copy has kept."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stainshift.slides.pixels import RGB

MIN_SIDE = 16


def local_similarity(original: RGB, restained: RGB) -> NDArray[np.float32]:
    """SSIM at each pixel, in grey. The copy is first given the original's tones, so that a darker
    or paler stain alone costs nothing."""
    from skimage.exposure import match_histograms
    from skimage.metrics import structural_similarity

    first, second = _grey(original), _grey(restained)
    matched = match_histograms(second, first).astype(np.float32)
    return structural_similarity(
        first.astype(np.float32), matched, data_range=255, gaussian_weights=True, full=True
    )[1]


def structure_scores(original: RGB, restained: RGB) -> dict[str, float]:
    first, second = _grey(original).ravel(), _grey(restained).ravel()
    correlation = np.corrcoef(first, second)[0, 1] if np.ptp(first) and np.ptp(second) else 0
    similarity = local_similarity(original, restained).mean()
    return {"ssim": round(float(similarity), 4), "correlation": round(float(correlation), 4)}


def _grey(rgb: RGB) -> NDArray[np.uint8]:
    return np.asarray(Image.fromarray(rgb).convert("L"))
