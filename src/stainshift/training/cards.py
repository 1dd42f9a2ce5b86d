"""Model cards."""

import re

from stainshift.core.gan_config import GanConfig
from stainshift.core.model_config import ModelConfig


def as_text(text: str) -> str:
    """A user's words, with nothing that Markdown or HTML would act on."""
    return re.sub(r"([\\`*_\[\]<>|#&])", r"\\\1", " ".join(text.split()))


def classifier_card(name: str, config: ModelConfig) -> str:
    facts = config.context.training
    settings = facts["settings"]
    start = "its published pretrained weights" if settings["pretrained"] else "random weights"
    patients = f" from {facts['patients']} patients" if facts["patients"] else ""
    lines = [
        f"# {as_text(name)}",
        "",
        f"**{as_text(config.notice)}**",
        "",
        f"Classifies H&E patches of {config.patch_size_pixels} px at {config.spacing_um_px:g} "
        f"µm/px, resized to {config.input_size[0]} px.",
        "",
        "## Training",
        "",
        f"`{settings['arch']}`, starting from {start}: {settings['steps']} steps of "
        f"{settings['batch_size']} class-balanced tiles, `{settings['augment']}` augmentation, "
        f"seed {settings['seed']}, on {sum(facts['tiles'].values())} tiles{patients}. "
        f"Made with {facts['software']}.",
        "",
        "| Class | Tiles |",
        "|---|---|",
        *(f"| {as_text(label)} | {count} |" for label, count in facts["tiles"].items()),
    ]
    return "\n".join(lines) + "\n"


def gan_card(name: str, config: GanConfig) -> str:
    facts = config.training
    settings = facts["settings"]
    scale = f"at {config.mpp:g} µm/px" if config.mpp else "of unknown resolution"
    lines = [
        f"# {as_text(name)}",
        "",
        f"A HistAuGAN (Wagner et al. 2021) of the `{config.preset}` preset. For research only.",
        "",
        f"Trained for {settings['steps']} steps of {settings['batch_size']}, "
        f"seed {settings['seed']}, on patches {scale}. Made with {facts['software']}.",
        "",
        "| Domain | Images |",
        "|---|---|",
        *(f"| {as_text(domain)} | {count} |" for domain, count in facts["images"].items()),
    ]
    return "\n".join(lines) + "\n"
