"""MobileNet's blocks, each as one call, for float32 on a CPU.

Their layers do little work for each value, so one at a time they mostly wait for memory. Here a
few images go through the whole block, and stay in the core's own cache meanwhile.
"""

import math
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from stainshift.models.backbones import timm
from stainshift.models.mobile_kernels import run_block
from stainshift.models.onednn import without_denormals
from stainshift.models.vector_convolution import LANES, Floats, Layer, Offsets
from stainshift.parallel.threads import run_all

_CACHED_VALUES = 2**17
_MAX_GROUP = 8
_NO_OFFSETS = np.empty(0, np.intp), np.empty((0, 0), np.intp), np.empty((0, 0), np.intp)
_RANGES: dict[type[nn.Module], tuple[float, float]] = {
    nn.Identity: (-math.inf, math.inf),
    nn.ReLU: (0, math.inf),
    nn.ReLU6: (0, 6),
    nn.Hardswish: (-math.inf, math.inf),
    nn.Hardsigmoid: (0, 1),
}


class _UnsupportedError(Exception):
    pass


class _Plan(NamedTuple):
    """For one size of input."""

    layers: tuple[Layer, ...]
    output_size: tuple[int, ...]
    scratch_shapes: tuple[tuple[int, ...], ...]


class MobileBlock(nn.Module):
    """Expansion, a depthwise convolution, any squeeze-and-excitation, and projection."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        parts = dict(block.named_modules())
        _require(type(parts["aa"]) is nn.Identity and "conv_s2d" not in parts)

        def normed(convolution: str, norm: str) -> Layer:
            _require(type(parts[norm]) is timm.layers.BatchNormAct2d)
            _require(type(parts[convolution]) is nn.Conv2d)
            folded = fuse_conv_bn_eval(parts[convolution], parts[norm])
            return _layer(folded, parts[f"{norm}.act"], convolution == "conv_dw")

        if "conv_pwl" in parts:
            expand, depthwise = normed("conv_pw", "bn1"), normed("conv_dw", "bn2")
            project = normed("conv_pwl", "bn3")
        else:
            depthwise, project = normed("conv_dw", "bn1"), normed("conv_pw", "bn2")
            # In place of an expansion, a copy gives the input its border.
            expand = _packed(
                torch.tensor([0.0, 1]).repeat(depthwise.channels, 1), nn.Identity(), True
            )
        squeeze = excite = expand._replace(channels=0)
        if type(parts["se"]) is not nn.Identity:
            _require("se.conv_reduce" in parts)
            squeeze = _layer(parts["se.conv_reduce"], parts["se.act1"])
            excite = _layer(parts["se.conv_expand"], parts["se.gate"])
        self._layers = expand, depthwise, squeeze, excite, project
        window = cast(nn.Conv2d, block.conv_dw)
        self._side, self._stride = window.kernel_size[0], window.stride[0]
        self._has_skip, self._plan = bool(block.has_skip), lru_cache(8)(self._new_plan)

    def forward(self, images: Tensor) -> Tensor:
        count, plan = len(images), self._plan(*images.shape[1:])
        inputs = np.ascontiguousarray(images.numpy().transpose(0, 2, 3, 1))
        outputs = _aligned_empty((count, *plan.output_size, self._layers[-1].channels))
        share = max(1, -(-count // torch.get_num_threads()))

        def run(first: int) -> None:
            scratch = tuple(map(_aligned_empty, plan.scratch_shapes))
            for each in scratch:
                each.fill(0)
            rows = (each.reshape(count, -1)[first : first + share] for each in (inputs, outputs))
            run_block(plan.layers, self._has_skip, *rows, scratch)

        run_all(run, range(0, count, share))
        return torch.from_numpy(outputs.transpose(0, 3, 1, 2))

    def _new_plan(self, channels: int, height: int, width: int) -> _Plan:
        expand, depthwise, squeeze, excite, project = self._layers
        if channels != (expand.channels if expand.is_depthwise else expand.weights.shape[1] - 1):
            raise RuntimeError(
                f"a block is given {channels} channels"
            )  # The kernel checks nothing.
        side, border, step = self._side, self._side // 2, self._stride
        pitch = -(-max(depthwise.channels, squeeze.channels) // LANES) * LANES
        group = int(np.clip(_CACHED_VALUES // (height * width * pitch), 1, _MAX_GROUP))

        def starts(rows: int, columns: int, values: int) -> Offsets:
            return values * np.arange(group * rows * columns).reshape(group, rows, columns)

        def placed(
            layer: Layer, reads: Offsets, writes: Offsets, taps: Offsets | None = None
        ) -> Layer:
            return layer._replace(
                taps=np.arange(layer.weights.shape[1] - 1) if taps is None else taps.flatten(),
                reads=reads.reshape(group, -1).copy(),
                writes=writes.reshape(group, -1).copy(),
            )

        padded = starts(height + 2 * border, width + 2 * border, pitch)
        inside = padded[:, border : border + height, border : border + width]
        windows = padded[:, :height:step, :width:step]
        _, rows, columns = windows.shape
        filtered, pooled = starts(rows, columns, pitch), starts(1, 1, pitch)
        for_sums = _aligned_copy(squeeze.weights)
        for_sums[:, 1:] /= rows * columns
        layers = (
            placed(expand, starts(height, width, channels), inside),
            placed(depthwise, windows, filtered, padded[0, :side, :side]),
            placed(squeeze._replace(weights=for_sums), pooled, pooled),
            placed(excite, pooled, pooled),
            placed(project, filtered, starts(rows, columns, project.channels)),
        )
        scratch = (padded.size * pitch,), (group, rows * columns, pitch), (2, group, pitch)
        return _Plan(layers, (rows, columns), scratch)


def use_mobile_blocks(network: nn.Module) -> None:
    """Replace those of timm's blocks that the kernel covers. The network is in evaluation mode."""
    for name, module in list(network.named_modules()):
        kind = type(module)
        if kind.__module__.startswith("timm.") and kind.__name__ in (
            "InvertedResidual",
            "DepthwiseSeparableConv",
        ):
            with suppress(_UnsupportedError, KeyError):
                network.set_submodule(name, MobileBlock(module))


