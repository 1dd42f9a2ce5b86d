"""Making a study of structural similarity (Wagner et al. 2021, section 3.4)."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike
from uuid import uuid4

import numpy as np

from stainshift.core.errors import NoTissueError
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.items import Item, data_name, distinct
from stainshift.data.loading import Data
from stainshift.evaluation.ssim import structure_scores
from stainshift.methods import fitter
from stainshift.review.damage import damaged
from stainshift.review.keys import Key, Pair, Role
from stainshift.review.recolouring import in_colours_of
from stainshift.review.spec import ReviewSpec
from stainshift.review.study import (
    GRADES,
    Description,
    Study,
    encoded,
    require_new,
    seed_or_fresh,
    write_study,
)
from stainshift.review.tiles import Tile, TileSource
from stainshift.slides.pixels import RGB, resized
from stainshift.stains.matching import Dose
from stainshift.stains.restainer import Restainer

# Each control's share of the test pairs, and its minimum number.
_CONTROLS = {"repeat": (0.15, 3), "identical": (0.05, 2), "damaged": (0.05, 2)}

Fit = Callable[[tuple[Item, ...]], Restainer]


@dataclass(frozen=True)
class _EncodedPair:
    pair: Pair
    original: bytes
    changed: bytes


def iter_new_review(spec: ReviewSpec) -> Iterator[Progress[Study | None]]:
    items, out, key = distinct(spec.load(spec.data)), spec.out, spec.key
    require_new(out, key)
    rng = np.random.default_rng(seed := seed_or_fresh(spec.seed))
    fits = {method: _fit(method, spec, rng) for method in spec.methods}
    source = TileSource.of(items, spec.side, spec.chosen_area, spec.outlined, spec.quality)
    waiting, tests = source.in_turn(rng), list[_EncodedPair]()
    tiles: list[Tile] = []
    for tile in waiting:
        if made := [
            _encoded_pair(tile, "test", *each) for each in _versions(tile, fits, source.side)
        ]:
            tests += made
            tiles.append(tile)
        yield Progress("Restaining tiles", len(tiles), spec.tiles, None)
        if len(tiles) == spec.tiles:
            break
    if not tiles:
        raise NoTissueError(
            f"{data_name(items)} has no tile of {source.side} pixels that is half "
            "tissue. Choose a larger area, or a smaller side."
        )
    # On tiles of their own if there are enough, so that they do not stand out as seen before.
    spare = itertools.chain(waiting, itertools.cycle(tiles))
    controls = _controls(spare, fits, source.side, len(tests), rng)
    pairs, pictures = _arranged([*tests, *controls], _count("repeat", len(tests)), rng)
    about = Description(
        id=uuid4().hex, kind="similarity", count=len(pairs), choices=list(GRADES), mpp=source.mpp
    )
    facts = provenance(seed=seed, side=source.side, is_recoloured=True, **_named(spec))
    study = Study(out.absolute(), about)
    write_study(study, pictures, Key(study=about.id, provenance=facts, pairs=pairs), key)
    yield Progress("Restaining tiles", 1, 1, study)


def new_review(
    data: Data,
    out: str | PathLike[str],
    key: str | PathLike[str],
    methods: Sequence[str],
    **options: object,
) -> Study:
    """Make a blinded study of restained tiles. The options are the fields of `ReviewSpec`."""
    spec = ReviewSpec.of(data=data, out=out, key=key, methods=methods, **options)
    study = finish(iter_new_review(spec))
    assert study
    return study


def _named(spec: ReviewSpec) -> dict[str, str | None]:
    given = {"reference": spec.reference, "gan": spec.gan}
    return {n: str(v) if isinstance(v, str | PathLike) else None for n, v in given.items()}


def _fit(method: str, spec: ReviewSpec, rng: np.random.Generator) -> Fit:
    if method != "histaugan":
        fit = fitter(method, reference=spec.reference)
        return cache(lambda group: fit(list(group)))
    from stainshift.histaugan.model import load_histaugan

    gan = load_histaugan(spec.gan)
    fitted = cache(lambda group: gan.fitted_to(list(group)))

    def in_a_random_style(group: tuple[Item, ...]) -> Restainer:
        domain = spec.domain or gan.domains[rng.integers(len(gan.domains))]
        return fitted(group).restainer(gan.style(domain, seed=int(rng.integers(2**31))), Dose())

    return in_a_random_style


def _versions(tile: Tile, fits: dict[str, Fit], side: int) -> Iterator[tuple[str, RGB, RGB]]:
    """The original and its restained copy, for each method. A damaged tile has none."""
    level = tile.item.open().levels[0]
    if not (pixels := level.read(tile.box)).is_damaged:
        for method, fit in fits.items():
            copy = resized(fit(tile.fitted_with).read(level, tile.box).rgb, side, side)
            yield (
                method,
                (original := resized(pixels.rgb, side, side)),
                in_colours_of(original, copy),
            )


def _encoded_pair(tile: Tile, role: Role, method: str, original: RGB, changed: RGB) -> _EncodedPair:
    pair = Pair(
        slide=str(tile.item.path),
        patient=tile.item.patient,
        box=tile.box,
        role=role,
        method=method,
        tissue=tile.item.tissue or "not stated",
        original=0,
        **structure_scores(original, changed),  # type: ignore[arg-type]
    )
    return _EncodedPair(pair, encoded(original), encoded(changed))


def _count(role: Role, tests: int) -> int:
    share, minimum = _CONTROLS[role]
    return max(minimum, round(share * tests))


def _controls(
    tiles: Iterator[Tile], fits: dict[str, Fit], side: int, tests: int, rng: np.random.Generator
) -> Iterator[_EncodedPair]:
    methods = itertools.cycle(fits.items())
    versions = ((t, v) for t in tiles for v in _versions(t, dict([next(methods)]), side))
    for tile, (_, original, _) in itertools.islice(versions, _count("identical", tests)):
        yield _encoded_pair(tile, "identical", "", original, original)
    for tile, (method, original, copy) in itertools.islice(versions, _count("damaged", tests)):
        yield _encoded_pair(tile, "damaged", method, original, damaged(copy, rng))


def _arranged(
    made: list[_EncodedPair], repeats: int, rng: np.random.Generator
) -> tuple[list[Pair], list[list[bytes]]]:
    """A repeat is of a pair in the first half, and falls anywhere in the last third."""
    order = [made[index] for index in rng.permutation(len(made))]
    tests = [case for case, each in enumerate(order) if each.pair.role == "test"]
    early = tests[: max(repeats, len(tests) // 2)]
    for case in rng.permutation(early)[:repeats].tolist():
        first = order[case]
        again = first.pair.model_copy(update={"role": "repeat", "repeats": case})
        position = rng.integers(max(early[-1] + 1, 2 * len(made) // 3), len(order) + 1)
        order.insert(position, _EncodedPair(again, first.original, first.changed))
    sides = rng.integers(2, size=len(order)).tolist()
    pairs = [e.pair.model_copy(update={"original": s}) for e, s in zip(order, sides, strict=True)]
    return pairs, [[e.original, e.changed][:: 1 - 2 * s] for e, s in zip(order, sides, strict=True)]
