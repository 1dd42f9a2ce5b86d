"""sRGB from 0 to 1, and CIELAB under D65. The colour axis is first."""

import numpy as np

from stainshift.stains.vectors import Floats

_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
TO_RELATIVE_XYZ = (_TO_XYZ / _TO_XYZ.sum(axis=1, keepdims=True)).astype(np.float32)
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)
_OFFSET = np.array([[16], [0], [0]], np.float32)


def linear_light(rgb: Floats) -> Floats:
    return np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)


def to_lab(rgb: Floats) -> Floats:
    xyz = TO_RELATIVE_XYZ @ linear_light(rgb)
    return _TO_LAB @ np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116) - _OFFSET


def from_lab(lab: Floats) -> Floats:
    root = np.linalg.inv(_TO_LAB) @ (lab + _OFFSET)
    xyz = np.where(root > 0.206893, root * root * root, (root - 16 / 116) / 7.787)
    light = (np.linalg.inv(TO_RELATIVE_XYZ) @ xyz).clip(1e-9, 1)
    return np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
