"""The one set of losses, for both presets. Every term is a mean, so none depends on batch size."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import l1_loss

from stainshift.histaugan.networks import Critics, Translator


@dataclass(frozen=True)
class Translations:
    """One forward pass. Each image lends its attribute and domain, and takes its content from its
    partner in the other half of the batch."""

    images: Tensor
    domain: Tensor
    code: Tensor
    mean: Tensor
    log_variance: Tensor
    drawn: Tensor
    rebuilt: Tensor
    swapped: Tensor
    random: Tensor
    cycled: Tensor


def _partners(batch: Tensor) -> Tensor:
    return batch.roll(len(batch) // 2, dims=0)


def _sampled(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + torch.randn_like(mean) * (log_variance / 2).exp()


def translate(translator: Translator, images: Tensor, domain: Tensor) -> Translations:
    content = translator.content(images)
    mean, log_variance = translator.attribute(images, domain)
    attribute = _sampled(mean, log_variance)
    drawn = torch.randn_like(mean[: len(mean) // 2]).repeat(2, 1)
    rebuilt, swapped, random = translator.generate(
        torch.cat([content, _partners(content), _partners(content)]),
        torch.cat([attribute, attribute, drawn]),
        domain.repeat(3, 1),
    ).chunk(3)
    again = _sampled(*translator.attribute(swapped, domain))
    cycled = translator.generate(_partners(translator.content(swapped)), again, domain)
    code = translator.compared(content)
    return Translations(
        images, domain, code, mean, log_variance, drawn, rebuilt, swapped, random, cycled
    )


def judged(logits: Tensor, is_real: bool) -> Tensor:
    return cross_entropy(logits, torch.full_like(logits, is_real))


def image_critic_losses(critics: Critics, made: Translations) -> dict[str, Tensor]:
    adversarial = domain = made.images.new_zeros(())
    for critic, fakes in ((critics.swapped, made.swapped), (critics.random, made.random)):
        verdicts, domains = critic(torch.cat([made.images, fakes.detach()]))
        real, fake = verdicts.chunk(2)
        adversarial = adversarial + judged(real, True) + judged(fake, False)
        domain = domain + cross_entropy(domains.chunk(2)[0], made.domain)
    return {"critic_adversarial": adversarial, "critic_domain": domain}


def content_critic_loss(critics: Critics, code: Tensor, domain: Tensor) -> dict[str, Tensor]:
    return {"critic_content": cross_entropy(critics.content(code.detach()), domain)}


def translator_losses(
    translator: Translator, critics: Critics, made: Translations
) -> dict[str, Tensor]:
    verdicts = [critics.swapped(made.swapped), critics.random(made.random)]
    divergence = made.mean.square() + made.log_variance.exp() - 1 - made.log_variance
    return {
        "adversarial": torch.stack([judged(real, True) for real, _ in verdicts]).sum(),
        "domain": torch.stack([cross_entropy(logits, made.domain) for _, logits in verdicts]).sum(),
        "self": l1_loss(made.rebuilt, made.images),
        "cycle": l1_loss(made.cycled, made.images),
        "latent": l1_loss(translator.attribute(made.random, made.domain)[0], made.drawn),
        "kl": divergence.sum(dim=1).mean() / 2,
        "content_size": made.code.square().mean(),
        "content_confusion": cross_entropy(critics.content(made.code), 1 - made.domain),
    }
