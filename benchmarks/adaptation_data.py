"""The shifts that adaptation is measured on, as tables of tiles.

    split = split_of("radboud-to-utrecht", DATA, seed=0)
    model = stainshift.train(items(split.source), out, **RECIPE)
    stainshift.adapt(model, items(split.unlabelled(share=0.1)), ...)
    stainshift.evaluate(model, items(split.test))

DATA is the folder that holds `pcam/` and `kather2016/`. No patient is in two parts of a split,
except that PCam's training tiles name none: there, only `test` is known to be of other slides.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd

POSITIVE = "tumour"
SHARES = (0.9, 0.5, 0.1, 0.02, 0.0)
SEEDS = (0, 1, 2)
# The default network. Without colour augmentation, as most published models are.
RECIPE = {"input_size": 96, "steps": 400, "augment": "geometric", "validation": 0}

HOSPITALS = {
    "radboud-to-utrecht": ("radboud", "utrecht"),
    "utrecht-to-radboud": ("utrecht", "radboud"),
}
_PCAM_TILES_PER_CLASS = 2000

_FOUR = ["lymphocytes", "mucosa", "stroma", "tumour"]
_SIX = ["complex", "debris", *_FOUR]
# The classes; the source's patients; the target's to adapt on; the target's to score on.
_COLON = {
    "far": (_FOUR, ["s02", "s06"], ["s01", "s08"], ["s07", "s10"]),
    "red-to-rest": (_SIX, ["s01", "s03", "s07", "s08", "s10"], ["s02", "s05"], ["s06", "s09"]),
    "rest-to-red": (_SIX, ["s02", "s05", "s06", "s09"], ["s01", "s07"], ["s03", "s08", "s10"]),
}
_REGIONS_KEPT_AT_HOME = 0.2
SHIFTS = (*HOSPITALS, *_COLON)
NO_SHIFTS = {"radboud": "radboud-to-utrecht", "utrecht": "utrecht-to-radboud", "red": "red-to-rest"}


@dataclass(frozen=True)
class Split:
    """`source` and `home` are the first lab's tiles, to train and to score on. `target` and `test`
    are the second lab's, to adapt and to score on. Balanced accuracy weighs their classes alike.
    For the colon, `home` is other regions of the source's patients, who are too few to spare."""

    source: pd.DataFrame
    home: pd.DataFrame
    target: pd.DataFrame
    test: pd.DataFrame
    seed: int

    def unlabelled(self, share, limit=2000):
        """Up to `limit` target tiles, of which `share` are tumour. `adapt` drops the labels."""
        shuffled = self.target.sample(frac=1, random_state=self.seed)
        parts = [shuffled[shuffled.label == POSITIVE], shuffled[shuffled.label != POSITIVE]]
        wanted = list(zip(parts, (share, 1 - share), strict=True))
        total = min(limit, *(len(part) / each for part, each in wanted if each))
        return pd.concat([part.head(round(total * each)) for part, each in wanted])

    def within(self, tiles):
        """Half of these tiles' slides (for the colon, regions) to adapt on, and half to score on.
        `split.within(split.test)` is a PCam split whose target has real slide ids."""
        groups = tiles.get("region", tiles.slide)
        labels = tiles.groupby(groups).label.max().sample(frac=1, random_state=self.seed)
        is_target = groups.map(labels.groupby(labels).cumcount() % 2 == 0)
        return replace(self, target=tiles[is_target], test=tiles[~is_target])


def split_of(shift, data, seed):
    """For the colon, odd seeds exchange the patients that are adapted on and scored on."""
    if shift in NO_SHIFTS:
        split = split_of(NO_SHIFTS[shift], data, seed)
        return split.within(split.home)
    if shift in HOSPITALS:
        train, test = (_table(Path(data, "pcam", name)) for name in ("train.csv", "test.csv"))
        train = train.sample(frac=1, random_state=0)
        train = train.groupby(["site", "label"]).head(_PCAM_TILES_PER_CLASS)
        parts = [table[table.site == site] for site in HOSPITALS[shift] for table in (train, test)]
        return Split(*parts, seed)
    classes, *patients = _COLON[shift]
    tiles = _table(Path(data, "kather2016", "tiles.csv"))
    source, *away = (tiles[tiles.label.isin(classes) & tiles.patient.isin(p)] for p in patients)
    regions = source.drop_duplicates("region").groupby("label")
    is_home = source.region.isin(regions.sample(frac=_REGIONS_KEPT_AT_HOME, random_state=0).region)
    return Split(source[~is_home], source[is_home], *(away[::-1] if seed % 2 else away), seed)


def items(table):
    from stainshift.data.items import Item

    known = [name for name in ("label", "patient", "slide", "site", "mpp") if name in table]
    return [Item(row["path"], **{n: row[n] for n in known}) for row in table.to_dict("records")]


@cache
def _table(path):
    table = pd.read_csv(path)
    return table.assign(path=[path.parent / name for name in table.path])
