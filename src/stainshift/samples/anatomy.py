"""Laying out a synthetic piece of tissue, with its ground truth. Lengths are in µm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from scipy import ndimage

from stainshift.samples.cells import Section

CLASSES = ("stroma", "low-grade", "high-grade")
STROMA, LOW_GRADE, HIGH_GRADE = range(3)
GLASS = -1
MAP_MPP = 8.0
_DRAWING_MPP = 0.5
_COLLAR = 30


@dataclass(frozen=True)
class Specimen:
    """`stains` is (H, W, 2) haematoxylin and eosin, 0 to 255. `truth` is at MAP_MPP."""

    stains: NDArray[np.uint8]
    truth: NDArray[np.int8]


def grow_specimen(
    width: int, height: int, mpp: float, seed: int, high_grade_share: float
) -> Specimen:
    rng = np.random.default_rng(seed)
    size = width * mpp, height * mpp
    shape = round(size[1] / MAP_MPP) + 1, round(size[0] / MAP_MPP) + 1
    outline = _outline_field(shape, rng)
    truth = _regions(outline > 0, high_grade_share, rng)
    section = Section(*size, max(min(mpp, _DRAWING_MPP), mpp / 2), rng)
    _draw_stroma(section, truth, rng)
    truth = _draw_epithelium(section, truth, rng)

    drawn = section.image.resize((width, height), Image.Resampling.BOX)
    stains = np.asarray(drawn.filter(ImageFilter.GaussianBlur(0.3 / mpp)), np.float32)[..., :2]
    for channel in range(2):
        grain = _noise((height, width), 0.6 / mpp, rng)
        patchiness = _stretched(_noise(shape, 6, rng), width, height, mpp)
        stains[..., channel] *= 1 + 0.12 * grain + 0.07 * patchiness
    ragged = outline + 0.012 * _noise(shape, 1, rng)
    stains *= np.clip(_stretched(ragged, width, height, mpp) * 300, 0, 1)[..., None]
    return Specimen(stains.clip(0, 255).astype(np.uint8), truth)


def _noise(
    shape: tuple[int, int], smoothness: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), smoothness)
    return np.asarray((noise - noise.mean()) / (noise.std() + 1e-9))


def _stretched(
    field: NDArray[np.float32], width: int, height: int, mpp: float
) -> NDArray[np.float32]:
    window = (0, 0, width * mpp / MAP_MPP, height * mpp / MAP_MPP)
    image = Image.fromarray(field.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR, window))


def _outline_field(shape: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float32]:
    """Positive inside the tissue."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    roundness = (abs(x) ** 3 + abs(y) ** 3) ** (1 / 3)
    return np.asarray(0.86 - roundness + 0.055 * _noise(shape, min(shape) / 14, rng), np.float32)


def _regions(
    is_tissue: NDArray[np.bool_], high_grade_share: float, rng: np.random.Generator
) -> NDArray[np.int8]:
    shape = is_tissue.shape[0], is_tissue.shape[1]
    epithelium, grade = _noise(shape, 18, rng), _noise(shape, 35, rng)
    has_glands = epithelium >= np.quantile(epithelium[is_tissue], 0.28)
    is_high = grade > np.quantile(grade[is_tissue & has_glands], 1 - high_grade_share)
    is_high &= high_grade_share > 0
    kinds = np.where(has_glands, np.where(is_high, HIGH_GRADE, LOW_GRADE), STROMA)
    return np.where(is_tissue, kinds, GLASS).astype(np.int8)


def _scatter(
    where: NDArray[np.bool_], per_mm2: float, rng: np.random.Generator
) -> tuple[NDArray[np.complex128], tuple[NDArray[np.intp], ...]]:
    """Random points, and the map cells that they are in."""
    cells = np.argwhere(where)
    count = round(len(cells) * (MAP_MPP / 1000) ** 2 * per_mm2)
    chosen = cells[rng.integers(max(1, len(cells)), size=count)]
    y, x = ((chosen + rng.random(chosen.shape)) * MAP_MPP).T
    return x + 1j * y, tuple(chosen.T)


def _draw_stroma(section: Section, truth: NDArray[np.int8], rng: np.random.Generator) -> None:
    shape = truth.shape[0], truth.shape[1]
    flow = np.exp(1j * 0.9 * _noise(shape, 14, rng))
    points, cells = _scatter(truth != GLASS, 11_000, rng)
    for point, heading in zip(points, flow[cells], strict=True):
        section.fibre(point, heading)
    points, cells = _scatter(truth == STROMA, 14, rng)
    for point, heading in zip(points, flow[cells], strict=True):
        section.vessel(point, heading)
    inflamed = _noise(shape, 7, rng) > 1.6
    for where, density in ((truth != GLASS, 250), (truth > STROMA, 700), (inflamed, 3500)):
        for point in _scatter(where, density, rng)[0]:
            section.nucleus(point, 5.5, 5, dark=205)


def _draw_epithelium(
    section: Section, truth: NDArray[np.int8], rng: np.random.Generator
) -> NDArray[np.int8]:
    """Returns the truth as drawn: each gland with a collar of stroma, as one would outline it."""
    drawn = np.minimum(truth, STROMA)
    y, x = (np.indices(truth.shape) + 0.5) * MAP_MPP
    positions = x + 1j * y
    room = ndimage.distance_transform_edt(truth > STROMA) * MAP_MPP
    points, cells = _scatter(truth > STROMA, 2500, rng)
    centres, radii = np.empty(0, complex), np.empty(0)
    # Large glands first; smaller ones then fill the gaps.
    wishes = np.linspace(72, 24, len(points)) * rng.uniform(0.85, 1.15, len(points))
    for point, wish, kind, space in zip(points, wishes, truth[cells], room[cells], strict=True):
        spacing = 1.1 if kind == LOW_GRADE else 0.92
        if space < 0.7 * wish or (abs(centres - point) < spacing * (radii + wish)).any():
            continue
        centres, radii = np.append(centres, point), np.append(radii, wish)
        (section.low_grade_gland if kind == LOW_GRADE else section.high_grade_nest)(point, wish)
        drawn[(abs(positions - point) < wish + _COLLAR) & (truth != GLASS)] = kind
    return drawn
