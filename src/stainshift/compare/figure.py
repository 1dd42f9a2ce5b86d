"""The panes as one labelled figure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import shapely
from matplotlib.figure import Figure

from stainshift.compare.network import Patched
from stainshift.compare.panes import GAN_PANES, Comparison, GanSettings, PaneSettings, cached_gan
from stainshift.compare.spec import CompareSpec
from stainshift.compare.targets import ReferenceView, Target
from stainshift.core.bundled import bundled_profiles
from stainshift.core.errors import OptionError
from stainshift.core.output import require_not_input
from stainshift.data.annotations.outlines import Outline
from stainshift.heatmaps.overlays import Overlay
from stainshift.heatmaps.palette import class_colour
from stainshift.histaugan.config import GanConfig
from stainshift.histaugan.styles import Style
from stainshift.models.references import ReferenceLike, reference_paths
from stainshift.reports.figures import add_scale_bar, plain, write_figure
from stainshift.slides.formats import SlideLike, as_slide
from stainshift.slides.geometry import Box
from stainshift.slides.pyramid import level_near
from stainshift.slides.slide import Slide
from stainshift.stains.matching import Dose
from stainshift.stains.restainer import Restainer

_PANE_PIXELS, _DPI = 1000, 200


@dataclass(frozen=True)
class Panel:
    label: str
    restainer: Restainer
    overlay: Overlay | None = None
    is_filled: bool = True
    outlines: Sequence[Outline] = ()


def save_figure(
    slide: Slide,
    panels: Sequence[Panel],
    box: Box,
    path: Path,
    caption: str = "",
    overwrite: bool = False,
) -> None:
    """`box` is the field, in level-0 pixels."""
    require_not_input([path], [slide.path])
    if (box := box.overlap(slide.levels[0].extent)).is_empty:
        raise OptionError(f"The chosen field lies outside {slide.path}.")
    # The network's own pixels exist at level 0 only.
    has_network = any(isinstance(panel.restainer, Patched) for panel in panels)
    level = level_near(
        slide.pyramid, 1 if has_network else max(box.width, box.height) / _PANE_PIXELS
    )
    part = box.scaled(1 / level.downsample).overlap(level.extent)
    left, top, right, bottom = (
        level.downsample * edge for edge in (part.x, part.y, part.right, part.bottom)
    )
    columns = len(panels) if len(panels) < 4 else math.ceil(math.sqrt(len(panels)))
    rows, inches = (
        math.ceil(len(panels) / columns),
        _PANE_PIXELS / _DPI / max(box.width, box.height),
    )
    size = columns * max(2.5, box.width * inches) + 1, rows * (box.height * inches + 0.4) + 0.4
    figure = Figure(figsize=size, dpi=_DPI, layout="compressed")
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(panel.restainer.read(level, part).rgb, extent=(left, right, bottom, top))
        if panel.overlay:
            panel.overlay.draw(axes, panel.is_filled)
        for outline in panel.outlines:
            for ring in shapely.get_rings(shapely.get_parts(outline.area)):
                axes.plot(*ring.xy, color=class_colour(outline.name or ""), linewidth=1)
        axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
        axes.set_title(plain(panel.label), fontsize="medium")
        if not isinstance(view := panel.restainer, ReferenceView):
            add_scale_bar(axes, slide.mpp)
        elif view.picture.mpp:
            add_scale_bar(axes, view.picture.mpp / view.scale)
    if overlay := next((panel.overlay for panel in panels if panel.overlay), None):
        overlay.draw_key(figure, figure.axes)
    figure.supxlabel(plain(caption), fontsize="small")
    write_figure(figure, path, overwrite)


def caption(settings: PaneSettings) -> str:
    target, dose = settings.target.name, settings.dose
    if settings.position:
        target = (
            f"{100 * settings.position:.0f} % of the way from {target} to {settings.second.name}"
        )
    shares = (f"{n} {100 * getattr(dose, n):.0f} %" for n in ("strength", "haematoxylin", "eosin"))
    return f"Target: {target}; {', '.join(shares)}."


def compare_stains(
    slide: SlideLike, reference: ReferenceLike | None, out: str | PathLike[str], **options: object
) -> None:
    """Save one field under several methods. The options are the fields of `CompareSpec`."""
    save_comparison(CompareSpec.of(slide=slide, reference=reference, out=out, **options))


def save_comparison(spec: CompareSpec) -> None:
    require_not_input([spec.out], reference_paths(spec.reference))
    comparison, panes = Comparison(as_slide(spec.slide, spec.mpp)), spec.shown_panes
    config = cached_gan(spec.gan).config if spec.domain or set(panes) & set(GAN_PANES) else None
    target, gan = _target(spec, config), None
    if config:
        has_both = spec.domain and spec.reference is not None
        weights = Style.of(config, spec.domain or {}).weights if has_both else None
        gan = GanSettings(spec.gan, config, weights)
    second = Target(last := config.usual_pair[1], domain=last) if config else target
    settings = PaneSettings(target, second, dose=spec.fill(Dose), gan=gan)
    box = Box(*spec.region) if spec.region else comparison.slide.bounds
    restainers = comparison.restainers(panes, settings, box)
    panels = [Panel(settings.label(pane), restainer) for pane, restainer in restainers.items()]
    save_figure(comparison.slide, panels, box, spec.out, caption(settings), spec.overwrite)


def _target(spec: CompareSpec, config: GanConfig | None) -> Target:
    if spec.reference is not None:
        return Target.of(spec.reference)
    if config is None:
        return Target.of(next(iter(bundled_profiles())))
    weights = Style.of(config, spec.domain or config.domains[0]).weights
    mix = {name: weight for name, weight in zip(config.domains, weights, strict=True) if weight}
    name = " + ".join(mix)
    return Target.of(name) if name in bundled_profiles() else Target(name, domain=mix)
