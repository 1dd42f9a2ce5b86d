"""Feature files as CLAM and TRIDENT keep them: `features`, and `coords` in level-0 pixels."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import DataError, one_line, option
from stainshift.core.fingerprints import fingerprint
from stainshift.core.provenance import provenance
from stainshift.inference.slide_features import SlideFeatures
from stainshift.inference.store import Chunk
from stainshift.models.classifier import Predictor
from stainshift.models.engine import Features
from stainshift.models.normalisation import describe
from stainshift.slides.grid import PatchGrid
from stainshift.slides.patches import read_patches
from stainshift.slides.quality import Status
from stainshift.slides.slide import Slide

MAX_VALUES = 2**31
_CHECKED_PATCHES, _MIN_AGREEMENT = 8, 0.8
_SIZES = "patch_size_level0", "level0_width", "level0_height"
_TEN_TIMES = 10  # TRIDENT's magnification is this over the µm/px.


@dataclass(frozen=True, eq=False)
class FeatureFile:
    """`coords` are x and y of each patch's top left corner. `side` is in level-0 pixels."""

    path: Path
    features: Features
    coords: NDArray[np.intp]
    side: int | None
    slide_size: tuple[int, int] | None

    def require_of(self, slide: Slide, predictor: Predictor) -> None:
        """A file cannot be trusted to name its encoder or slide, so a few patches are encoded."""
        encoder, size = predictor.encoder, (slide.width, slide.height)
        side = round(encoder.shape.microns / slide.require_mpp())
        if self.slide_size not in (None, size) or (self.coords >= size).any():
            raise DataError(f"{self.path} is of another slide than {slide.path}: the sizes differ.")
        if self.features.shape[1] != encoder.width:
            raise DataError(
                f"{self.path} has {self.features.shape[1]} features a patch, but {encoder.name} "
                f"gives {encoder.width}."
            )
        if self.side and abs(self.side - side) > 0.03 * side:
            raise DataError(
                f"{self.path} is of patches of {self.side} level-0 pixels, but those of "
                f"{encoder.name} have {side}. Give theirs with {option('patch_size')}."
            )
        rows = np.random.default_rng(0).permutation(len(self.coords))[:_CHECKED_PATCHES]
        patches = read_patches(
            slide, self.coords[rows], side, encoder.shape.detail, encoder.shape.size
        )
        rows = rows[patches.status == Status.PENDING]
        # About the file's mean, since all of one encoder's features point much the same way.
        centre = self.features.mean(axis=0) * (len(self.features) > 2)
        ours, theirs = predictor.features(patches.usable) - centre, self.features[rows] - centre
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        if len(rows) and not np.median((ours * theirs).sum(1) / (lengths + 1e-12)) > _MIN_AGREEMENT:
            raise DataError(
                f"{self.path} does not hold what {encoder.name} makes of {slide.path}. It is of "
                f"another encoder, slide, stain normalisation or {option('patch_size')}."
            )

    def rows_on(self, grid: PatchGrid) -> dict[tuple[int, ...], int]:
        """The row of each cell whose patch lies where one of the file's does."""
        cells = np.rint(self.coords[:, ::-1] / grid.stride).astype(np.intp)
        cells = cells.clip(0, np.subtract(grid.shape, 1))
        is_same = np.abs(grid.corners(cells) - self.coords).max(axis=1) <= 0.01 * grid.patch
        return {tuple(cells[row].tolist()): int(row) for row in np.flatnonzero(is_same)}


def import_features(file: FeatureFile, features: SlideFeatures) -> int:
    """Fill the store from the file, and return how many patches it gave. Those that it lacks,
    or has elsewhere than on the store's grid, are encoded."""
    predictor, store, taken = features.pipeline.predictors[0], features.store, 0
    file.require_of(features.slide, predictor)
    rows = file.rows_on(features.grid)
    for index in store.missing():
        located = features.locations(index)
        patches = located.read(features.encoder.shape)
        found = np.array([rows.get(tuple(cell), -1) for cell in located.cells.tolist()])
        is_usable = patches.status == Status.PENDING
        values, is_lacking = file.features[found], is_usable & (found < 0)
        values[is_lacking], values[~is_usable] = predictor.features(patches.rgb[is_lacking]), np.nan
        status = np.where(is_usable, np.uint8(Status.SCORED), patches.status)
        store.write(index, Chunk(located.cells, status, values))
        taken += int((is_usable & ~is_lacking).sum())
    return taken


def read_features(path: str | PathLike[str]) -> FeatureFile:
    """Read an HDF5 file of CLAM's, TRIDENT's or ours."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            links = [file.get(name, getlink=True) for name in ("features", "coords")]
            if not all(isinstance(link, h5py.HardLink) for link in links):
                raise ValueError("it does not hold 'features' and 'coords'")
            features, coords = file["features"], file["coords"]
            if any(each.external or each.is_virtual for each in (features, coords)):
                raise ValueError("its arrays are kept in other files")
            if features.ndim != 2 or coords.shape != (len(features), 2) or not features.size:
                raise ValueError(f"features {features.shape} do not fit coords {coords.shape}")
            if features.size > MAX_VALUES:
                raise ValueError(f"it has more than {MAX_VALUES:,} values")
            facts = {name: int(coords.attrs.get(name, 0)) for name in _SIZES}
            values, corners = np.asarray(features[:], np.float32), np.asarray(coords[:], float)
        if not (np.isfinite(values).all() and ((corners >= 0) & (corners < 2**31)).all()):
            raise ValueError("some of its values are not numbers, or its coords are negative")
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as cause:
        raise DataError(f"{path} cannot be read as features: {one_line(cause)}.") from cause
    side, width, height = facts.values()
    size = (width, height) if width and height else None
    return FeatureFile(Path(path), values, corners.astype(np.intp), side or None, size)


def write_features(path: Path, features: SlideFeatures) -> None:
    """Chunk by chunk, so that memory does not grow with the slide."""
    import h5py

    grid, encoder, corners = features.grid, features.encoder, features.coords
    detail = encoder.shape.detail
    with h5py.File(path, "w") as file:
        values, filled = file.create_dataset("features", (len(corners), encoder.width), "f4"), 0
        for chunk in features.chunks():
            kept = chunk.features[chunk.status == Status.SCORED]
            values[filled : (filled := filled + len(kept))] = kept
        values.attrs.update(encoder=encoder.name, name=features.slide.name)
        file.create_dataset("coords", data=corners.astype(np.int64)).attrs.update(
            dict(zip(_SIZES, (grid.patch, grid.width, grid.height), strict=True)),
            patch_size=detail,
            level0_magnification=round(_TEN_TIMES / grid.mpp),
            target_magnification=round(_TEN_TIMES * detail / encoder.shape.microns),
            overlap=round(detail * (1 - grid.stride / grid.patch)),
            name=features.slide.name,
        )
        file.attrs["stainshift"] = json.dumps(
            provenance(
                format="features",
                version=1,
                encoder=encoder.digest,
                fingerprint=fingerprint([features.slide.path]),
                normalise=describe(features.encoding.normalise),
            )
        )
