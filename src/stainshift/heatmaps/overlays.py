"""Values on a patch grid with their colours: what the viewer and the figures both draw."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stainshift.heatmaps.heatmap import PENDING, QUALITY_NAMES, SCORED, Heatmap
from stainshift.heatmaps.layers import LAYERS
from stainshift.heatmaps.palette import PROBABILITY_COLOURS, QUALITY_COLOURS, class_colours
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


@dataclass(frozen=True)
class Overlay:
    """NaN is clear. With `names`, a value is an index into them; otherwise it runs from 0 to 1."""

    grid: PatchGrid
    values: NDArray[np.float32]
    colours: list[str]
    title: str
    names: list[str] | None = None

    @classmethod
    def of(
        cls, heatmap: Heatmap, name: str | None, threshold: float = 0.0, preview: bool = False
    ) -> "Overlay":
        """One class's probability or, for None, the most likely class. Cells less probable than
        `threshold` are clear. In a `preview`, pending cells borrow from their neighbours."""
        if name is not None:
            shown = certainty = heatmap.probability(name)
        else:
            called, certainty = calls(heatmap.probabilities), heatmap.probabilities.max(axis=-1)
            shown = np.where(called == NO_CALL, np.nan, called).astype(np.float32)
            if len(heatmap.classes) == 1:
                certainty = np.maximum(certainty, 1 - certainty)
        if preview:
            pending = heatmap.status == PENDING
            shown, certainty = previewed(shown, pending), previewed(certainty, pending)
        values = np.where(certainty >= threshold, shown, np.float32("nan"))
        if name is not None:
            return cls(heatmap.grid, values, list(PROBABILITY_COLOURS), f"Probability of {name}")
        names = call_names(heatmap.classes)
        return cls(heatmap.grid, values, class_colours(names), "Most likely class", names)

    @classmethod
    def of_quality(cls, heatmap: Heatmap) -> "Overlay":
        """Which tissue is usable, and why the rest has no prediction."""
        indices = np.full(256, np.nan, np.float32)
        indices[list(QUALITY_NAMES)] = range(len(QUALITY_NAMES))
        indices[PENDING] = indices[SCORED]
        colours = [QUALITY_COLOURS[kind] for kind in QUALITY_NAMES]
        names = list(QUALITY_NAMES.values())
        return cls(heatmap.grid, indices[heatmap.status], colours, "Tissue quality", names)

    @classmethod
    def of_layer(cls, heatmap: Heatmap, name: str, preview: bool = False) -> "Overlay":
        scale = LAYERS[name]
        steps = scale.step_of(heatmap.layers[name])
        steps = previewed(steps, heatmap.status == PENDING) if preview else steps
        return cls(heatmap.grid, steps, list(scale.colours), scale.title, list(scale.steps))

    @property
    def limits(self) -> tuple[float, float]:
        return (0, 1) if self.names is None else (-0.5, len(self.names) - 0.5)

    @property
    def key(self) -> dict[str, str]:
        """Each class's colour. A probability has none."""
        return dict(zip(self.names or [], self.colours, strict=False))

    def coloured(self, values: NDArray[np.floating]) -> NDArray[np.uint8]:
        """The colours that such values are shown in."""
        colours = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours])
        if self.names is None:
            at, steps = np.linspace(0, len(colours) - 1, 256), np.arange(len(colours))
            colours = np.stack([np.interp(at, steps, each) for each in colours.T], -1)
        indices = np.nan_to_num(values) * (255 if self.names is None else 1)
        return colours.astype(np.uint8)[indices.round().astype(np.intp)]

    def _scale(self) -> "ScalarMappable":
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize

        smooth = LinearSegmentedColormap.from_list("", self.colours)
        colours = smooth if self.names is None else ListedColormap(self.colours)
        return ScalarMappable(Normalize(*self.limits), colours)

    def draw(self, axes: "Axes") -> None:
        """On matplotlib axes whose units are level-0 pixels."""
        (ys, xs), scale = self.grid.cell_edges, self._scale()
        values = np.ma.masked_invalid(self.values)
        axes.pcolorfast(xs, ys, values, alpha=OPACITY, cmap=scale.cmap, norm=scale.norm)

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
        labels = [plain(name) for name in self.names[:MAX_KEY_ROWS]]
        patches = [Patch(color=colour) for colour in self.colours[: len(labels)]]
        figure.legend(patches, labels, loc="outside right center", frameon=False)
