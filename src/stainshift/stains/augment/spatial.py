"""Augmentations that move pixels or mix neighbours."""

import torch
from torch import Tensor
from torch.nn import functional

from stainshift.stains.augment.draws import Draws


def flip_and_turn(images: Tensor, draws: Draws) -> Tensor:
    """One of the eight symmetries of a square, or of the four that keep an oblong's shape."""
    is_square = images.shape[-1] == images.shape[-2]
    choices = torch.cat([draws.chance(0.5).flatten(1) for _ in range(2 + is_square)], dim=1)
    # Image by image: selecting between whole flipped batches takes several times as long.
    moved = []
    for image, (across, down, *turned) in zip(images, choices.tolist(), strict=True):
        image = image.flip([-1] * across + [-2] * down)
        moved.append(image.mT if any(turned) else image)
    return torch.stack(moved)


def zoom_and_shift(images: Tensor, draws: Draws) -> Tensor:
    """Zoom by 0.8 to 1.25 and shift by up to a tenth, mirroring at the edges."""
    zoom = draws.log_uniform(0.8, 1.25, (1, 1)) * torch.eye(2, device=images.device)
    affine = torch.cat([zoom, draws.uniform(-0.2, 0.2, (2, 1))], dim=2)
    grid = functional.affine_grid(affine, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def erase(images: Tensor, draws: Draws) -> Tensor:
    """Random erasing (Zhong et al. 2020): a grey box over 2 to 33 % of the image."""
    area, aspect = draws.uniform(0.02, 0.33), draws.log_uniform(0.3, 3.3)
    is_inside = []
    for count, extent in zip(images.shape[2:], (area * aspect, area / aspect), strict=True):
        side = extent.sqrt().clamp(max=1)
        positions = (torch.arange(count, device=images.device) + 0.5) / count
        positions = positions - draws.uniform(0, 1) * (1 - side)
        is_inside.append((positions >= 0) & (positions < side))
    return images.masked_fill(is_inside[0].mT & is_inside[1], 0.5)


def _smooth(images: Tensor, side_weight: Tensor) -> Tensor:
    """A separable 3x3 filter (w, 1 - 2w, w) with one weight per image."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="reflect")
    rows = padded[..., 1:-1].lerp((padded[..., :-2] + padded[..., 2:]) / 2, 2 * side_weight)
    return rows[..., 1:-1, :].lerp((rows[..., :-2, :] + rows[..., 2:, :]) / 2, 2 * side_weight)


def gaussian_blur(images: Tensor, draws: Draws) -> Tensor:
    """A 3x3 Gaussian with sigma between 0.1 and 2."""
    side = torch.exp(-0.5 / draws.uniform(0.1, 2) ** 2)
    return _smooth(images, side / (1 + 2 * side))


def refocus(images: Tensor, draws: Draws) -> Tensor:
    """Soften or sharpen, as scanners differ."""
    return _smooth(images, draws.uniform(-0.25, 0.33)).clamp(0, 1)
