"""A HistAuGAN fitted to one slide, ready to give it any style."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from stainshift.histaugan.calibration import Calibration, SlideColours, wanted_colour
from stainshift.histaugan.config import GanConfig, TissueColour
from stainshift.histaugan.fast import Expanded, FastTranslator
from stainshift.histaugan.networks import Translator
from stainshift.histaugan.styles import Style, attribute_spread
from stainshift.parallel.devices import using
from stainshift.slides.colours import PURE_WHITE, White
from stainshift.slides.pixels import RGB
from stainshift.stains.glass import relit
from stainshift.stains.maps import Colours, StainMap, table_nodes
from stainshift.stains.matching import Dose, dosed_table
from stainshift.stains.restainer import Restainer
from stainshift.stains.sample import StainSample
from stainshift.stains.vectors import Floats

_CONTEXT = 8192
_CALIBRATED = 2048  # pixels of the context


def to_tensor(rgb: RGB | Floats, white: White = PURE_WHITE) -> Tensor:
    """(N, H, W, 3) colours as (N, 3, H, W), from -1 for black to 1 for `white`."""
    return torch.from_numpy(rgb / np.array(white, np.float32) * 2 - 1).permute(0, 3, 1, 2)


def to_colours(images: Tensor, white: White = PURE_WHITE) -> Colours:
    return (images.permute(0, 2, 3, 1).float().cpu().numpy() + 1) / 2 * np.array(white, np.float32)


class Fitted(ABC):
    """`probe` is a little of the slide's tissue, as the networks take it."""

    probe: Tensor
    white: White

    def __init__(self, config: GanConfig, translator: Translator) -> None:
        self.config, self._translator = config, translator

    @abstractmethod
    def _node_colours(self, style: Style) -> Colours: ...

    def colour_map(self, style: Style, dose: Dose) -> StainMap:
        """Quick enough to follow a slider."""
        return dosed_table(self._node_colours(style), self.white, dose)

    def restainer(self, style: Style, dose: Dose) -> Restainer:
        return self.colour_map(style, dose)

    def conditions(self, style: Style) -> tuple[Tensor, Tensor]:
        """The generator's z and d."""
        domain = self.probe.new_tensor([style.weights])
        mean, deviation = attribute_spread(self.config, domain)
        return mean + deviation * domain.new_tensor([style.attribute]), domain

    @torch.inference_mode()
    def own_style(self, weights: tuple[float, ...] | None = None) -> Style:
        """The slide's attribute in the given mix, or else in the domain that rebuilds it best."""
        mixes = [weights] if weights else map(tuple, np.eye(len(self.config.domains)).tolist())
        with using(self.probe.device):
            content = self._translator.content(self.probe)
            found = [self._rebuilt(content, mix) for mix in mixes]
        return min(found, key=lambda each: each[0])[1]

    def _rebuilt(self, content: Tensor, weights: tuple[float, ...]) -> tuple[float, Style]:
        """The probe's style in this mix, after the error with which that rebuilds it."""
        domain, translator = self.probe.new_tensor([weights]), self._translator
        attribute = translator.attribute(self.probe, domain)[0].mean(0, keepdim=True)
        error = (translator.generate(content, attribute, domain) - self.probe).abs().mean()
        mean, deviation = attribute_spread(self.config, domain)
        return float(error), Style(weights, tuple(((attribute - mean) / deviation)[0].tolist()))


class FittedFast(Fitted):
    def __init__(self, config: GanConfig, translator: FastTranslator, sample: StainSample) -> None:
        super().__init__(config, translator)
        self.white, step = sample.white, 1 + len(sample.pixels) // _CONTEXT
        self.probe = to_tensor(255 * np.exp(-sample.density.T[None, None, ::step]))
        thinning = 1 + self.probe.shape[-1] // _CALIBRATED
        nodes = table_nodes().reshape(1, 1, -1, 3)
        with torch.inference_mode():
            content = translator.content(to_tensor(nodes, self.white), self.probe)
            context = translator.content(self.probe)
            self._content, self._context, self._thinned = map(
                translator.expanded, (content, context, context[..., ::thinning])
            )
        self._styled = translator.styled
        self._tissue = SlideColours.of(sample, step * thinning)
        self._nodes = SlideColours(self._relative(nodes), self.white, sample.pigment_limits)

    def own_style(self, weights: tuple[float, ...] | None = None) -> Style:
        return replace(super().own_style(weights), tissue=self._tissue.tissue_colour())

    def _node_colours(self, style: Style) -> Colours:
        colours = self._generated(self._content, self._context, style)
        if domains := self.config.tissue_colours:
            relative = self._calibration(style, domains).apply(self._nodes, self._relative(colours))
            colours = relative.T * np.array(self.white, np.float32)
        return colours.reshape(table_nodes().shape)

    def _calibration(self, style: Style, domains: list[TissueColour]) -> Calibration:
        def tissue_in(style: Style) -> Floats:
            return self._relative(self._generated(self._thinned, self._thinned, style))

        generated = tissue_in(style)
        variation = style.variation if style.tissue else style.attribute
        unvaried = tuple(np.subtract(style.attribute, variation).tolist())
        typical = tissue_in(Style(style.weights, unvaried)) if any(variation) else generated
        styled, usual = (self._tissue.tissue_colour(each)[:3] for each in (generated, typical))
        known, weights = ([style.tissue], [1.0]) if style.tissue else (domains, style.weights)
        wanted = wanted_colour(known, weights, np.subtract(styled, usual))
        return Calibration.fitted(self._tissue, generated, wanted)

    @torch.inference_mode()
    def _generated(self, content: Expanded, context: Expanded, style: Style) -> Colours:
        # With each channel in one piece, numpy is several times as fast.
        images = self._styled(content, *self.conditions(style), context).contiguous()
        relative = to_colours(images) / 255
        depth = -np.log(relative[..., 1:2].clip(1e-3))
        return 255 * relit(relative, depth, np.array(self.white, np.float32) / 255)

    def _relative(self, colours: Colours) -> Floats:
        channels = np.ascontiguousarray(colours.reshape(-1, 3).T)
        return channels / np.array(self.white, np.float32)[:, None]
