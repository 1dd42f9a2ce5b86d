"""HistAuGAN as a step of a training augmentation."""

import copy
import math

import torch
from torch import Tensor
from torch.nn import functional

from stainshift.histaugan.config import ATTRIBUTES, GanConfig
from stainshift.histaugan.fast import FastTranslator
from stainshift.histaugan.networks import Translator
from stainshift.histaugan.paper import STRIDE
from stainshift.histaugan.styles import attribute_spread
from stainshift.slides.colours import PURE_WHITE, find_white
from stainshift.stains.augment.draws import Draws, as_pictures
from stainshift.stains.glass import relit, tissue_share

_CONTEXT_PIXELS = 32**2
_PIXELS_AT_ONCE = 2**16


class RandomStyle:
    """Restyles each image with `probability`, into a random domain or, with `mix`, a random point
    between two. As in the paper, statistics are each image's own. The networks are not a submodule
    of anything, so no `train()` can switch their noise back on.

    With a `stride`, the result has only those rows and columns. The `fast` preset then skips the
    others, once it has found the glass."""

    def __init__(
        self,
        config: GanConfig,
        translator: Translator,
        probability: float = 0.5,
        mix: bool = False,
        stride: int = 1,
    ) -> None:
        self._config, self._probability, self._mix = config, probability, mix
        self._translator = copy.deepcopy(translator).eval()
        self._kept = (..., slice(None, None, stride), slice(None, None, stride))

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        count = len(self._config.domains)
        first, second = draws.uniform(0, 1, (count,)).argsort(dim=1).T[:2]
        position = draws.uniform(0, float(self._mix), (1,))
        choices = torch.eye(count, device=images.device)
        domain = choices[first].lerp(choices[second], position)
        mean, deviation = attribute_spread(self._config, domain)
        attribute = mean + deviation * draws.normal((ATTRIBUTES,))
        chosen = draws.chance(self._probability).flatten().nonzero()[:, 0]
        result = images[self._kept].clone()
        drawn = result if isinstance(self._translator, FastTranslator) else images
        at_once = max(1, _PIXELS_AT_ONCE // drawn[0, 0].numel())
        self._translator.to(images.device)
        for some in chosen.split(at_once if images.is_cpu else 16 * at_once) if len(chosen) else ():
            result[some] = self._restyled(images[some], attribute[some], domain[some])
        return result

    def _restyled(self, images: Tensor, attribute: Tensor, domain: Tensor) -> Tensor:
        translator, (height, width) = self._translator, images.shape[2:]
        white = _whites(images)
        if isinstance(translator, FastTranslator):
            signed = 2 * (images[self._kept] / white) - 1
            step = max(1, round(math.sqrt(signed[0, 0].numel() / _CONTEXT_PIXELS)))
            content = translator.content(signed, signed[..., ::step, ::step])
            styled = (
                translator.generate(content, attribute, domain, content[..., ::step, ::step]) + 1
            ) / 2
            return relit(styled, -styled[:, 1:2].clamp_min(1e-3).log(), white).clamp(0, 1)
        whole = functional.pad(2 * images - 1, (0, -width % STRIDE, 0, -height % STRIDE), "reflect")
        styled = (translator.generate(translator.content(whole), attribute, domain) + 1) / 2
        share = tissue_share(-(images / white).amin(1, keepdim=True).clamp_min(1e-3).log())
        return images.lerp(styled[..., :height, :width], share)[self._kept]


def _whites(images: Tensor) -> Tensor:
    pictures = as_pictures(images)
    return (
        images.new_tensor([find_white(rgb) or PURE_WHITE for rgb in pictures])[..., None, None]
        / 255
    )
