"""The panes as one labelled figure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from stainshift.compare.network import Patched
from stainshift.compare.panes import (
    GAN_PANES,
    Comparison,
    GanRecipe,
    Recipe,
    cached_gan,
)
from stainshift.compare.spec import CompareSpec
from stainshift.core.errors import OptionError
from stainshift.core.output import require_not_input
from stainshift.heatmaps.overlays import Overlay
from stainshift.histaugan.styles import Style
from stainshift.models.references import ReferenceLike, as_reference, reference_paths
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
            panel.overlay.draw(axes)
        axes.set(
            xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], title=plain(panel.label)
        )
        add_scale_bar(axes, slide.mpp)
    if overlay := next((panel.overlay for panel in panels if panel.overlay), None):
        overlay.draw_key(figure, figure.axes)
    figure.supxlabel(plain(caption), fontsize="small")
    write_figure(figure, path, overwrite)


def caption(recipe: Recipe, name_a: str, name_b: str) -> str:
    between = f"{100 * recipe.position:.0f} % of the way from {name_a} to {name_b}"
    reference = {0: name_a, 1: name_b}.get(recipe.position, between)  # type: ignore[call-overload]
    dose = recipe.dose
    shares = (f"{n} {100 * getattr(dose, n):.0f} %" for n in ("strength", "haematoxylin", "eosin"))
    return f"Reference: {reference}; {', '.join(shares)}."


def compare_stains(
    slide: SlideLike, reference: ReferenceLike, out: str | PathLike[str], **options: object
) -> None:
    """Save one field under several methods. The options are the fields of `CompareSpec`."""
    save_comparison(CompareSpec.of(slide=slide, reference=reference, out=out, **options))


def save_comparison(spec: CompareSpec) -> None:
    reference, panes = spec.reference, spec.shown_panes
    require_not_input([spec.out], reference_paths(reference))
    comparison, target = Comparison(as_slide(spec.slide, spec.mpp)), as_reference(reference)
    recipe = Recipe(target, target, dose=spec.fill(Dose))
    if set(panes) & set(GAN_PANES):
        config = cached_gan(spec.gan).config
        weights = Style.of(config, spec.domain or config.domains[0]).weights
        recipe = replace(recipe, gan=GanRecipe(spec.gan, config, *config.usual_pair, weights))
    restainers = {pane: comparison.restainer(pane, recipe) for pane in panes}
    panels = [Panel(recipe.label(pane), restainer) for pane, restainer in restainers.items()]
    name = Path(reference).name if isinstance(reference, str | PathLike) else "as given"
    box = Box(*spec.region) if spec.region else comparison.slide.bounds
    text = caption(recipe, name, name)
    save_figure(comparison.slide, panels, box, spec.out, text, spec.overwrite)
