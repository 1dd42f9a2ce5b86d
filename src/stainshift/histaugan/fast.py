"""HistAuGAN's parts as functions of one pixel's colour, given a sample of its slide's colours.

Images are relative to their glass. In training, an "image" is two rows of pixels: a sample of one
patch, and below it the context, a sample of the whole slide. The context passes through the
generator too, so a generated image has one of its own.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stainshift.histaugan.config import ATTRIBUTES
from stainshift.histaugan.networks import Critics, Translator
from stainshift.stains.glass import tissue_share

_FEATURES = 3
# The content is a pixel's relative darkness, its features, and then its own density. That last part
# is only there so that glass can be left as it is; the critic and the penalty do not see it.
CODE = slice(0, 1 + _FEATURES)
_MIN_SPREAD = (0.08, 0.01, 0.01)
_MAX_DEVIATIONS = 4.0
_DAMPING = 0.04
_MAX_GAIN = 1.6
_USUAL_CONTRAST = 0.4


def _density(images: Tensor) -> Tensor:
    """Channels last, as everywhere in this module."""
    return -((images.permute(0, 2, 3, 1) + 1) / 2).clamp_min(1 / 255).log()


def _share(density: Tensor) -> Tensor:
    return tissue_share(density.amax(-1, keepdim=True))


def _features(density: Tensor) -> tuple[Tensor, Tensor]:
    """Darkness, and then log darkness with the two axes of hue."""
    # Near black, one grey level is a large step in density. Damping keeps that out of the hue.
    damped = -(torch.exp(-density).lerp(density.new_ones(()), _DAMPING)).log()
    red, green, blue = damped.clamp_min(0).split(1, dim=-1)
    darkness = (red + green + blue) / 3
    hues = torch.cat([red - blue, green - (red + blue) / 2], dim=-1) / (darkness + 0.15)
    return darkness, torch.cat([(darkness + 0.1).log(), hues], dim=-1)


def _tissue_mean(values: Tensor, share: Tensor) -> Tensor:
    return (values * share).sum((1, 2), keepdim=True) / share.sum((1, 2), keepdim=True)


def _layers(*widths: int) -> nn.Sequential:
    pairs = ((nn.Linear(a, b), nn.SiLU()) for a, b in itertools.pairwise(widths))
    return nn.Sequential(*list(itertools.chain(*pairs))[:-1])


def _starting_small(layers: nn.Sequential) -> nn.Sequential:
    for values in layers[-1].parameters():
        values.data.mul_(0.05)
    return layers


class Expanded(NamedTuple):
    """Each pixel's relative darkness, the terms that a style weighs, its density, and how far it
    is tissue."""

    relative: Tensor
    terms: Tensor
    density: Tensor
    share: Tensor

    def stained(self, weights: Tensor) -> Tensor:
        """The new density, up to a gain. It scales darkness, so white stays white."""
        return self.relative * (self.terms @ weights).clamp(max=3).exp()


class FastTranslator(Translator):
    def __init__(self, domains: int, width: int) -> None:
        super().__init__()
        self._width = width
        self.refine = _starting_small(_layers(_FEATURES, width, _FEATURES))
        self.summarise = _layers(_FEATURES, width, width)
        self.describe = _layers(width + 2 * _FEATURES + domains, 4 * width, 2 * ATTRIBUTES)
        self.hidden = nn.Linear(_FEATURES, width)
        outputs = 3 * (_FEATURES + width + 1)
        self.style = _starting_small(_layers(ATTRIBUTES + domains, 4 * width, 4 * width, outputs))

    def content(self, images: Tensor, context: Tensor | None = None) -> Tensor:
        """Without a `context`, the last row of each image is its context."""
        density = _density(images)
        darkness, features = _features(density)
        around = density[:, -1:] if context is None else _density(context)
        (usual_darkness, usual), share = _features(around), _share(around) + 1e-4
        mean = _tissue_mean(usual, share)
        features, usual, floor = features - mean, usual - mean, mean.new_tensor(_MIN_SPREAD) ** 2
        # How hue goes with darkness, and how much contrast there is, belong to the style.
        slope = _tissue_mean(usual * usual[..., :1], share)
        contrast = slope[..., :1] + floor[0]
        slope = slope / contrast * mean.new_tensor([0, 1, 1])
        variance = _tissue_mean((usual - slope * usual[..., :1]).square(), share) + floor
        standard = (features - slope * features[..., :1]) * variance.rsqrt()
        standard = _MAX_DEVIATIONS * torch.tanh(standard / _MAX_DEVIATIONS)
        relative = (darkness + 1e-4) / _tissue_mean(usual_darkness, share).clamp_min(0.2)
        relative = relative ** (_USUAL_CONTRAST * contrast.rsqrt()).clamp(0.6, 1.5)
        code = torch.cat([relative, standard + self.refine(standard), density], dim=-1)
        return code.permute(0, 3, 1, 2)

    def _attribute_outputs(self, images: Tensor, domain: Tensor) -> Tensor:
        density = _density(images[:, :, -1:])
        features, share = _scaled(_features(density)[1]), _share(density) + 1e-4
        mean = _tissue_mean(features, share)
        spread = (_tissue_mean((features - mean).square(), share) + 1e-4).log()
        summary = torch.cat([_tissue_mean(self.summarise(features), share), mean, spread], dim=-1)
        return self.describe(torch.cat([summary.flatten(1), domain], dim=1))

    def generate(
        self, content: Tensor, attribute: Tensor, domain: Tensor, context: Tensor | None = None
    ) -> Tensor:
        """`context` is the content of the image's context, if that is not its last row."""
        around = None if context is None else self.expanded(context)
        return self.styled(self.expanded(content), attribute, domain, around)

    def expanded(self, content: Tensor) -> Expanded:
        """The generator's work that is the same for every style."""
        relative, features, density = content.permute(0, 2, 3, 1).split([1, _FEATURES, 3], dim=-1)
        # The curved terms are kept weak, which keeps darker pixels darker.
        curves = torch.tanh(self.hidden(features)) / self._width
        return Expanded(
            relative, torch.cat([features / 4, curves], dim=-1), density, _share(density)
        )

    def styled(
        self, content: Expanded, attribute: Tensor, domain: Tensor, context: Expanded | None
    ) -> Tensor:
        """The style sets the tissue's mean colour outright, so none of the source's is left."""
        weights = self.style(torch.cat([attribute, domain], dim=1)).view(len(domain), 1, -1, 3)
        stained = content.stained(weights[:, :, 1:])
        if context is None:
            usual, share = stained[:, -1:], content.share[:, -1:]
        else:
            usual, share = context.stained(weights[:, :, 1:]), context.share
        share, wanted = share + 1e-4, weights[:, :, :1].clamp(max=1.5).exp()
        gain = wanted
        for _ in range(2):
            reached = -_tissue_mean(torch.exp(-gain * usual), share).clamp(1e-4, 0.99).log()
            gain = gain * wanted / reached
        gain = torch.minimum(gain, _MAX_GAIN * wanted)
        stained = content.density.lerp(gain * stained, content.share)
        return (2 * torch.exp(-stained) - 1).permute(0, 3, 1, 2)

    def compared(self, content: Tensor) -> Tensor:
        return content[:, CODE]


def _scaled(features: Tensor) -> Tensor:
    """About unit variance over H&E slides."""
    return (features - features.new_tensor([0, 0, 0.35])) * features.new_tensor([2, 5, 6])


class _ColourCritic(nn.Module):
    """Sees which colours a patch has, not where. It cannot ask for a texture that no colour map
    could give."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.each, self.all = _layers(inputs, width, width), _layers(width, 2 * width, outputs)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.all(nn.functional.silu(self.each(pixels[:, :, 0].mT)).mean(1))


class _ImageCritic(_ColourCritic):
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        logits = super().forward(
            _scaled(_features(_density(pixels[:, :, :1]))[1]).permute(0, 3, 1, 2)
        )
        return logits[:, :1], logits[:, 1:]


def fast_critics(domains: int, width: int) -> Critics:
    swapped, random = (_ImageCritic(_FEATURES, 2 * width, 1 + domains) for _ in range(2))
    return Critics(swapped, random, _ColourCritic(1 + _FEATURES, width, domains))
