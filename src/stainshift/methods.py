"""The one place where the names of restaining methods and augmentations resolve.

The commands read the names for their help, so nothing heavy is imported until it is used.
"""

from functools import partial
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

from stainshift.core.errors import OptionError, option, require_choice
from stainshift.stains.names import NORMALISERS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from stainshift.histaugan.model import GanLike
    from stainshift.histaugan.styles import Domain
    from stainshift.models.references import ReferenceLike
    from stainshift.stains.augment.draws import Step
    from stainshift.stains.augment.pipeline import Augmentation
    from stainshift.stains.fitter import Fitter, Normaliser
    from stainshift.stains.maps import StainMap
    from stainshift.stains.matching import DoseOptions
    from stainshift.stains.references import StainSource

RESTAINERS = (*NORMALISERS, "histaugan")
COLOUR_AUGMENTATIONS = {
    "stain-strong": "Strong stain",
    "macenko-jitter": "Macenko jitter",
    "spcn-jitter": "SPCN jitter",
    "hsv-light": "HSV, light",
    "hsv-strong": "HSV, strong",
    "hed-light": "HED, light",
    "hed-strong": "HED, strong",
    "liu": "Liu’s colour",
}
AUGMENTATIONS = {
    "none": "None",
    "geometric": "Geometric",
    **COLOUR_AUGMENTATIONS,
    "histaugan": "HistAuGAN, one domain",
    "histaugan-mix": "HistAuGAN, between domains",
}
SHIFT_AUGMENTATIONS = ("hsv-strong", "hed-light", "histaugan", "histaugan-mix")
ADAPTATIONS = {
    "auto": "Automatic",
    "self-training": "Stain augmentation, then self-training",
    "batch-norm": "Batch-norm statistics",
    "adversarial": "Adversarial",
    "siamese": "Adversarial + Siamese",
    "generate-to-adapt": "Generate-to-Adapt",
    "colour-augmentation": "Colour augmentation",
    "macenko": "Macenko ensemble",
    "spcn": "SPCN ensemble",
}
_SHORT_NAMES = {"hsv": "hsv-strong", "hed": "hed-light"}


class StainOptions(TypedDict, total=False):
    white: "float | Sequence[float] | None"
    strength: float
    haematoxylin: float
    eosin: float
    only: str | None


class MethodOptions(StainOptions, total=False):
    """The parameters of `fitter`."""

    reference: "ReferenceLike | None"
    device: str
    gan: "GanLike | None"
    domain: "Domain | None"
    attribute: "Sequence[float] | None"
    seed: int | None


def fitter(
    method: str,
    *,
    reference: "ReferenceLike | None" = None,
    white: "float | Sequence[float] | None" = None,
    device: str = "auto",
    gan: "GanLike | None" = None,
    domain: "Domain | None" = None,
    attribute: "Sequence[float] | None" = None,
    seed: int | None = None,
    **dose: "Unpack[DoseOptions]",
) -> "Fitter":
    """For many sources: the options are checked, and the reference or model is loaded, once.
    With histaugan, a `reference` is a domain, or an image whose style is taken. Only it uses the
    `device`."""
    if require_choice("method", method, RESTAINERS) != "histaugan":
        if any(value is not None for value in (gan, domain, attribute, seed)):
            raise OptionError(
                f"{option('gan')}, {option('domain')} and {option('seed')} are for HistAuGAN."
            )
        return _normaliser(method, reference, white, **dose)
    from stainshift.histaugan.model import load_histaugan
    from stainshift.histaugan.styles import TYPICAL

    model, like = load_histaugan(gan).on(device), cast("StainSource | None", reference)
    if white is not None:
        raise OptionError("The histaugan method takes no white point.")
    if isinstance(like, str) and like in model.domains:
        if domain:
            raise OptionError(f"'{like}' is a domain too. Give each domain as {option('domain')}.")
        domain, like = like, None
    return model.fitter(domain, TYPICAL if attribute is None else attribute, seed, like, **dose)


