import numpy as np
import pytest

from stainshift import StainShiftError, open_slide
from stainshift.methods import fitter
from stainshift.samples.cohort import sample_slide
from stainshift.stains.references import as_sample


def test_a_reference_that_names_a_domain_is_that_domain():
    rgb = open_slide(sample_slide("lab-b")).read(900, 700, 96, 96)
    by_reference, by_domain = (
        fitter("histaugan", **{option: "centre-2"})(as_sample(rgb))(rgb)
        for option in ("reference", "domain")
    )
    assert np.array_equal(by_reference, by_domain) and not np.array_equal(by_domain, rgb)
    with pytest.raises(StainShiftError, match="is a domain too"):
        fitter("histaugan", reference="centre-2", domain="centre-0")
