"""A head on a frozen encoder, as an ordinary model."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from stainshift.core.errors import ModelError, one_line
from stainshift.models.config import EncoderReference, ModelConfig, ModelContext
from stainshift.models.encoder import Encoder
from stainshift.models.head import Head
from stainshift.models.networks import create_network
from stainshift.models.pretrained import load_pretrained

LINEAR_PROBE = "linear_probe"


class LinearProbe(nn.Module):
    """Only the head is saved: a foundation encoder is large, and may not be passed on."""

    def __init__(self, encoder: Encoder, classes: int) -> None:
        super().__init__()
        # A probe's own encoder is this class with a head that does nothing.
        self.encoder: nn.Module = (
            encoder.network.encoder if isinstance(encoder.network, LinearProbe) else encoder.network
        )
        self.encoder.requires_grad_(False)
        self.head = nn.Linear(encoder.width, classes)
        self.register_state_dict_post_hook(_without_encoder)
        self.register_load_state_dict_post_hook(_not_missing_encoder)

    def get_classifier(self) -> nn.Module:
        return self.head

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images))


def _without_encoder(_: nn.Module, weights: dict[str, Tensor], prefix: str, __: object) -> None:
    for key in [key for key in weights if key.startswith(f"{prefix}encoder.")]:
        del weights[key]


def _not_missing_encoder(_: nn.Module, found: nn.modules.module._IncompatibleKeys) -> None:
    found.missing_keys[:] = [key for key in found.missing_keys if "encoder." not in key]


def probe_config(
    encoder: Encoder, classes: list[str], context: ModelContext, has_attention: bool = False
) -> ModelConfig:
    """The model holds its encoder's weights too, if that is one of timm's plain backbones."""
    if encoder.origin is None:
        raise ModelError(f"{encoder.name} hides its layers, so no new head can be put on it.")
    shape, scaling = encoder.shape, encoder.standardisation
    architecture, source = encoder.origin.architecture, encoder.origin.source
    reference = EncoderReference(
        name=encoder.name,
        sha256=encoder.weights_digest,
        source=None if architecture else source,
        has_attention=has_attention,
    )
    transform: list[Mapping[str, object]] = [
        {
            "name": "Resize",
            "arguments": {"size": shape.size[0] if len(set(shape.size)) == 1 else shape.size},
        },
        {"name": "ToTensor"},
        {"name": "Normalize", "arguments": scaling._asdict()},
    ]
    return ModelConfig.model_validate(
        {
            "architecture": architecture or LINEAR_PROBE,
            "num_classes": len(classes),
            "class_names": classes,
            "patch_size_pixels": shape.detail,
            "spacing_um_px": round(shape.microns / shape.detail, 9),
            "transform": transform,
            "stainshift": context.model_copy(update={"encoder": reference}),
        }
    )


@torch.no_grad()
def probe_network(encoder: Encoder, head: Head, config: ModelConfig) -> nn.Module:
    """The two as one network, to be saved with `config`."""
    assert head.weight is not None
    with torch.random.fork_rng([]):
        if config.architecture == LINEAR_PROBE:
            network: nn.Module = LinearProbe(encoder, config.num_classes)
        else:
            network = create_network(config.architecture, config.num_classes)
            network.load_state_dict(encoder.network.state_dict(), strict=False)
    last = getattr(network, "get_classifier")()  # noqa: B009
    last.weight.copy_(torch.from_numpy(head.weight).view_as(last.weight))
    last.bias.copy_(torch.as_tensor(head.bias))
    return network.eval()


def load_probe(config: ModelConfig, weights: Path) -> nn.Module:
    """Its encoder is fetched again, and must be the very one that the head was fitted on."""
    reference = config.context.encoder
    if reference is None or reference.source is None:
        raise ModelError(f"{weights.parent} does not say which encoder its head is for.")
    encoder = load_pretrained(reference.source)
    if encoder.weights_digest != reference.sha256:
        raise ModelError(
            f"{weights.parent} was fitted on other weights than {reference.source} has now. "
            "Train it again."
        )
    try:
        (network := LinearProbe(encoder, config.num_classes)).load_state_dict(load_file(weights))
    except (OSError, RuntimeError, SafetensorError) as cause:
        raise ModelError(f"{weights} does not fit {encoder.name}: {one_line(cause)}.") from cause
    return network.eval()
