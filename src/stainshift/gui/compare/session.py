"""One comparison in progress: the fitted slide, the present settings, and the panes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from stainshift.compare.panes import GAN_MIX, REFERENCE, Comparison, PaneSettings
from stainshift.compare.targets import ReferenceView
from stainshift.gui.compare.layers import PaneLayers
from stainshift.gui.current_slide import CurrentSlide
from stainshift.heatmaps.overlays import Overlay
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import RGB
from stainshift.stains.names import NORMALISERS
from stainshift.stains.profile import Stains
from stainshift.stains.restainer import Restainer

_LEVEL_0_ZOOM = 1.4  # slide pixels per screen pixel


@dataclass(frozen=True)
class Prepared:
    """What the panes need that is too slow for the main thread."""

    settings: PaneSettings
    restainers: dict[str, Restainer]
    backdrops: dict[str, RGB]
    stains: dict[str, tuple[Stains, Stains]]  # the slide's and the target's, by method


class Session:
    """`restainers` are those of the slide's own panes, without the reference's."""

    settings: PaneSettings

    def __init__(self, current: CurrentSlide, comparison: Comparison) -> None:
        self._current, self.comparison = current, comparison
        self.panes = PaneLayers(current.viewer, current.layer)
        self.restainers: dict[str, Restainer] = {}
        self._rendered: Mapping[str, Restainer] = {}
        self._remarks: Mapping[str, str] = {}

    @property
    def view(self) -> Box:
        return self._current.view

    @property
    def full_resolution_view(self) -> Box | None:
        """The part of the slide in view, if the zoom is high enough for napari to show level 0."""
        viewer = self._current.viewer
        view, pane = self.view, viewer.canvas.viewbox_size(viewer.layers)
        inside = view.overlap(self.comparison.slide.levels[0].extent)
        return inside if view.height < _LEVEL_0_ZOOM * pane[0] and not inside.is_empty else None

    @property
    def has_network(self) -> bool:
        gan = self.settings.gan
        return bool(gan and gan.config.preset == "paper" and GAN_MIX in self.restainers)

    @property
    def shown(self) -> dict[str, Restainer]:
        return {**self._prepared.restainers, **self._rendered}

    @property
    def captions(self) -> dict[str, tuple[str, str]]:
        """Each pane's label and remark."""
        remarks = {p: r.remark for p, r in self.shown.items() if isinstance(r, ReferenceView)}
        remarks |= self._remarks
        label = self.settings.label
        return {p: (label(p, p in self._rendered), remarks.get(p, "")) for p in self.shown}

    def preparation(self, panes: Sequence[str], settings: PaneSettings) -> Callable[[], Prepared]:
        """To be called off the main thread."""
        field = self.panes.field

        def prepare() -> Prepared:
            restainers = self.comparison.restainers(panes, settings, field)
            backdrops = {pane: self.panes.backdrop(each) for pane, each in restainers.items()}
            stains = {
                pane: (
                    self.comparison.sample.stains(pane),
                    self.comparison.reference(settings).stains(pane),
                )
                for pane in restainers
                if pane in NORMALISERS and pane != "reinhard"
            }
            return Prepared(settings, restainers, backdrops, stains)

        return prepare

    def show(self, prepared: Prepared) -> None:
        self._prepared, self.settings = prepared, prepared.settings
        self.restainers = {p: each for p, each in prepared.restainers.items() if p != REFERENCE}
        self.show_network({})

    def reference_placement(self) -> Callable[[], tuple[Restainer, RGB]] | None:
        """Brings the reference's tissue back into view. To be called off the main thread."""
        target, field = self.settings.pictured, self.panes.field

        def place() -> tuple[Restainer, RGB]:
            assert target
            view = ReferenceView.of(target, self.comparison.slide.mpp, field)
            return view, self.panes.backdrop(view)

        return place if target and REFERENCE in self.shown else None

    def show_reference(self, placed: tuple[Restainer, RGB]) -> None:
        self._prepared.restainers[REFERENCE], self._prepared.backdrops[REFERENCE] = placed
        self.show_network(self._rendered)

    def show_network(self, rendered: Mapping[str, Restainer]) -> None:
        self._rendered = rendered
        self.panes.show(self.shown, {}, self._prepared.backdrops)
        self._label()

    def show_overlays(self, overlays: Mapping[str, Overlay], remarks: Mapping[str, str]) -> None:
        self._remarks = remarks
        self._label()
        self.panes.show_overlays(overlays)

    def _label(self) -> None:
        captions = self.captions.items()
        self.panes.label({p: c[0] for p, c in captions}, {p: c[1] for p, c in captions})
