"""The kernel of `mobile_blocks`."""

import numba
import numpy as np

from stainshift.models.vector_convolution import Floats, Layer, convolve

_kernel = numba.njit(cache=True, nogil=True)


@_kernel
def _convolve(layer: Layer, images: int, source: Floats, target: Floats, skip: Floats) -> None:
    convolve(layer, images * layer.reads.shape[1], source, target, skip)


@_kernel
def run_block(
    layers: tuple[Layer, ...],
    has_skip: bool,
    inputs: Floats,
    outputs: Floats,
    scratch: tuple[Floats, Floats, Floats],
) -> None:
    """`inputs` and `outputs` have a row for each image. `scratch` holds one group of images."""
    expand, depthwise, squeeze, excite, project = layers
    padded, filtered, pooled = scratch
    group, nothing = len(filtered), np.empty(0, np.float32)
    gates, squeezed = pooled[0].reshape(-1), pooled[1].reshape(-1)
    for first in range(0, len(inputs), group):
        images = min(group, len(inputs) - first)
        source, target = inputs[first:].reshape(-1), outputs[first:].reshape(-1)
        _convolve(expand, images, source, padded, nothing)
        _convolve(depthwise, images, padded, filtered.reshape(-1), nothing)
        if squeeze.channels:
            gates[:] = 0
            for image in range(images):
                for pixel in range(filtered.shape[1]):
                    for c in range(filtered.shape[2]):
                        pooled[0, image, c] += filtered[image, pixel, c]
            _convolve(squeeze, images, gates, squeezed, nothing)
            _convolve(excite, images, squeezed, gates, nothing)
            for image in range(images):
                for pixel in range(filtered.shape[1]):
                    for c in range(filtered.shape[2]):
                        filtered[image, pixel, c] *= pooled[0, image, c]
        _convolve(project, images, filtered.reshape(-1), target, source if has_skip else nothing)
