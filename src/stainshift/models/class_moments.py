"""What each class of a model's training data looks like, in numbers that hold no picture."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict


class ClassMoments(BaseModel):
    """`rows` is little-endian float32, a row for each class, laid out by `training.moments`."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    rows: bytes

    @classmethod
    def of(cls, rows: NDArray[np.float32]) -> Self:
        return cls(rows=rows.astype("<f4").tobytes())

    def array(self, classes: int, width: int) -> NDArray[np.float32] | None:
        """None if they are damaged, or were measured on a network of another shape."""
        if len(self.rows) != 4 * classes * width:
            return None
        rows = np.frombuffer(self.rows, "<f4").reshape(classes, width).astype(np.float32)
        return rows if np.isfinite(rows).all() else None
