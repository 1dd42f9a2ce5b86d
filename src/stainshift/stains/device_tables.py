"""Any map from colour to colour on a GPU, as a table that the map itself fills in."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from stainshift.stains.restainer import Restainer

_STEP = 3  # between the table's colours; it divides 255
_tables = WeakKeyDictionary[Restainer, dict[torch.device, Tensor]]()


def restain_on_device(restainer: Restainer, images: Tensor) -> Tensor:
    """(N, H, W, 3) uint8 in, and floats from 0 to 255 out."""
    tables = _tables.setdefault(restainer, {})
    if images.device not in tables:
        tables[images.device] = _table(restainer).to(images.device)
    colours = images[None].float().div_(127.5).sub_(1)
    restained = grid_sample(tables[images.device], colours, align_corners=True)
    return restained[0].permute(1, 2, 3, 0).contiguous()


def _table(restainer: Restainer) -> Tensor:
    """`grid_sample` takes its first coordinate, red, along the last axis."""
    side = 255 // _STEP + 1
    colours = np.moveaxis(np.indices((side,) * 3, np.uint8)[::-1] * np.uint8(_STEP), 0, -1)
    return torch.from_numpy(restainer(colours)).permute(3, 0, 1, 2)[None].float().contiguous()