def _require(is_supported: bool) -> None:
    if not is_supported:
        raise _UnsupportedError


def _layer(convolution: nn.Module, activation: nn.Module, is_depthwise: bool = False) -> Layer:
    if type(convolution) is not nn.Conv2d or convolution.bias is None:
        raise _UnsupportedError
    shape = convolution.kernel_size, convolution.padding, convolution.dilation, convolution.groups
    if is_depthwise:
        border = convolution.kernel_size[0] // 2
        _require(shape == ((2 * border + 1,) * 2, (border,) * 2, (1, 1), convolution.out_channels))
    else:
        _require(shape == ((1, 1), (0, 0), (1, 1), 1) and convolution.stride == (1, 1))
    table = torch.cat([convolution.bias[:, None], convolution.weight.flatten(1)], 1).detach()
    return _packed(table, activation, is_depthwise)


def _packed(table: Tensor, activation: nn.Module, is_depthwise: bool) -> Layer:
    """`table` has a row for each channel: its bias, and then its weights."""
    channels = len(table)
    _require(channels >= LANES and type(activation) in _RANGES)
    if isinstance(activation, nn.Hardsigmoid):
        table[:, 0] += 3
        table /= 6
    firsts = torch.arange(0, channels, LANES).clamp_max(channels - LANES)
    tiles = without_denormals(table)[firsts[:, None] + torch.arange(LANES)].mT
    low, high = map(np.float32, _RANGES[type(activation)])
    is_swish = isinstance(activation, nn.Hardswish)
    weights = _aligned_copy(tiles.numpy())
    return Layer(weights, channels, is_depthwise, low, high, is_swish, *_NO_OFFSETS)


def _aligned_empty(shape: tuple[int, ...]) -> Floats:
    """torch starts an array at a cache line, and numpy does not."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def _aligned_copy(values: Floats) -> Floats:
    copy = _aligned_empty(values.shape)
    copy[:] = values
    return copy
