from dataclasses import replace

import numpy as np
from skimage.color import rgb2lab

import stainshift
from stainshift.compare.panes import Comparison, GanSettings, PaneSettings
from stainshift.compare.targets import Target
from stainshift.histaugan.styles import random_attribute
from stainshift.samples.cohort import sample_slide


def test_histaugan_gives_an_unknown_lab_its_own_colour_and_contrast_and_still_varies():
    slide, target = stainshift.open_slide(sample_slide("lab-b")), Target.of(sample_slide("lab-a"))
    comparison, gan = (
        Comparison(slide),
        GanSettings("camelyon17", stainshift.load_histaugan().config),
    )

    def look(pane, gan):
        restain = comparison.restainer(pane, PaneSettings(target, target, gan=gan))
        lab = rgb2lab(restain(comparison.sample.pixels[None])[0])
        return np.array([*lab.mean(axis=0), lab[:, 0].std()])

    assert np.abs((usual := look("histaugan", gan)) - look("reinhard", gan)).max() < 1.5
    assert np.abs(look("histaugan", replace(gan, attribute=random_attribute(1))) - usual).max() > 2
