"""All that the tab shows of a heatmap, worked out away from the window."""

import math
from dataclasses import dataclass

from stainshift.heatmaps.heatmap import PENDING, QUALITY_NAMES, Heatmap, HotSpot, unlike_in
from stainshift.heatmaps.layers import LAYERS
from stainshift.heatmaps.overlays import THRESHOLD, Overlay
from stainshift.heatmaps.palette import class_colours
from stainshift.models.calls import call_names
from stainshift.slides.quality import ARTEFACTS


@dataclass(frozen=True)
class Shown:
    """A class's probability, a layer, the tissue's quality or, with none of them, all classes."""

    name: str | None = None
    layer: str | None = None
    quality: bool = False

    @property
    def is_of_classes(self) -> bool:
        return not (self.quality or self.layer)


@dataclass(frozen=True)
class Reading:
    """`areas` are in mm², by the names in `colours`, and empty if none can be given."""

    heatmap: Heatmap
    shown: Shown
    overlay: Overlay
    colours: dict[str, str | None]
    areas: dict[str, float]
    remarks: str
    is_doubtful: bool
    spots_title: str
    spots: list[HotSpot]


def read_heatmap(
    heatmap: Heatmap, shown: Shown, threshold: float, is_running: bool, mpp: float | None
) -> Reading:
    """`mpp` is the slide's present resolution. A map made at another gives no sizes."""
    is_outdated = bool(mpp and not math.isclose(mpp, heatmap.grid.mpp, rel_tol=1e-3))
    if shown.quality:
        overlay = Overlay.of_quality(heatmap)
        areas = {QUALITY_NAMES[kind]: area for kind, area in heatmap.quality_areas().items()}
    elif shown.layer:
        overlay = Overlay.of_layer(heatmap, shown.layer, is_running)
        areas = heatmap.layer_areas(shown.layer)
    else:
        overlay = Overlay.of(heatmap, shown.name, threshold, is_running)
        areas = heatmap.class_areas()
    _ = overlay.borders
    colours: dict[str, str | None] = {name: overlay.key.get(name) for name in areas}
    name, title, spots = shown.name or heatmap.shown_class, "", []
    if shown.is_of_classes:
        names = call_names(heatmap.classes)
        colours = dict(zip(names, class_colours(names), strict=True))
        if name and not is_running and not heatmap.is_incomplete:
            limit = threshold if shown.name else THRESHOLD
            spots = heatmap.hot_spots(name, limit)
            none = f"No patch reaches {100 * limit:.0f} % for {name}."
            none += " Lower the threshold to see less likely ones." * bool(shown.name)
            title = f"Hot spots of {name} (click to go there)" if spots else none
    if is_outdated:
        text = f"This map was made at {heatmap.grid.mpp:g} µm/px, not {mpp:g}. Press Run again."
        return Reading(heatmap, shown, overlay, colours, {}, text, True, "", [])
    remarks = [LAYERS[shown.layer].meaning] if shown.layer else []
    remarks += ["Only the chosen part of the slide was scored."] * heatmap.is_of_part
    remarks += [*_verdict(heatmap, is_running), *heatmap.remarks()]
    if overlay.unscored is not None and any(map(heatmap.count, ARTEFACTS)):
        remarks.append("Show “Tissue quality” to see what was left out.")
    if unlike := unlike_in(heatmap.shift):
        remarks.append("Check the map by eye, or adapt the model in the Adapt tab.")
    is_doubtful = heatmap.is_incomplete or bool(unlike)
    text = " ".join(remarks)
    return Reading(heatmap, shown, overlay, colours, areas, text, is_doubtful, title, spots)


def _verdict(heatmap: Heatmap, is_running: bool) -> list[str]:
    if left := heatmap.count(PENDING):
        unfinished = f"Unfinished: {left} patches were not scored. Press Run to score them all."
        return ["Preview: coarse areas are still being refined." if is_running else unfinished]
    if found := heatmap.slide_probabilities():
        ranked = sorted(found, key=found.__getitem__, reverse=True)[:3]
        return [f"The whole slide: {', '.join(f'{n} {100 * found[n]:.0f} %' for n in ranked)}."]
    if heatmap.votes and not heatmap.is_incomplete:
        return [f"Majority vote for the slide: {heatmap.vote() or 'a tie'}."]
    return []
