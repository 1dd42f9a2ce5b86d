"""Rebuild the bundled stain profiles of the five Camelyon17 centres.

python scripts/build_profiles.py CAMELYON17_FOLDER
"""

import sys
from pathlib import Path

import stainshift
from stainshift.core.bundled import BUNDLED

CREDIT = (
    "Measured on six lymph node images of this centre. Camelyon17: Bándi et al., IEEE TMI 38:550 "
    "(2019), CC0; tiles chosen by Wagner et al. 2021."
)

for centre in sorted(Path(sys.argv[1]).glob("centre-*")):
    profile = stainshift.stain_profile(centre).model_copy(update={"credit": CREDIT})
    stainshift.save_profile(profile, BUNDLED / "profiles" / f"{centre.name}.json", overwrite=True)
