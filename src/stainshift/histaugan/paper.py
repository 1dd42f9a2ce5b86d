"""The published architecture. `width` 64 is the published size."""

import itertools
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from stainshift.histaugan.config import ATTRIBUTES
from stainshift.histaugan.networks import Critics, Translator, beside

STRIDE = 4
# How far, in pixels, an input pixel's influence reaches once statistics are fixed; rounded up.
REACH = 80
_EPSILON = 1e-5


class Statistics:
    """Fixes the normalisations. Each layer's are measured on the first batch that passes through
    it, over the whole batch, and are then kept."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Tensor, Tensor]] = {}
        self._next = 0

    def again(self) -> "Statistics":
        """For one more pass through the same layers."""
        other = Statistics()
        other._known = self._known
        return other

    def normalise(self, features: Tensor, axes: tuple[int, ...]) -> Tensor:
        if self._next not in self._known:
            variance, mean = torch.var_mean(features, axes, correction=0, keepdim=True)
            scale = torch.rsqrt(variance + _EPSILON)
            self._known[self._next] = -mean * scale, scale
        shift, scale = self._known[self._next]
        self._next += 1
        return torch.addcmul(shift, features, scale, out=features)


def _instance_norm(features: Tensor, fixed: Statistics | None) -> Tensor:
    return fixed.normalise(features, (0, 2, 3)) if fixed else functional.instance_norm(features)


def _conv(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, padding_mode="reflect")


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = _conv(channels, channels), _conv(channels, channels)

    def forward(self, features: Tensor, fixed: Statistics | None) -> Tensor:
        inner = _instance_norm(self.first(features), fixed).relu_()
        change = _instance_norm(self.second(inner), fixed)
        return change.add_(features) if fixed else change + features


class _Down(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = _conv(inputs, inputs), _conv(inputs, outputs)
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        main = self.second(
            functional.leaky_relu(self.first(functional.leaky_relu(features, 0.2)), 0.2)
        )
        return functional.avg_pool2d(main, 2) + self.shortcut(functional.avg_pool2d(features, 2))


class _Up(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv = nn.ConvTranspose2d(inputs, inputs // 2, 3, 2, 1, 1)
        self.norm = nn.GroupNorm(1, inputs // 2)

    def forward(self, features: Tensor, fixed: Statistics | None) -> Tensor:
        features = self.conv(features)
        if not fixed:
            return self.norm(features).relu()
        features = fixed.normalise(features, (0, 1, 2, 3))
        return (
            features.mul_(self.norm.weight.view(-1, 1, 1))
            .add_(self.norm.bias.view(-1, 1, 1))
            .relu_()
        )


class PaperTranslator(Translator):
    def __init__(self, domains: int, width: int) -> None:
        super().__init__()
        code, self._style_size = 4 * width, domains + ATTRIBUTES
        self.stem = _conv(3, width, 7)
        self.shrink = nn.ModuleList([_conv(width, 2 * width, 3, 2), _conv(2 * width, code, 3, 2)])
        self.encode = nn.ModuleList(_Residual(code) for _ in range(4))

        downs = (_Down(step * width, (step + 1) * width) for step in (1, 2, 3))
        self.describe = nn.Sequential(_conv(3 + domains, width, 4, 2), *downs, nn.LeakyReLU(0.2))
        self.mean, self.log_variance = nn.Linear(code, ATTRIBUTES), nn.Linear(code, ATTRIBUTES)

        self.shared = _Residual(code)
        self.styled = nn.ModuleList(_Residual(code + self._style_size) for _ in range(3))
        first = code + self._style_size + ATTRIBUTES
        second = first // 2 + ATTRIBUTES
        self.grow = nn.ModuleList([_Up(first), _Up(second)])
        self.paint = nn.ConvTranspose2d(second // 2 + ATTRIBUTES, 3, 1)
        _initialise(self)

    def content(self, images: Tensor, fixed: Statistics | None = None) -> Tensor:
        features = functional.leaky_relu(self.stem(images), 0.01, inplace=True)
        for conv in self.shrink:
            features = _instance_norm(conv(features), fixed).relu_()
        for block in self.encode:
            features = block(features, fixed)
        return features + torch.randn_like(features) if self.training else features

    def _attribute_outputs(self, images: Tensor, domain: Tensor) -> Tensor:
        pooled = self.describe(beside(images, domain)).mean((2, 3))
        return torch.cat([self.mean(pooled), self.log_variance(pooled)], dim=1)

    def trunk(self, content: Tensor, fixed: Statistics | None = None) -> Tensor:
        """The generator's residual blocks, at d = z = 0. No style needs them run again: a constant
        channel stays constant under a reflect-padded convolution, and instance norm removes it."""
        features = beside(self.shared(content, fixed), content.new_zeros(1, self._style_size))
        for block in self.styled:
            features = block(features, fixed)
        return features

    def decode(
        self, trunk: Tensor, attribute: Tensor, domain: Tensor, fixed: Statistics | None = None
    ) -> Tensor:
        style = functional.pad(
            torch.cat([domain, attribute], 1), (trunk.shape[1] - self._style_size, 0)
        )
        features = trunk + style[..., None, None]
        for up in self.grow:
            features = up(beside(features, attribute), fixed)
        # The last layer is 1 x 1, so the attribute's share of it is a bias.
        weights = self.paint.weight[..., 0, 0]
        bias = attribute @ weights[-ATTRIBUTES:] + cast(Tensor, self.paint.bias)
        colours = features.permute(0, 2, 3, 1) @ weights[:-ATTRIBUTES] + bias[:, None, None]
        return colours.permute(0, 3, 1, 2).tanh()

    def generate(self, content: Tensor, attribute: Tensor, domain: Tensor) -> Tensor:
        return self.decode(self.trunk(content), attribute, domain)


class _ImageCritic(nn.Module):
    def __init__(self, domains: int, width: int, crop: int) -> None:
        super().__init__()
        # Six halvings for the published 216 px; fewer where a crop has no room for them.
        widths = [3, *(width * factor for factor in (1, 2, 4, 8, 16, 16))][
            : (crop - 1).bit_length() - 1
        ]
        layers = ((_conv(a, b, 3, 2), nn.LeakyReLU(0.01)) for a, b in itertools.pairwise(widths))
        self.body = nn.Sequential(*itertools.chain(*layers))
        self.real = nn.Conv2d(widths[-1], 1, 1, bias=False)
        self.domain = nn.Conv2d(widths[-1], domains, 3, bias=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(images)
        return self.real(features), self.domain(features).mean((2, 3))


def _content_critic(domains: int, code: int, crop: int) -> nn.Module:
    """Padded in full and pooled, so that it takes any crop."""
    layers: list[nn.Module] = []
    for _ in range(min(3, (crop // STRIDE - 1).bit_length() - 2)):
        layers += [_conv(code, code, 7, 2), nn.InstanceNorm2d(code), nn.LeakyReLU(0.01)]
    last = nn.Conv2d(code, code, 4, padding=1), nn.LeakyReLU(0.01), nn.Conv2d(code, domains, 1)
    return nn.Sequential(*layers, *last, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def paper_critics(domains: int, width: int, crop: int) -> Critics:
    judges = (_ImageCritic(domains, width, crop) for _ in range(2))
    critics = Critics(*judges, content=_content_critic(domains, 4 * width, crop))  # type: ignore[misc]
    _initialise(critics)
    return critics


def _initialise(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(module.weight, std=0.02)
