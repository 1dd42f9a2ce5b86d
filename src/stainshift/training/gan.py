"""Training a HistAuGAN of either preset."""

import copy
from collections.abc import Iterator
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from stainshift.core.errors import DataError
from stainshift.core.output import require_free
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.core.spacing import evenly
from stainshift.data.items import data_name
from stainshift.data.loading import Data
from stainshift.data.patches import by_domain
from stainshift.data.tiles import common_mpp
from stainshift.histaugan import losses
from stainshift.histaugan.config import MAX_DOMAINS, GanConfig
from stainshift.histaugan.fast import fast_critics
from stainshift.histaugan.model import HistAuGAN, load_histaugan, new_translator
from stainshift.histaugan.paper import paper_critics
from stainshift.histaugan.presets import Preset
from stainshift.histaugan.styles import Style
from stainshift.models.saving import save_model
from stainshift.parallel.devices import choose_device
from stainshift.parallel.native_threads import sharing_cores
from stainshift.reports.figures import picture_grid
from stainshift.stains.matching import Dose
from stainshift.training.cards import gan_card
from stainshift.training.gan_data import DomainPatches
from stainshift.training.loop import Losses, Trainee, run_steps, seeded
from stainshift.training.runs import RunFolder
from stainshift.training.spec import GanSpec

_CONTENT_CRITIC_RATE, _CONTENT_CRITIC_CLIP = 0.4, 5
_MEASURED_IMAGES = 128
_MAX_SHOWN_DOMAINS = 8


class Adversarial(Trainee):
    def __init__(self, config: GanConfig, preset: Preset, data: DomainPatches, device: str) -> None:
        self.config, self._preset, self._data = config, preset, data
        self.device, count = choose_device(device), len(config.domains)
        self._is_fast = config.preset == "fast"
        self.translator = new_translator(config)
        sizes = count, preset.width
        self._critics = (
            fast_critics(*sizes) if self._is_fast else paper_critics(*sizes, preset.crop)
        )
        self.networks = nn.ModuleDict({"translator": self.translator, "critics": self._critics})
        self.networks.to(self.device)
        judges = nn.ModuleList([self._critics.swapped, self._critics.random])
        rates = {
            "translator": (self.translator, 1),
            "images": (judges, 1),
            "content": (self._critics.content, _CONTENT_CRITIC_RATE),
        }
        self.optimisers = {
            name: torch.optim.Adam(
                part.parameters(),
                share * preset.learning_rate,
                (0.5, 0.999),
                weight_decay=1e-4,
                fused=True,
            )
            for name, (part, share) in rates.items()
        }

    def rate_factor(self, share_done: float) -> float:
        return min(1, 2 * (1 - share_done))

    def step(self, index: int) -> Losses:
        self.networks.train()
        for _ in range(self._preset.content_critic_steps):
            images, domain = self._batch()
            with torch.no_grad():
                code = self.translator.compared(self.translator.content(images))
            found = self._update("content", losses.content_critic_loss(self._critics, code, domain))
        made = losses.translate(self.translator, *self._batch())
        found |= self._update("images", losses.image_critic_losses(self._critics, made))
        self._critics.requires_grad_(False)
        found |= self._update(
            "translator", losses.translator_losses(self.translator, self._critics, made)
        )
        self._critics.requires_grad_(True)
        return found

    def _batch(self, domains: Tensor | None = None) -> tuple[Tensor, Tensor]:
        count = len(self.config.domains)
        domains = torch.randint(count, (self._preset.batch_size,)) if domains is None else domains
        images = self._data.batch(domains, as_colours=self._is_fast)
        return images.to(self.device), torch.eye(count)[domains].to(self.device)

    def _update(self, name: str, terms: dict[str, Tensor]) -> Losses:
        self.optimisers[name].zero_grad()
        torch.stack(
            [self._preset.weights[term] * value for term, value in terms.items()]
        ).sum().backward()
        if name == "content":
            nn.utils.clip_grad_norm_(self._critics.content.parameters(), _CONTENT_CRITIC_CLIP)
        self.optimisers[name].step()
        return {term: value.item() for term, value in terms.items()}

    @torch.no_grad()
    def measured(self) -> GanConfig:
        """The config with each domain's attributes as the encoder now sees them."""
        means, deviations = [], []
        for domain in range(len(self.config.domains)):
            batches = torch.full((_MEASURED_IMAGES,), domain).split(8)
            outputs = zip(
                *(self.translator.attribute(*self._batch(each)) for each in batches), strict=True
            )
            mean, log_variance = (torch.cat(parts) for parts in outputs)
            means.append(mean.mean(0).tolist())
            deviations.append((mean.var(0) + log_variance.exp().mean(0)).sqrt().tolist())
        return self.config.model_copy(
            update={"attribute_mean": means, "attribute_deviation": deviations}
        )

    def samples(self) -> Figure:
        """A patch of each lab, in the typical look of each."""
        config = self.measured().model_copy(update={"mpp": None})
        gan = HistAuGAN("", config, copy.deepcopy(self.translator).cpu(), str(self.device))
        names, rows = config.domains[:_MAX_SHOWN_DOMAINS], {}
        for name, (source, *_) in zip(names, self._data.sources, strict=False):
            patch = source.patches.read([0])[0]
            fitted = gan.fitted_to(source.sample() if self._is_fast else patch)
            styled = [(to, fitted.restainer(Style.of(config, to), Dose())(patch)) for to in names]
            rows[name] = [("Original", patch), *styled]
        return picture_grid(rows)


@sharing_cores
def iter_train_gan(spec: GanSpec) -> Iterator[Progress[Losses]]:
    """Reports into the run folder beside the model, and resumes from there if it was stopped."""
    items, out, overwrite = spec.load(spec.data), spec.out, spec.overwrite
    require_free(out, overwrite)
    domains, preset = by_domain(items), spec.resolved()
    if not 2 <= len(domains) <= MAX_DOMAINS:
        raise DataError(
            f"HistAuGAN learns from 2 to {MAX_DOMAINS} labs, but {data_name(items)} "
            f"has {len(domains)}."
        )
    mpp = common_mpp([item.open() for each in domains.values() for item in evenly(each, 20)])
    chosen = asdict(preset) | {"preset": spec.preset, "seed": spec.seed}
    config = GanConfig.unmeasured(list(domains), preset=spec.preset, width=preset.width, mpp=mpp)
    data = DomainPatches(preset)
    yield from data.read(domains, mpp)
    config.tissue_colours = data.tissue_colours() if spec.preset == "fast" else None
    identity = {"domains": config.domains, "patches": data.digest}
    with RunFolder(out, chosen | identity, overwrite) as run:
        with seeded(spec.seed):
            trainee = Adversarial(config, preset, data, spec.device)
        yield from run_steps(trainee, preset.steps, spec.seed, run)
        with seeded(spec.seed):
            config = trainee.measured()
        images = {name: len(sources) for name, sources in zip(domains, data.sources, strict=True)}
        config.training = provenance(settings=chosen, images=images)
        save_model(out, config, trainee.translator, gan_card(out.name, config), overwrite=overwrite)
        run.finish()


def train_gan(data: Data, out: str | PathLike[str], **options: object) -> HistAuGAN:
    """Train on a folder for each lab, or a table with `site`. The options are `GanSpec`'s."""
    finish(iter_train_gan(GanSpec.of(data=data, out=out, **options)))
    return load_histaugan(Path(out))
