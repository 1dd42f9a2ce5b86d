"""A trained HistAuGAN, of either preset."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self, Unpack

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
from stainshift.parallel.devices import choose_device, gpu_count, own_device, using
from stainshift.slides.pixels import RGB, resized
from stainshift.slides.resampling import array_slide
from stainshift.slides.slide import Slide
from stainshift.stains.arrays import as_rgb
from stainshift.stains.fitter import Fitter
from stainshift.stains.matching import Dose, DoseOptions
from stainshift.stains.references import StainSource, as_sample
from stainshift.stains.restainer import Restainer
from stainshift.stains.sample import StainSample

_PROBE_PATCHES, _PROBE_SIDE = 8, 128
# Within this ratio of the model's scale, resampling would only blur.
_SAME_SCALE = 1.15


class StyleOptions(DoseOptions, total=False):
    attribute: Sequence[float]
    seed: int | None
    like: StainSource | None


class HistAuGAN:
    """`device` is where the `paper` preset renders. The `fast` one is a colour map on the CPU."""

    def __init__(
        self, name: str, config: GanConfig, translator: Translator, device: str = "auto"
    ) -> None:
        self.device = device
        self.name, self.config, self.translator = name, config, translator.eval()

    def __repr__(self) -> str:
        return f"HistAuGAN({self.name!r}, preset={self.config.preset!r}, domains={self.domains})"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Without the copy on this process's device."""
        return HistAuGAN, (self.name, self.config, self.translator, self.device)

    @property
    def domains(self) -> list[str]:
        return list(self.config.domains)

    def fit(
        self, source: StainSource, domain: Domain | None = None, **options: Unpack[StyleOptions]
    ) -> Restainer:
        """Fit on `source`, a Slide, a path or an array, and return what gives it one style.

        `domain` is a name, or names with weights. The options are those of `style`, and `strength`,
        `haematoxylin`, `eosin` and `only`. To render several styles, use `fitted_to`.
        """
        return self.fitter(domain, **options)(source)

    def fitter(
        self,
        domain: Domain | None = None,
        attribute: Sequence[float] = TYPICAL,
        seed: int | None = None,
        like: StainSource | None = None,
        **dose: Unpack[DoseOptions],
    ) -> Fitter:
        """`fit` for many sources. The style is found once, and the same whatever the device."""
        return _StyleFitter(self, self.on("cpu").style(domain, attribute, seed, like), Dose(**dose))

    def on(self, device: str) -> "HistAuGAN":
        if device == self.device:
            return self
        return HistAuGAN(self.name, self.config, self.translator, device)

    def style(
        self,
        domain: Domain | None = None,
        attribute: Sequence[float] = TYPICAL,
        seed: int | None = None,
        like: StainSource | None = None,
    ) -> Style:
        """The domain's typical look; a random one with `seed`; or that of the image `like`."""
        if like is not None:
            weights = Style.of(self.config, domain).weights if domain else None
            return self.fitted_to(like, assume_scale=True).own_style(weights)
        return Style.of(
            self.config, domain or {}, attribute if seed is None else random_attribute(seed)
        )

    def fitted_to(
        self, source: StainSource, sample: StainSample | None = None, assume_scale: bool = False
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
        return FittedPaper(self.config, self._on_device, _probe(slides, zoom), sample.white, zoom)

    @cached_property
    def _on_device(self) -> PaperTranslator:
        device = choose_device(own_device(self.device))
        with using(device):
            translator: PaperTranslator = copy.deepcopy(self.translator).to(
                device, memory_format=torch.channels_last
            )  # type: ignore[call-overload]
        if device.type == "cpu":
            use_winograd(translator)
        return translator


@dataclass(frozen=True)
class _StyleFitter(Fitter):
    model: HistAuGAN
    style: Style
    dose: Dose

    def __call__(self, source: StainSource) -> Restainer:
        return self.model.fitted_to(source).restainer(self.style, self.dose)

    def on_cpu(self) -> Self:
        return replace(self, model=self.model.on("cpu"))

    def as_first_released(self) -> Self:
        model = copy.copy(self.model)
        model.config = model.config.model_copy(update={"tissue_colours": None})
        return replace(self, model=model)

    def gpu_count(self) -> int:
        return gpu_count(self.model.device) if self.model.config.preset == "paper" else 0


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
            f"{files.location}: {WEIGHTS} cannot be loaded: {one_line(cause)}."
        ) from cause
    return HistAuGAN(files.name, config, translator)


def _as_slides(source: StainSource, mpp: float | None) -> list[Slide]:
    """An array has no scale of its own, and is taken to be at the model's."""
    if isinstance(source, Slide):
        return [source]
    if isinstance(source, str | PathLike) or (
        isinstance(source, list) and isinstance(source[0], Item)
    ):
        return [item.open() for item in evenly(load_data(source), 4 * _PROBE_PATCHES)]
    rgb = as_rgb(np.asarray(source))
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
