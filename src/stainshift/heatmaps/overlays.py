"""Values on a patch grid with their colours: what the viewer and the figures both draw."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stainshift.heatmaps.cell_shapes import border_segments
from stainshift.heatmaps.heatmap import PENDING, QUALITY_NAMES, SCORED, SKIPPED, Heatmap
from stainshift.heatmaps.layers import LAYERS
from stainshift.heatmaps.palette import QUALITY_COLOURS, class_colours, is_negative
from stainshift.heatmaps.schedule import previewed
from stainshift.models.calls import NO_CALL, call_names, calls
from stainshift.reports.figures import plain
from stainshift.slides.grid import PatchGrid

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

MAX_KEY_ROWS = 20
OPACITY = 0.55
THRESHOLD = 0.5
UNSCORED_COLOUR = "#c8c8c8"


@dataclass(frozen=True, eq=False)
class Overlay:
    """NaN is clear. With `names`, a value is an index into them, and those in `clear` are not
    painted. Otherwise it runs from 0 to 1, and there is none below `threshold`.

    `colours` are #rrggbb, or #rrggbbaa on a scale. `unscored` cells get a grey outline, so that
    they do not pass for negative tissue.
    """

    grid: PatchGrid
    values: NDArray[np.float32]
    colours: list[str]
    title: str
    names: list[str] | None = None
    clear: tuple[str, ...] = ()
    threshold: float = 0.0
    is_outlined: bool = True
    unscored: NDArray[np.bool_] | None = None

    @classmethod
    def of(
        cls, heatmap: Heatmap, name: str | None, threshold: float = THRESHOLD, preview: bool = False
    ) -> "Overlay":
        """One class's probability from `threshold` up or, for None, the most likely class unless
        that is a negative one. In a `preview`, pending cells borrow from their neighbours."""
        names = call_names(heatmap.classes)
        colours = class_colours(names)
        if name is not None:
            values = heatmap.probability(name)
        else:
            called = calls(heatmap.probabilities)
            values = np.where(called == NO_CALL, np.nan, called).astype(np.float32)
        values = previewed(values, heatmap.status == PENDING) if preview else values
        expected = [SCORED, *[SKIPPED] * (not heatmap.is_of_part), *[PENDING] * preview]
        unscored = ~np.isin(heatmap.status, expected)
        overlay = partial(cls, heatmap.grid, unscored=unscored if unscored.any() else None)
        if name is None:
            clear = tuple(filter(is_negative, names))
            clear = clear if len(clear) < len(names) else clear[1:]
            return overlay(values, colours, "Most likely class", names, clear)
        values = np.where(values >= threshold, values, np.float32("nan"))
        scale = [colours[names.index(name)] + alpha for alpha in ("00", "60", "ff")]
        return overlay(values, scale, f"Probability of {name}", threshold=threshold)

    @classmethod
    def of_quality(cls, heatmap: Heatmap) -> "Overlay":
        """Which tissue is usable, and why the rest has no prediction."""
        indices = np.full(256, np.nan, np.float32)
        indices[list(QUALITY_NAMES)] = range(len(QUALITY_NAMES))
        indices[PENDING] = indices[SCORED]
        colours = [QUALITY_COLOURS[kind] for kind in QUALITY_NAMES]
        names = list(QUALITY_NAMES.values())
        clear = (QUALITY_NAMES[SCORED],)
        return cls(heatmap.grid, indices[heatmap.status], colours, "Tissue quality", names, clear)

    @classmethod
    def of_layer(cls, heatmap: Heatmap, name: str, preview: bool = False) -> "Overlay":
        scale = LAYERS[name]
        steps = scale.step_of(heatmap.layers[name])
        steps = previewed(steps, heatmap.status == PENDING) if preview else steps
        names = list(scale.steps)
        return cls(heatmap.grid, steps, list(scale.colours), scale.title, names, (names[0],))

    @property
    def limits(self) -> tuple[float, float]:
        return (0, 1) if self.names is None else (-0.5, len(self.names) - 0.5)

    @property
    def key(self) -> dict[str, str]:
        """Each painted class's colour. A probability has none."""
        pairs = zip(self.names or [], self.colours, strict=False)
        return {name: colour for name, colour in pairs if name not in self.clear}

    @cached_property
    def rgba(self) -> NDArray[np.uint8]:
        """A row for each of `names`, or for each of 256 steps of the scale."""
        colours = np.array([list(bytes.fromhex(f"{each[1:]}ff"[:8])) for each in self.colours])
        if self.names is None:
            at, steps = np.linspace(0, len(colours) - 1, 256), np.arange(len(colours))
            colours = np.stack([np.interp(at, steps, each) for each in colours.T], -1)
        colours[[row for row, name in enumerate(self.names or []) if name in self.clear], 3] = 0
        return colours.astype(np.uint8)

    def coloured(self, values: NDArray[np.floating]) -> NDArray[np.uint8]:
        """The RGBA colours that such values are shown in."""
        indices = np.nan_to_num(values) * (255 if self.names is None else 1)
        colours = self.rgba[indices.round().astype(np.intp)]
        colours[np.isnan(values), 3] = 0
        return colours

    @cached_property
    def borders(self) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """Around the painted areas: (N, 2, 2) segments in level-0 x and y, and their colours."""
        if not self.is_outlined:
            return np.empty((0, 2, 2)), self.rgba[:0, :3]
        if self.names is None:
            rows = np.where(np.isnan(self.values), -1, len(self.rgba) - 1)
        else:
            rows = np.nan_to_num(self.values, nan=-1).astype(np.intp)
            rows[self.rgba[rows, 3] == 0] = -1
        if self.unscored is not None:
            rows[self.unscored] = len(self.rgba)
        segments, rows = border_segments(self.grid, rows)
        grey = np.frombuffer(bytes.fromhex(UNSCORED_COLOUR[1:]), np.uint8)
        return segments, np.vstack([self.rgba[:, :3], grey])[rows]

    def _scale(self) -> "ScalarMappable":
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import ListedColormap, Normalize

        colours = self.rgba / 255 * (1, 1, 1, OPACITY)
        if self.names is None:
            colours[: int(self.threshold * 255), 3] = 0
        return ScalarMappable(Normalize(*self.limits), ListedColormap(colours))

    def draw(self, axes: "Axes", is_filled: bool = True) -> None:
        """On matplotlib axes whose units are level-0 pixels."""
        from matplotlib.collections import LineCollection

        (ys, xs), scale = self.grid.cell_edges, self._scale()
        values = np.ma.masked_invalid(self.values)
        if is_filled:
            axes.pcolorfast(xs, ys, values, cmap=scale.cmap, norm=scale.norm)
        segments, colours = self.borders
        axes.add_collection(LineCollection(list(segments), colors=colours / 255, linewidths=0.8))

    def at_pixels(self, height: int, width: int) -> NDArray[np.float32]:
        """The values in a picture of the whole slide that has this size."""
        ys, xs = self.grid.cell_edges
        rows = ys.searchsorted((np.arange(height) + 0.5) * self.grid.height / height, "right")
        columns = xs.searchsorted((np.arange(width) + 0.5) * self.grid.width / width, "right")
        return np.pad(self.values, 1, constant_values=np.nan)[np.ix_(rows, columns)]

    def draw_key(self, figure: "Figure", axes: "list[Axes]") -> None:
        from matplotlib.patches import Patch
        from matplotlib.ticker import PercentFormatter

        if self.names is None:
            scale = self._scale()
            figure.colorbar(scale, ax=axes, format=PercentFormatter(1), label=plain(self.title))
            return
        labels = [plain(name) for name in self.key][:MAX_KEY_ROWS]
        patches = [Patch(color=colour) for colour in self.key.values()][:MAX_KEY_ROWS]
        figure.legend(
            patches, labels, title=plain(self.title), loc="outside right center", frameon=False
        )
