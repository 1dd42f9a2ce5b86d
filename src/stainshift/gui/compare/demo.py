"""The demo: a model of one lab on another lab's slide, under each method."""

from dataclasses import replace

from stainshift.compare.targets import Target, tissue_centre
from stainshift.gui.compare.predictions import ALL_CLASSES
from stainshift.gui.compare.widget import CompareWidget
from stainshift.gui.workspace.state import Camera
from stainshift.samples.cohort import SHIFTED_MODEL, sample_slide

_HINT = (
    "The model has never seen this synthetic lab. Restained like its own lab, the slide gets other "
    "answers. Try the sliders, zoom out for the maps, then press Next."
)


def show_demo(compare: CompareWidget) -> None:
    """On the current slide, at a power at which the maps are outlines and the stains show."""
    slide, controls, predictions = compare.current.slide, compare.controls, compare.predictions
    assert slide
    predictions.models.select(SHIFTED_MODEL)
    predictions.overlay.setCurrentIndex(predictions.overlay.findData(ALL_CLASSES))
    controls.target.use(replace(Target.of(sample_slide("lab-a")), name="lab A"))
    controls.ticks["reinhard"].setChecked(True)
    compare.model_box.header.setChecked(True)
    compare.hint.say(_HINT)
    compare.current.camera = Camera(*tissue_centre(slide), zoom=slide.require_mpp())  # 10x
    compare.toggle()
