"""The patches that are most like a given one, by the cosine of their stored features.

Each slide has an index of 64 bytes a patch: its features along its own principal components.
The best by that estimate are then ranked by their real features.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import OptionError, OutputError, SlideError
from stainshift.core.output import atomic_output
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.inference.store import CHUNK_ROWS, FeatureStore
from stainshift.models.encoder import Encoder
from stainshift.models.engine import Features
from stainshift.parallel.threads import check_stop
from stainshift.slides.geometry import Box
from stainshift.slides.quality import Status

CANDIDATES = 4000
_COMPONENTS, _SAMPLED_PATCHES = 64, 2048
_FILE = "index-1.npz"


class Neighbour(NamedTuple):
    """`box` is in the level-0 pixels of the slide at `path`, which has the resolution `mpp`."""

    path: Path
    mpp: float
    box: Box
    similarity: float


@dataclass(frozen=True, eq=False)
class SlideIndex:
    """A patch's direction is about `centre + codes @ axes`. `rows` are those of `store.cells`."""

    path: Path
    store: FeatureStore
    rows: NDArray[np.int32]
    codes: NDArray[np.int8]
    centre: Features
    axes: Features

    @classmethod
    def of(cls, features: SlideFeatures) -> Self | None:
        """Of the patches that are encoded, if any are. That of a whole slide is kept."""
        path, store = features.slide.path, features.store
        faults = BadZipFile, EOFError, OSError, TypeError, ValueError
        with suppress(*faults), (store.path / _FILE).open("rb") as file:
            return cls(path, store, **np.load(file))
        chunks = sorted(set(store.chunks) - set(missing := store.missing()))
        status = [each for index in chunks if (each := store.status(index)) is not None]
        if len(status) < len(chunks) or not any(Status.SCORED in each for each in status):
            return None
        rows = [
            n * CHUNK_ROWS + np.flatnonzero(s == Status.SCORED)
            for n, s in zip(chunks, status, strict=True)
        ]
        arrays = _compressed(features, rows)
        with suppress(OutputError):
            if not missing:
                with atomic_output(store.path / _FILE, overwrite=True) as draft:
                    np.savez(draft, allow_pickle=False, **arrays)
        return cls(path, store, **arrays)

    def estimates(self, direction: Features) -> NDArray[np.float32]:
        # Not `@`, which would first widen all the codes.
        return np.asarray(
            np.einsum("nc,c->n", self.codes, self.axes @ direction) + self.centre @ direction
        )


def _compressed(features: SlideFeatures, rows: Sequence[NDArray[np.intp]]) -> dict[str, NDArray]:  # type: ignore[type-arg]
    from sklearn.utils.extmath import randomized_svd

    every = np.concatenate(rows)
    sample = _directions(features.take(np.array(evenly(every, _SAMPLED_PATCHES))).features)
    centre, count = sample.mean(axis=0), min(_COMPONENTS, *sample.shape)
    axes = randomized_svd(sample - centre, count, n_iter=2, random_state=0)[2]
    parts = []
    for some in rows:
        check_stop()
        parts.append((_directions(features.take(some).features) - centre) @ axes.T)
    reduced = np.concatenate(parts)
    steps = np.abs(reduced).max(axis=0) / 127 + 1e-12
    codes = np.rint(reduced / steps).astype(np.int8)
    return {
        "rows": every.astype(np.int32),
        "codes": codes,
        "centre": centre,
        "axes": axes * steps[:, None],
    }


def _directions(features: Features) -> Features:
    return np.asarray(features / (np.linalg.norm(features, axis=-1, keepdims=True) + 1e-12))


@dataclass(frozen=True)
class PatchIndex:
    """`skipped` are the slides that have no stored features, or cannot be opened."""

    slides: list[SlideIndex]
    skipped: list[Path]

    @classmethod
    def over(
        cls, items: Sequence[Item], encoder: Encoder, encoding: Encoding
    ) -> Iterator[Progress[Self]]:
        """Nothing is encoded."""
        found = cls([], [])
        for done, item in enumerate(items):
            yield Progress("Indexing", done, len(items), found)
            index = None
            with suppress(SlideError):
                features = SlideFeatures.find(item.open(), encoder, encoding)
                index = SlideIndex.of(features) if features else None
            found.slides.append(index) if index else found.skipped.append(item.path)
        yield Progress("Indexing", len(items), len(items), found)

    def including(self, features: SlideFeatures) -> "PatchIndex":
        """With that slide's index as it is now."""
        others = [each for each in self.slides if each.store.path != features.store.path]
        skipped = [path for path in self.skipped if path != features.slide.path]
        return PatchIndex([*filter(None, [SlideIndex.of(features)]), *others], skipped)

    def like(self, features: SlideFeatures, x: float, y: float, count: int) -> list[Neighbour]:
        """Those most like the patch at a level-0 point of a slide, without that patch itself."""
        cell = features.grid.cell_at(x, y) or (-1, -1)
        rows = np.flatnonzero((features.store.cells == cell).all(axis=1))
        if Status.SCORED not in (patch := features.take(rows)).status:
            raise OptionError(
                f"{features.slide.name} has no usable tissue at x = {x:.0f}, y = {y:.0f}."
            )
        found, own = self.nearest(patch.features[0], count + 1), features.grid.box(*cell)
        path = features.slide.path.resolve()
        return [n for n in found if n.box != own or n.path.resolve() != path][:count]

    def nearest(self, vector: Features, count: int) -> list[Neighbour]:
        direction, found = _directions(vector), []
        estimates = [slide.estimates(direction) for slide in self.slides]
        starts = np.cumsum([0, *map(len, estimates)])
        if not (wanted := min(max(CANDIDATES, 10 * count), starts[-1])):
            return []
        best = np.sort(np.argpartition(np.concatenate(estimates), -wanted)[-wanted:])
        parts = np.split(best, best.searchsorted(starts[1:-1]))
        for slide, start, part in zip(self.slides, starts[:-1], parts, strict=True):
            rows = slide.rows[part - start]
            cosines = _directions(slide.store.read_rows(rows)) @ direction
            found += [
                (c, slide, row)
                for c, row in zip(cosines.tolist(), rows, strict=True)
                if not np.isnan(c)
            ]
        found.sort(key=lambda entry: -entry[0])
        return [
            Neighbour(slide.path, grid.mpp, grid.box(*slide.store.cells[row]), cosine)
            for cosine, slide, row in found[:count]
            for grid in [slide.store.about.grid]
        ]
