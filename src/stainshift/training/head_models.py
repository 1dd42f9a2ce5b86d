"""A fitted head as a model folder, with its context and its card."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stainshift.core.provenance import provenance
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.patch_sets import PatchSet
from stainshift.inference.domain_distance import Traits, appearance_of
from stainshift.inference.sensitivity import sensitivity_of
from stainshift.models.attention import Attention
from stainshift.models.classifier import Classifier
from stainshift.models.config import ModelConfig, ModelContext
from stainshift.models.encoder import Encoder
from stainshift.models.engine import Features
from stainshift.models.head import Head
from stainshift.models.references import MAX_REFERENCES
from stainshift.models.saving import save_model
from stainshift.training.batches import Feeder
from stainshift.training.cards import as_text
from stainshift.training.context import stain_context
from stainshift.training.held_out import HeldOut, held_out_lines
from stainshift.training.linear_head import Indices
from stainshift.training.moments import class_moments
from stainshift.training.supervised import targets_of

_CLUSTERED_PATCHES, _PROBED_PATCHES = 1024, 256


@dataclass(frozen=True, eq=False)
class FittedHead:
    """`classes` index `names`, for each patch or, with `attention`, each slide that it was fitted
    on. `sample` has the features of some of the patches, and `mistakes` is a PNG."""

    head: Head
    names: list[str]
    classes: Indices
    sample: Features
    settings: Mapping[str, object]
    held_out: HeldOut | None = None
    attention: Attention | None = None
    mistakes: bytes | None = None


def save_head(
    out: Path,
    encoder: Encoder,
    fitted: FittedHead,
    items: Sequence[Item],
    traits: Sequence[Traits],
    context: ModelContext,
    overwrite: bool = False,
    tiles: PatchSet | None = None,
    device: str = "auto",
) -> None:
    """Labelled `tiles` refine the context, for adaptation and for the shift score. That takes
    further passes, so it is left out for a foundation encoder."""
    sample = np.array(evenly(fitted.sample, _CLUSTERED_PATCHES))
    mpp = round(encoder.shape.microns / encoder.shape.detail, 9)
    counts = Counter(fitted.names[index] for index in fitted.classes)
    facts = provenance(
        settings=fitted.settings,
        licence=encoder.origin and encoder.origin.licence,
        cross_validation=fitted.held_out and fitted.held_out.model_dump(),
        **{"slides" if fitted.attention else "tiles": dict(sorted(counts.items()))},
    )
    model = Classifier.on_encoder(
        out.name, encoder, fitted.head, fitted.names, context, fitted.attention
    )
    found, sensitivity = stain_context(items) | {"training": facts}, None
    if tiles and encoder.origin and encoder.origin.architecture:
        feeder = Feeder(model.config, device)
        network, classes = feeder.placed(copy.deepcopy(model.network)), targets_of(tiles, feeder)
        found["class_moments"] = class_moments(tiles, classes, len(fitted.names), feeder, network)
        sensitivity = sensitivity_of(model.predictor(device), tiles.sample(_PROBED_PATCHES).all())
    found["appearance"] = appearance_of(evenly(traits, MAX_REFERENCES), mpp, sample, sensitivity)
    model.config.stainshift = model.config.context.model_copy(update=found)
    card = _card(out.name, model.config)
    save_model(
        out, model.config, model.network, card, overwrite=overwrite, attention=model.attention
    )


def _card(name: str, config: ModelConfig) -> str:
    facts, encoder = config.context.training, config.context.encoder
    assert encoder
    unit = "slides" if encoder.has_attention else "tiles"
    recall = (facts["cross_validation"] or {}).get("recall", {})
    kind = (
        "Gated attention pooling (Ilse et al. 2018)" if encoder.has_attention else "A linear head"
    )
    holds = "is loaded again by its name or path" if encoder.source else "is part of this model"
    lines = [
        f"# {as_text(name)}",
        "",
        f"**{as_text(config.notice)}**",
        "",
        f"{kind}, with all classes weighed the same, for H&E patches of "
        f"{config.patch_size_pixels} px at {config.spacing_um_px:g} µm/px. "
        f"Made with {facts['software']}.",
        "",
        f"The frozen encoder {as_text(encoder.name)} (SHA-256 {encoder.sha256[:12]}) {holds}. Its "
        f"licence applies: {as_text(facts['licence'] or 'see its own card')}.",
        "",
        *map(as_text, held_out_lines(config)),
        "",
        f"| Class | {unit.capitalize()} | Held-out recall |",
        "|---|---|---|",
        *(
            f"| {as_text(label)} | {count} | {f'{recall[label]:.3f}' if label in recall else '–'} |"
            for label, count in facts[unit].items()
        ),
    ]
    return "\n".join(lines) + "\n"
