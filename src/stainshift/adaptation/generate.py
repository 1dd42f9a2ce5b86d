"""Generate-to-Adapt (Sankaranarayanan et al. 2018), with the model as its F and C.

G and D are the authors', and so work on patches shrunk to 32 pixels.
"""

import itertools

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate, one_hot

from stainshift.adaptation.method import Method, Problem
from stainshift.histaugan.losses import judged
from stainshift.methods import augmentation
from stainshift.training.batches import balanced, draw, optimiser_step
from stainshift.training.loop import Losses
from stainshift.training.supervised import targets_of

_NOISE, _SIDE = 512, 32
_CLASS_WEIGHT, _TARGET_WEIGHT = 0.1, 0.03
_RATE_DECAY = 1e-4


def _generator(inputs: int) -> nn.Sequential:
    layers: list[nn.Module] = [nn.ConvTranspose2d(inputs, 512, 2, bias=False)]
    for wide, narrow in itertools.pairwise((512, 256, 128, 64, 3)):
        layers += [nn.BatchNorm2d(wide), nn.ReLU()]
        layers += [nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False)]
    return nn.Sequential(nn.Unflatten(1, (inputs, 1, 1)), *layers, nn.Tanh())


def _discriminator(classes: int) -> nn.Sequential:
    """Its first output says real or generated, and the others name the class."""
    layers: list[nn.Module] = []
    for (a, b), pool in zip(itertools.pairwise((3, 64, 128, 256, 128)), (2, 2, 2, 4), strict=True):
        layers += [nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b)]
        layers += [nn.LeakyReLU(0.2), nn.MaxPool2d(pool)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, 1 + classes))


class GenerateToAdapt(Method):
    needs_source = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        settings, self._source = problem.settings, problem.required_source()
        self.steps, self._batch_size = settings.steps or 300, settings.batch_size or 32
        self._targets, self._classes = targets_of(self._source, self.feeder), len(problem.names)
        self._augment = augmentation("geometric")
        width = self.feeder.score(self.network, self._source.sample(1))[0].shape[1]
        self.networks["generator"] = _generator(self._classes + 1 + width + _NOISE)
        self.networks["discriminator"] = _discriminator(self._classes)
        for name in ("generator", "discriminator"):
            for layer in self.networks[name].modules():
                if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                    nn.init.normal_(layer.weight, std=0.1 if type(layer) is nn.Linear else 0.02)
        self.feeder.placed(self.networks).train()
        rate = settings.learning_rate or 5e-4
        self.optimisers = {
            name: torch.optim.Adam(part.parameters(), rate, (0.8, 0.999), fused=True)
            for name, part in self.networks.items()
        }

    def rate_factor(self, share_done: float) -> float:
        return 1 / (1 + _RATE_DECAY * share_done * self.steps)

    def step(self, index: int) -> Losses:
        feeder, judge, count = self.feeder, self.networks["discriminator"], self._batch_size
        chosen = draw(balanced(self._targets), count)
        classes = self._targets[chosen].to(self.device)
        source = feeder.images(self._source, chosen, self._augment)
        chosen = torch.randint(len(self.problem.target), (count,))
        target = feeder.images(self.problem.target, chosen, self._augment)
        source_features, logits = feeder.forward(self.network, source)
        from_source = self._generate(source_features, classes)
        unknown = torch.full_like(classes, self._classes)
        from_target = self._generate(feeder.forward(self.network, target)[0], unknown)

        real = judge(2 * interpolate(source, _SIDE, mode="bilinear", antialias=True) - 1)
        loss = judged(real[:, 0], True) + cross_entropy(real[:, 1:], classes)
        for made in (from_source, from_target):
            loss = loss + judged(judge(made.detach())[:, 0], False)
        losses = {"discriminator": optimiser_step(self.optimisers["discriminator"], loss)}

        verdict = judge(from_source)
        kept_class = cross_entropy(verdict[:, 1:], classes)
        fooled = _TARGET_WEIGHT * judged(judge(from_target)[:, 0], True)
        terms = {
            "generator": judged(verdict[:, 0], True) + kept_class,
            "network": cross_entropy(logits, classes) + _CLASS_WEIGHT * kept_class + fooled,
        }
        # Both gradients come from one pass, so neither network moves until both are known.
        for name, term in terms.items():
            self.optimisers[name].zero_grad()
            term.backward(inputs=list(self.networks[name].parameters()), retain_graph=True)
        for name in terms:
            self.optimisers[name].step()
        return losses | {name: term.item() for name, term in terms.items()}

    def _generate(self, features: Tensor, classes: Tensor) -> Tensor:
        noise = torch.randn(len(features), _NOISE).to(self.device)
        code = torch.cat([one_hot(classes, self._classes + 1), features, noise], dim=1)
        return self.networks["generator"](code)
