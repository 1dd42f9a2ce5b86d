"""The published network on a whole slide: fixed statistics, overlapping tiles, a cached trunk."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from stainshift.histaugan.config import GanConfig
from stainshift.histaugan.paper import REACH, STRIDE, PaperTranslator, Statistics
from stainshift.histaugan.rendering import Fitted, to_colours, to_tensor
from stainshift.histaugan.styles import Style
from stainshift.parallel.devices import using
from stainshift.slides.colours import White
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, assemble
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.resampling import ArrayLevel, ResampledLevel
from stainshift.stains.arrays import as_rgb
from stainshift.stains.glass import sparing_glass, tissue_share
from stainshift.stains.maps import Colours, table_nodes
from stainshift.stains.matching import Dose, dosed_table
from stainshift.stains.restainer import Restainer, with_gaps_of
from stainshift.stains.vectors import Floats

TILE = 512
_DECODER_REACH = 2 * STRIDE
_CACHED_TRUNKS = 16
_STYLE_CELLS = 16
_MIN_SIDE = 16


def padded(rgb: RGB) -> RGB:
    """(N, H, W, 3) mirrored out to sides that the network gives back unchanged."""
    extra = [(0, max(_MIN_SIDE - side, -side % STRIDE)) for side in rgb.shape[1:3]]
    return np.pad(rgb, [(0, 0), *extra, (0, 0)], "symmetric")


class FittedPaper(Fitted):
    def __init__(
        self,
        config: GanConfig,
        translator: PaperTranslator,
        patches: RGB,
        white: White,
        zoom: float,
    ) -> None:
        """Statistics are those of all `patches`. `zoom` is network pixels per slide pixel."""
        super().__init__(config, translator)
        self.white, self.zoom, self._network = white, zoom, translator
        self._device = translator.paint.weight.device
        self._statistics, self._lock = Statistics(), threading.RLock()
        self.trunk = lru_cache(_CACHED_TRUNKS)(self._trunk_of_tile)
        self.working_level = lru_cache(4)(self._at_working_scale)
        self.decoder_statistics = lru_cache(8)(self._decode_probe)
        patches = padded(patches)
        self._probe_trunk = self.trunk_of(patches)
        # The decoder's statistics span all channels, so a part of each patch is enough for them.
        if len(patches) > 1:
            cells = slice(_STYLE_CELLS // 2, _STYLE_CELLS * 3 // 2)
            pixels = slice(cells.start * STRIDE, cells.stop * STRIDE)
            self._probe_trunk, patches = (
                self._probe_trunk[..., cells, cells],
                patches[:, pixels, pixels],
            )
        with using(self._device):
            self._probe_rgb, self.probe = patches, to_tensor(patches).to(self._device)

    @torch.inference_mode()
    def trunk_of(self, rgb: RGB) -> Tensor:
        fixed = self._statistics.again()
        with using(self._device):
            content = self._network.content(to_tensor(rgb).to(self._device), fixed)
            return self._network.trunk(content, fixed)

    @torch.inference_mode()
    def decode(self, trunk: Tensor, style: Style, fixed: Statistics | None = None) -> Colours:
        fixed = fixed or self.decoder_statistics(style)[0].again()
        with using(self._device):
            return to_colours(self._network.decode(trunk, *self.conditions(style), fixed))

    def restainer(self, style: Style, dose: Dose) -> Restainer:
        return NetworkRestainer(self, style, dose)

    def render_tile(self, level: Level, tile: Box, style: Style) -> Pixels:
        """`level` is at the working scale. Tiles of glass alone never reach the network."""
        rgb = level.read(tile).rgb
        if not tissue_share(np.log(np.max(self.white / rgb.min(axis=(0, 1)).clip(1)))):
            return Pixels(rgb)
        with self._lock:
            area, trunk = self.trunk(level, tile)
            colours = self.decode(trunk, style)[0]
        return Pixels(np.rint(colours[tile.within(area)]).astype(np.uint8))

    def _at_working_scale(self, level: Level) -> Level:
        width, height = (max(1, round(side * self.zoom)) for side in (level.width, level.height))
        return level if self.zoom == 1 else ResampledLevel(level, width, height)

    def _trunk_of_tile(self, level: Level, tile: Box) -> tuple[Box, Tensor]:
        """At the slide's edge there is no margin, and the network pads as on a whole image."""
        seen, kept = (tile.grown(by).overlap(level.extent) for by in (REACH, _DECODER_REACH))
        trunk = self.trunk_of(padded(level.read(seen).rgb[None]))
        rows, columns = (slice(s.start // STRIDE, -(-s.stop // STRIDE)) for s in kept.within(seen))
        with using(self._device):
            return kept, trunk[..., rows, columns].clone()

    def _decode_probe(self, style: Style) -> tuple[Statistics, Colours]:
        fixed = Statistics()
        return fixed, self.decode(self._probe_trunk, style, fixed)

    @cached_property
    def _regression(self) -> tuple[Floats, Floats]:
        """Least squares from a change at each probe pixel to a smooth change at each table node.
        Beyond the colours seen, the change stays what it is at their edge."""
        seen = self._probe_rgb.reshape(-1, 3).astype(np.float32)
        mean, (variances, axes) = seen.mean(axis=0), np.linalg.eigh(np.cov(seen.T) + np.eye(3))

        def terms(colours: Colours) -> Floats:
            standard = np.tanh((colours - mean) @ axes / np.sqrt(variances) / 3).T
            factors = itertools.combinations_with_replacement([np.ones(len(colours)), *standard], 2)
            return np.stack([*(a * b for a, b in factors), standard[-1] ** 3], axis=1).astype(
                np.float32
            )

        known = terms(seen)
        solver = np.linalg.solve(known.T @ known + np.eye(known.shape[1]), known.T).astype(
            np.float32
        )
        return solver, terms(table_nodes().reshape(-1, 3))

    def _node_colours(self, style: Style) -> Colours:
        (solver, terms), nodes = self._regression, table_nodes()
        change = (self.decoder_statistics(style)[1] - self._probe_rgb).reshape(-1, 3)
        changed = nodes + (terms @ (solver @ change)).reshape(nodes.shape)
        return sparing_glass(nodes, changed.clip(0, 255), self.white)


class NetworkRestainer(Restainer):
    """The network's own output at level 0. Coarser levels are previews, by its colour map."""

    margin = REACH

    def __init__(self, fitted: FittedPaper, style: Style, dose: Dose) -> None:
        self._fitted, self._style, self._dose = fitted, style, dose
        self.mpp = fitted.config.mpp
        self.preview = fitted.colour_map(style, dose)
        self._rendered = lru_cache(4)(self._rendered_level)

    def __call__(self, rgb: ArrayLike) -> RGB:
        """Images at the fitted slide's scale."""
        images = as_rgb(rgb)
        levels: Sequence[Level] = [
            ArrayLevel(each) for each in images.reshape(-1, *images.shape[-3:])
        ]
        results = [self.read(level, level.extent).rgb for level in levels]
        return np.array(results, np.uint8).reshape(images.shape)

    def read(self, level: Level, box: Box) -> Pixels:
        if level.downsample > 1 or self._dose.strength == 0:
            return self.preview.read(level, box)
        original, white, dose = level.read(box), self._fitted.white, self._dose
        weighed = dosed_table(table_nodes(), white, replace(dose, strength=1, only=None))
        old = original.rgb.astype(np.float32)
        new = sparing_glass(old, weighed(self._rendered(level).read(box).rgb), white)
        rgb = np.rint(old + dose.strength * (new - old)).astype(np.uint8)
        if dose.only:
            rgb = dosed_table(table_nodes(), white, Dose(only=dose.only))(rgb)
        return with_gaps_of(original, rgb)

    def _rendered_level(self, level: Level) -> Level:
        working = self._fitted.working_level(level)
        rendered = _RenderedLevel(self._fitted, working, self._style)
        return rendered if working is level else ResampledLevel(rendered, level.width, level.height)


class _RenderedLevel(Level):
    def __init__(self, fitted: FittedPaper, source: Level, style: Style) -> None:
        super().__init__(source.width, source.height, source.downsample)
        self._tile = lru_cache(128)(lambda tile: fitted.render_tile(source, tile, style))
        self._lock = threading.Lock()

    def _read_inside(self, box: Box) -> Pixels:
        return assemble(box, list(box.split(TILE, TILE)), self._cut)

    def _cut(self, part: Box) -> Pixels:
        tile = Box(part.x // TILE * TILE, part.y // TILE * TILE, TILE, TILE).overlap(self.extent)
        with self._lock:
            return self._tile(tile)[part.within(tile)]
