"""One comparison in progress: the fitted slide, the present recipe, and the panes that show it."""

from collections.abc import Mapping, Sequence

from napari import Viewer
from napari.layers import Image

from stainshift.compare.panes import GAN_MIX, Comparison, Recipe
from stainshift.gui import slide_layers
from stainshift.gui.compare.layers import PaneLayers
from stainshift.heatmaps.overlays import Overlay
from stainshift.slides.geometry import Box
from stainshift.stains.restainer import Restainer

_LEVEL_0_ZOOM = 1.4  # slide pixels per screen pixel


class Session:
    recipe: Recipe

    def __init__(self, viewer: Viewer, slide_layer: Image, comparison: Comparison) -> None:
        self._viewer, self.slide_layer, self.comparison = viewer, slide_layer, comparison
        self.panes = PaneLayers(viewer, slide_layer)
        self.restainers: dict[str, Restainer] = {}
        self._rendered: Mapping[str, Restainer] = {}
        self._remarks: Mapping[str, str] = {}

    @property
    def view(self) -> Box:
        return slide_layers.view_box(self._viewer, self.slide_layer)

    @property
    def full_resolution_view(self) -> Box | None:
        """The part of the slide in view, if the zoom is high enough for napari to show level 0."""
        view, pane = self.view, self._viewer.canvas.viewbox_size(self._viewer.layers)
        inside = view.overlap(self.comparison.slide.levels[0].extent)
        return inside if view.height < _LEVEL_0_ZOOM * pane[0] and not inside.is_empty else None

    @property
    def has_network(self) -> bool:
        gan = self.recipe.gan
        return bool(gan and gan.config.preset == "paper" and GAN_MIX in self.restainers)

    @property
    def shown(self) -> dict[str, Restainer]:
        return {**self.restainers, **self._rendered}

    @property
    def labels(self) -> dict[str, str]:
        names = {pane: self.recipe.label(pane, pane in self._rendered) for pane in self.restainers}
        return {
            p: ": ".join(filter(None, (name, self._remarks.get(p)))) for p, name in names.items()
        }

    def show(self, panes: Sequence[str], recipe: Recipe) -> None:
        self.recipe = recipe
        self.restainers = {pane: self.comparison.restainer(pane, recipe) for pane in panes}
        self.show_network({})

    def show_network(self, rendered: Mapping[str, Restainer]) -> None:
        self._rendered = rendered
        self.panes.show(self.shown, self.labels)

    def show_overlays(self, overlays: Mapping[str, Overlay], remarks: Mapping[str, str]) -> None:
        self._remarks = remarks
        self.panes.label(self.labels)
        self.panes.show_overlays(overlays)
