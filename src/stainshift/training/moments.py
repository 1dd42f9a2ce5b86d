"""Moments of patches' colours, and of what a network's first batch norms are given.

All are means over pixels, so those of a mixture of classes are the mixture of the classes' own.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stainshift.data.patch_sets import PatchSet
from stainshift.models.class_moments import ClassMoments
from stainshift.parallel.threads import check_stop
from stainshift.training.batches import Feeder

# Layers this early see colour and sharpness. Deeper ones see the classes, and so their shares.
_MAX_STRIDE, _MAX_DEPTH = 5, 1 / 3
_PIXELS, _BATCH_PIXELS = 512 * 96**2, 64 * 96**2
_MIN_PATCHES, _PIXEL_STEP = 64, 3
_SORTED_PATCHES = 4096
_GLASS = 0.07  # of the way from the palest optical density to the darkest
_LEAST_PINK = 0.025  # Both stains absorb green. Tissue is at about 0.15, and photographs at 0.

Recolouring = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Moments:
    """`rgb` and `density` are the 4 x 4 second moments of (three colours, 1). `layers` has the
    mean and the mean square, as (2, channels), for each of the `early_norms`."""

    rgb: Tensor
    density: Tensor
    layers: Sequence[Tensor]

    def row(self) -> Tensor:
        return torch.cat([part.flatten() for part in (self.rgb, self.density, *self.layers)])

    def like(self, row: Tensor) -> "Moments":
        """Those that `row` holds, of the same network."""
        rgb, density, *layers = row.split([16, 16, *(part.numel() for part in self.layers)])
        return Moments(rgb.view(4, 4), density.view(4, 4), [part.view(2, -1) for part in layers])


def row_width(norms: Sequence[nn.BatchNorm2d]) -> int:
    return 2 * 16 + 2 * sum(norm.num_features for norm in norms)


class _Enough(Exception):
    """Ends a forward pass."""


def density_of(rgb: Tensor) -> Tensor:
    return -rgb.clamp_min(1 / 255).log()


def mean_and_variance(layer: Tensor) -> tuple[Tensor, Tensor]:
    return layer[0], (layer[1] - layer[0] ** 2).clamp_min(0)


def well_filled(patches: PatchSet) -> NDArray[np.intp]:
    """The indices of a sample, without the patches that are mostly glass or fat. How many of those
    there are depends on the tissue and on how it was cut, and would pass for a paler stain."""
    rows = np.sort(np.random.default_rng(0).permutation(len(patches))[:_SORTED_PATCHES])
    step = max(1, patches.size[0] // 16)
    parts = np.array_split(rows, -(-len(rows) // _MIN_PATCHES))
    small = np.concatenate([patches.read(part)[:, ::step, ::step].copy() for part in parts])
    density = density_of(torch.from_numpy(small) / 255).mean(3).numpy()
    palest, darkest = np.percentile(density, [1, 99])
    is_filled = (density > palest + _GLASS * (darkest - palest)).mean((1, 2)) > 0.5
    return rows[is_filled] if is_filled.any() else rows


def norms_of(network: nn.Module) -> list[nn.BatchNorm2d]:
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]


@torch.no_grad()
def early_norms(network: nn.Module, feeder: Feeder) -> list[nn.BatchNorm2d]:
    """In the order in which they run. The network must be in evaluation mode."""
    heights: dict[nn.BatchNorm2d, int] = {}
    size = feeder.config.input_size
    with ExitStack() as hooks:
        for norm in norms_of(network):
            hooks.enter_context(
                norm.register_forward_pre_hook(lambda n, x: heights.update({n: x[0].shape[2]}))
            )
        feeder.forward(network, torch.ones(1, 3, *size, device=feeder.device))
    first = list(heights)[: max(1, int(_MAX_DEPTH * len(heights)))]
    return [norm for norm in first if _MAX_STRIDE * heights[norm] >= size[0]]


@torch.no_grad()
def norms_know_stain(network: nn.Module, feeder: Feeder) -> bool:
    """Whether the batch norms' statistics come from H&E. If they were frozen in training, they
    still describe photographs. The first one's mean gives away the mean colour that it has seen."""
    if not (norms := early_norms(network, feeder)):
        return False
    given, first = list[Tensor](), norms[0]
    plain = torch.eye(4, 3, device=feeder.device)[..., None, None]  # red, green, blue and black
    with first.register_forward_pre_hook(lambda _, x: given.append(x[0].float().mean((2, 3)))):
        feeder.forward(network, plain.repeat(1, 1, *feeder.config.input_size))
    means = torch.vstack([given[0], first.get_buffer("running_mean")])
    means = ((means - given[0][3]) / (first.get_buffer("running_var") + first.eps).sqrt()).cpu()
    red, green, blue = torch.linalg.lstsq(means[:3].T, means[4]).solution.tolist()
    return (red + blue) / 2 - green > _LEAST_PINK


@torch.no_grad()
def measure(
    patches: PatchSet,
    feeder: Feeder,
    network: nn.Module | None = None,
    recolour: Recolouring = lambda images: images,
    on_layer: Callable[[int, nn.BatchNorm2d, Tensor], None] = lambda *_: None,
) -> Moments:
    """On a sample of the patches. Before each early norm runs, `on_layer` is given its number,
    itself, and its moments so far."""
    norms = early_norms(network, feeder) if network is not None else []
    area = int(np.prod(feeder.config.input_size))
    patches = patches.sample(max(_MIN_PATCHES, _PIXELS // area))
    layers = [torch.zeros(2, norm.num_features, device=feeder.device) for norm in norms]
    colours, done = torch.zeros(2, 4, 4), 0

    def observe(norm: nn.BatchNorm2d, given: tuple[Tensor]) -> None:
        values, number = given[0].float(), norms.index(norm)
        found = torch.stack([values.mean((0, 2, 3)), values.square().mean((0, 2, 3))])
        on_layer(number, norm, layers[number].lerp_(found, len(values) / done))
        if norm is norms[-1]:
            raise _Enough

    with ExitStack() as hooks:
        for norm in norms:
            hooks.enter_context(norm.register_forward_pre_hook(observe))
        order = np.random.default_rng(0).permutation(len(patches))
        for rows in np.array_split(order, min(len(order), -(-len(order) * area // _BATCH_PIXELS))):
            check_stop()
            images, done = recolour(feeder.images(patches, rows)), done + len(rows)
            colours.lerp_(_colour_moments(images), len(rows) / done)
            if network is not None and norms:
                with suppress(_Enough):
                    feeder.forward(network, images)
    return Moments(colours[0], colours[1], [layer.cpu() for layer in layers])


def _colour_moments(images: Tensor) -> Tensor:
    pixels = images[..., ::_PIXEL_STEP, ::_PIXEL_STEP].movedim(1, -1).reshape(-1, 3).cpu().double()
    rows = nn.functional.pad(torch.stack([pixels, density_of(pixels)]), (0, 1), value=1)
    return (rows.mT @ rows / len(pixels)).float()


def class_moments(
    patches: PatchSet, classes: Tensor, count: int, feeder: Feeder, network: nn.Module
) -> ClassMoments:
    """A class without well-filled patches gets the moments of its others, or else of them all."""
    filled, everything = well_filled(patches), np.arange(len(patches))
    parts = []
    for index in range(count):
        own = np.flatnonzero(classes.numpy() == index)
        choices = np.intersect1d(own, filled), own, everything
        parts.append(patches.subset(next(rows for rows in choices if len(rows))))
    return ClassMoments.of(np.stack([measure(part, feeder, network).row() for part in parts]))
