"""What a HistAuGAN does to one field, like Figure 2 of the paper."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from stainshift.core.progress import Progress
from stainshift.histaugan.rendering import Fitted
from stainshift.histaugan.styles import Style, random_attribute
from stainshift.reports.figures import picture_grid
from stainshift.slides.pixels import RGB
from stainshift.slides.resampling import ArrayLevel
from stainshift.stains.matching import Dose

_STEPS = 5
_MAX_DOMAINS = 10


def iter_gallery(
    fitted: Fitted, field: RGB, first: str, second: str, seed: int = 0
) -> Iterator[Progress[Figure | None]]:
    """The last result is the figure. `field` is level-0 pixels of the fitted slide."""
    config, positions = fitted.config, [step / (_STEPS - 1) for step in range(_STEPS)]
    styles = {
        "Within a domain": [
            (f"{first}, draw {n + 1}", Style.of(config, first, random_attribute(seed + n)))
            for n in range(_STEPS)
        ],
        "All domains": [(name, Style.of(config, name)) for name in config.domains[:_MAX_DOMAINS]],
        "Between two": [
            ({0: first, 1: second}.get(t, f"t = {t:g}"), Style.between(config, first, second, t))  # type: ignore[call-overload]
            for t in positions
        ],
    }
    rows = {label: [("Original", field)] for label in styles}
    jobs = [(label, title, style) for label, row in styles.items() for title, style in row]
    level = ArrayLevel(field)
    for done, (label, title, style) in enumerate(jobs):
        yield Progress("Rendering", done, len(jobs), None)
        rows[label].append((title, fitted.restainer(style, Dose()).read(level, level.extent).rgb))
    yield Progress("Rendering", len(jobs), len(jobs), picture_grid(rows))
