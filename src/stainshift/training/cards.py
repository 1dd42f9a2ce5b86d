"""Model cards."""

import re

from stainshift.histaugan.config import GanConfig
from stainshift.models.config import ModelConfig

_AUDIT_IT = "Only labels can tell whether it is better: audit it in a blinded review."


def as_text(text: str) -> str:
    """A user's words, with nothing that Markdown or HTML would act on."""
    return re.sub(r"([\\`*_\[\]<>|#&])", r"\\\1", " ".join(text.split()))


def classifier_card(name: str, config: ModelConfig) -> str:
    facts = config.context.training
    settings = facts["settings"]
    start = "its published pretrained weights" if settings["pretrained"] else "random weights"
    is_balanced = settings["balance"] == "sample"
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
        f"{settings['batch_size']} {'class-balanced ' * is_balanced}tiles, "
        f"`{settings['augment']}` augmentation, "
        f"seed {settings['seed']}, on {sum(facts['tiles'].values())} tiles{patients}. "
        f"Made with {facts['software']}.",
        "",
        "| Class | Tiles |",
        "|---|---|",
        *(f"| {as_text(label)} | {count} |" for label, count in facts["tiles"].items()),
    ]
    return "\n".join(lines) + "\n"


def adapted_card(name: str, config: ModelConfig) -> str:
    facts = config.context.adaptation
    settings, original = facts["settings"], facts["original"]
    lines = [
        f"# {as_text(name)}",
        "",
        f"**{as_text(config.notice)}**",
        "",
        f"Made from {as_text(original['name'])} (SHA-256 {original['sha256'][:12]}), whose card "
        f"and licence still apply, by `{settings['method']}`: {settings['steps']} steps, seed "
        f"{settings['seed']}, {facts['target_patches']} unlabelled target patches and "
        f"{facts['source_patches']} source patches. Made with {facts['software']}.",
        *(f"\n{as_text(line)}" for line in outcome_lines(config)),
    ]
    return "\n".join(lines) + "\n"


def outcome_lines(config: ModelConfig) -> list[str]:
    """What an adaptation did, in words."""
    facts = config.context.adaptation
    kept = "" if facts["is_changed"] else "The original model was kept. "
    lines = [kept + facts["remark"]] * bool(kept or facts["remark"])
    if hints := facts.get("hints"):
        change = "{:.0%} → {:.0%}".format
        shares = ", ".join(f"{name} {change(*pair)}" for name, pair in hints["shares"].items())
        lines += [
            f"{hints['changed_calls']:.0%} of the predictions changed, for better or worse.",
            f"Shares of the predictions: {shares}.",
        ]
    return lines + [_AUDIT_IT] * facts["is_changed"]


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