def _normaliser(
    method: str,
    reference: "ReferenceLike | None",
    white: "float | Sequence[float] | None" = None,
    **dose: "Unpack[DoseOptions]",
) -> "Normaliser":
    import numpy as np

    from stainshift.models.references import as_reference
    from stainshift.stains.fitter import Normaliser
    from stainshift.stains.matching import Dose

    require_choice("method", method, NORMALISERS)
    if reference is None:
        raise OptionError(f"The {method} method needs a {option('reference')}.")
    glass = None if white is None else tuple(np.resize(white, 3).astype(float).round().tolist())
    if glass and not all(1 <= level <= 255 for level in glass):
        raise OptionError(f"The white point must be from 1 to 255, not {glass}.")
    amounts, target = Dose(**dose), as_reference(reference, glass)
    _ = target.lab if method == "reinhard" else target.stains(method)
    return Normaliser(method, target, amounts, glass)


def fit_stain(
    source: "StainSource",
    reference: "ReferenceLike",
    method: str = "macenko",
    **options: Unpack[StainOptions],
) -> "StainMap":
    """Fit once on `source`, and return the map that gives it the look of `reference`.

    Each is a Slide, a path or an array; `reference` may also be a stain profile or a model.
    The options are `strength`, `haematoxylin`, `eosin`, `only`, and `white`: one value or three,
    in place of the colour of the glass found in each.
    """
    return _normaliser(method, reference, **options)(source)


def colour_steps(name: str) -> "list[Step]":
    """The part of an augmentation that maps colour to colour."""
    from stainshift.stains.augment import colour, density, two_stains
    from stainshift.stains.augment.draws import sometimes

    def hsv(spread: float) -> "list[Step]":
        shift = partial(colour.hue_and_saturation, spread, spread)
        return [sometimes(0.5, colour.brightness_and_contrast), sometimes(0.5, shift)]

    steps: dict[str, list[Step]] = {
        "stain-strong": [density.another_lab],
        "macenko-jitter": [partial(two_stains.jitter, "macenko")],
        "spcn-jitter": [partial(two_stains.jitter, "spcn")],
        "hsv-light": hsv(0.1),
        "hsv-strong": hsv(0.5),
        "hed-light": [partial(density.hed, 0.05)],
        "hed-strong": [partial(density.hed, 0.2)],
        "liu": [colour.liu],
    }
    return steps[require_choice("augmentation", name, steps)]


def augmentation(
    name: str,
    seed: int = 0,
    *,
    geometric: bool = True,
    gan: "GanLike | None" = None,
    probability: float = 0.5,
    erasing: bool = False,
) -> "Augmentation":
    """A seeded, batched torch transform. With `geometric` off, no pixel moves. `gan` picks a
    HistAuGAN, and `probability` is the share of the images that it restyles. `erasing` ends with
    a grey box on half of the images."""
    from stainshift.stains.augment import spatial
    from stainshift.stains.augment.draws import sometimes
    from stainshift.stains.augment.pipeline import Augmentation

    name = require_choice("augmentation", _SHORT_NAMES.get(name, name), AUGMENTATIONS)
    steps: list[Step] = [spatial.flip_and_turn] * (geometric and name != "none")
    steps += [spatial.zoom_and_shift] * (geometric and name == "stain-strong")
    steps += [sometimes(0.25, spatial.gaussian_blur)] * name.startswith("hsv")
    steps += colour_steps(name) if name in COLOUR_AUGMENTATIONS else []
    steps += [spatial.refocus] * (name == "stain-strong")
    if name.startswith("histaugan"):
        from stainshift.histaugan.model import load_histaugan
        from stainshift.histaugan.transform import RandomStyle

        model = load_histaugan(gan)
        steps.append(RandomStyle(model.config, model.translator, probability, name.endswith("mix")))
    steps += [sometimes(0.5, spatial.erase)] * erasing
    return Augmentation(steps, seed)
