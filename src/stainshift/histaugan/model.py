"""A trained HistAuGAN, of either preset."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import ModelError, NoTissueError, one_line
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.loading import load_data
from stainshift.data.patches import tissue_patches
from stainshift.histaugan.config import GanConfig, find_gan
from stainshift.histaugan.fast import FastTranslator
from stainshift.histaugan.networks import Translator
from stainshift.histaugan.paper import PaperTranslator
from stainshift.histaugan.paper_rendering import TILE, FittedPaper
from stainshift.histaugan.published import read_published
from stainshift.histaugan.rendering import Fitted, FittedFast
from stainshift.histaugan.styles import TYPICAL, Domain, Style, random_attribute
from stainshift.models.folders import WEIGHTS
from stainshift.models.winograd import use_winograd
from stainshift.parallel.devices import choose_device, own_device
from stainshift.slides.pixels import RGB, resized
from stainshift.slides.resampling import array_slide
from stainshift.slides.slide import Slide
from stainshift.stains.arrays import as_rgb
from stainshift.stains.matching import Dose
from stainshift.stains.references import as_sample
from stainshift.stains.restainer import Restainer
from stainshift.stains.sample import StainSample

_PROBE_PATCHES, _PROBE_SIDE = 8, 128
# Within this ratio of the model's scale, resampling would only blur.
_SAME_SCALE = 1.15


class HistAuGAN:
    def __init__(
        self, name: str, config: GanConfig, translator: Translator, device: str = "auto"
    ) -> None:
        self._device = device
        self.name, self.config, self.translator = name, config, translator.eval()

    def __repr__(self) -> str:
        return f"HistAuGAN({self.name!r}, preset={self.config.preset!r}, domains={self.domains})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the copy on this process's device."""
        return HistAuGAN, (self.name, self.config, self.translator, self._device)

    @property
    def domains(self) -> list[str]:
        return list(self.config.domains)

    def fit(self, source: Any, domain: Domain | None = None, **options: Any) -> Restainer:
        """Fit on `source`, a Slide, a path or an array, and return what gives it one style.

        `domain` is a name, or names with weights. The options are those of `style`, and `strength`,
        `haematoxylin`, `eosin` and `only`. To render several styles, use `fitted_to`.
        """
        return self.fitter(domain, **options)(source)

    def fitter(self, domain: Domain | None = None, **options: Any) -> Callable[[Any], Restainer]:
        """`fit` for many sources: the options are checked once."""
        chosen = {
            name: options.pop(name) for name in ("attribute", "seed", "like") if name in options
        }
        style, dose = self.style(domain, **chosen), Dose(**options)
        return lambda source: self.fitted_to(source).restainer(style, dose)

    def style(
        self,
        domain: Domain | None = None,
        attribute: Sequence[float] = TYPICAL,
        seed: int | None = None,
        like: Any = None,
    ) -> Style:
        """The domain's typical look; a random one with `seed`; or that of the image `like`."""
        if like is not None:
            weights = Style.of(self.config, domain).weights if domain else None
            return self.fitted_to(like, assume_scale=True).own_style(weights)
        return Style.of(
            self.config, domain or {}, attribute if seed is None else random_attribute(seed)
        )

    def fitted_to(
        self, source: Any, sample: StainSample | None = None, assume_scale: bool = False
    ) -> Fitted:
        """`sample` saves time if the source's tissue has been sampled already.
        `assume_scale` takes a source without µm/px to be at the model's: enough for its colours."""
        sample = sample or as_sample(source)
        if isinstance(self.translator, FastTranslator):
            return FittedFast(self.config, self.translator, sample)
        slides = _as_slides(source, self.config.mpp)
        if assume_scale:
            slides = [slide.at_mpp(slide.mpp or self.config.mpp) for slide in slides]
        zoom = slides[0].require_mpp() / self.config.mpp if self.config.mpp else 1.0
        zoom = 1.0 if 1 / _SAME_SCALE < zoom < _SAME_SCALE else zoom
        return FittedPaper(self.config, self._quick, _probe(slides, zoom), sample.white, zoom)

    @cached_property
    def _quick(self) -> Any:
        device = choose_device(own_device(self._device))
        translator = copy.deepcopy(self.translator).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device.type == "cpu":
            use_winograd(translator)
        return translator


GanLike = HistAuGAN | str | PathLike[str]


def new_translator(config: GanConfig) -> Translator:
    kind = FastTranslator if config.preset == "fast" else PaperTranslator
    return kind(len(config.domains), config.width)


def load_histaugan(model: GanLike | None = None) -> HistAuGAN:
    """Load a bundled name, a folder, a Hugging Face repository, or the authors' gan_weights.pth."""
    model = model or DEFAULT_GAN
    if isinstance(model, HistAuGAN):
        return model
    with torch.random.fork_rng([]):
        if Path(model).is_file():
            return HistAuGAN(Path(model).name, *read_published(Path(model)))
        files, config = find_gan(model)
        translator = new_translator(config)
    try:
        translator.load_state_dict(load_file(files.require(WEIGHTS)))
    except (RuntimeError, SafetensorError, OSError) as cause:
        raise ModelError(
            f"{files.place}: {WEIGHTS} cannot be loaded: {one_line(cause)}."
        ) from cause
    return HistAuGAN(files.name, config, translator)


def _as_slides(source: Any, mpp: float | None) -> list[Slide]:
    """An array has no scale of its own, and is taken to be at the model's."""
    if isinstance(source, Slide):
        return [source]
    if isinstance(source, str | PathLike) or (
        isinstance(source, list) and isinstance(source[0], Item)
    ):
        return [item.open() for item in evenly(load_data(source), 4 * _PROBE_PATCHES)]
    rgb = as_rgb(source)
    return [
        array_slide(each, mpp) for each in rgb.reshape(-1, *rgb.shape[-3:])[: 4 * _PROBE_PATCHES]
    ]


def _probe(slides: list[Slide], zoom: float) -> RGB:
    """Patches across the tissue or, for one small image, all of it: as the network would see it."""
    first = slides[0]
    height, width = (max(1, round(side * zoom)) for side in (first.height, first.width))
    if (len(slides) == 1 and max(height, width) <= TILE) or min(height, width) < _PROBE_SIDE:
        return np.stack(
            [resized(each.thumbnail(), height, width) for each in slides[:_PROBE_PATCHES]]
        )
    mpp = first.mpp and first.mpp / zoom
    patches = np.concatenate(
        [tissue_patches(each, _PROBE_SIDE, mpp, _PROBE_PATCHES) for each in slides]
    )
    if not len(patches):
        raise NoTissueError(f"{first.path} has too little tissue to fit HistAuGAN on.")
    return np.stack(evenly(patches, _PROBE_PATCHES))
