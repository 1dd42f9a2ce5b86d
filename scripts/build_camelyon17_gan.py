"""Rebuild the bundled `camelyon17` HistAuGAN, and its card.

    python scripts/build_camelyon17_gan.py CAMELYON17_FOLDER WORK_FOLDER

The weights are those of: stainshift train-gan CAMELYON17_FOLDER --mpp 0.25 --out WORK_FOLDER
"""

import sys
from pathlib import Path

import stainshift
from stainshift.core.bundled import BUNDLED
from stainshift.models.saving import save_model
from stainshift.training.cards import gan_card

CARD_END = """
**Each centre is learned from at most six images**: one 2048 px region and five 512 px tiles, all of
lymph node. A domain is the look of those images, not of everything that hospital stains. The
centres are numbered as in the HistAuGAN authors' model. It changes colour only: it cannot imitate
blur, noise or compression. `docs/benchmarks.md` scores this recipe on images kept out of training.

Each result is brought to the mean colour and the contrast of its centre's images, which
`config.json` records. Centres 1 and 3 differ by only 3 units of CIELAB, so their results are set
6 apart.

## Credit

Camelyon17: Bándi et al., IEEE TMI 38:550 (2019), CC0 as stated by third parties. The tiles were
chosen by Wagner et al. 2021. Rebuild with `scripts/build_camelyon17_gan.py`.
"""

data, work = map(Path, sys.argv[1:])
gan = (
    stainshift.load_histaugan(work) if work.exists() else stainshift.train_gan(data, work, mpp=0.25)
)
card = gan_card("camelyon17", gan.config) + CARD_END
save_model(BUNDLED / "gans" / "camelyon17", gan.config, gan.translator, card, overwrite=True)
