"""Textbook stain colours."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


def unit_rows(rows: Floats) -> NDArray[np.float64]:
    return np.asarray(rows / np.sqrt((rows * rows).sum(axis=-1, keepdims=True)), np.float64)


# Optical density in red, green and blue of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001).
HED = unit_rows(np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]))
