"""The default: as much adaptation as the new lab needs and the model allows."""

import copy
from dataclasses import replace

import numpy as np
from torch import nn

from stainshift.adaptation.alignment import TEACHER_WEIGHT, Alignment
from stainshift.adaptation.head import distil_head
from stainshift.adaptation.method import Adapted, Method, Problem
from stainshift.adaptation.self_training import SelfTraining
from stainshift.training.loop import Losses

_MIN_PATCHES, _MIN_PATCHES_TO_LEARN = 8, 40
_SAME_ANSWERS, _SIMILAR_ANSWERS = 0.9, 0.8  # as concordances
_DISTILLED_PATCHES = 1024
_DIVERGED_LOSS, _MAX_LOST_AGREEMENT = 100, 0.05
_MATCHED = "It was matched to the new lab's stain"
_UNFAMILIAR = (
    "Check the organ and the resolution. Even in the old lab's stain, this tissue looks unlike "
    "the model's training data, and adapting corrects only the stain. "
)
_NO_RECORD = (
    "It holds no record of the old lab's stain, so there is nothing to match the new lab to. "
    "Adapt it again with some of its training data as the source."
)
_SHIFT = 0.1  # in standard deviations; slides of one lab differ by less
# In parameters times pixels. The default network has 70 billion, and ResNet-18 at 224 px has 560.
_LARGEST_TRAINED_ON_A_CPU = 150e9
_SCORING_BUDGET, _MIN_SCORED = 4096 * _LARGEST_TRAINED_ON_A_CPU, 256


class Auto(Method):
    adapts_heads = True

    def __init__(self, problem: Problem) -> None:
        size = sum(values.numel() for values in problem.model.network.parameters())
        size *= int(np.prod(problem.model.config.input_size))
        is_slow = problem.feeder.device.type == "cpu" and size > _LARGEST_TRAINED_ON_A_CPU
        if is_slow := is_slow and not problem.settings.steps:
            count = max(_MIN_SCORED, int(_SCORING_BUDGET / size))
            problem = replace(problem, target=problem.target.sample(count))
        super().__init__(problem, problem.model.network)
        self._training: SelfTraining | None = None
        self._has_diverged = self._is_unfamiliar = False
        self._adapted = self._prepare(is_slow)
        if training := self._training:
            self.steps, self.network = training.steps, training.network
            self.networks, self.optimisers = training.networks, training.optimisers

    def _prepare(self, is_slow: bool) -> Adapted:
        problem, count = self.problem, len(self.problem.target)
        if count < _MIN_PATCHES:
            return Adapted(remark=f"The new lab has only {count} patch(es).")
        alignment = Alignment(problem)
        if (distance := alignment.distance()) is None:
            return Adapted(remark=_NO_RECORD)
        if distance < _SHIFT:
            return Adapted(remark="The new lab looks like the one that the model knows.")
        is_frozen = problem.model.config.context.encoder is not None
        concordance = alignment.calibrate()
        self._is_unfamiliar = alignment.feature_distance > 1
        if concordance >= (_SIMILAR_ANSWERS if is_frozen else _SAME_ANSWERS):
            return Adapted(
                remark="Matching the new lab's stain to its own hardly changes its predictions."
            )
        if is_frozen:
            network = self._distilled(problem.network(), alignment, 1)
            return Adapted(network, remark="The encoder is frozen, so only the head was adapted.")
        training = None
        if concordance >= _SIMILAR_ANSWERS:
            reason = "the model copes with this lab fairly well, and training could harm it"
        elif is_slow:
            reason = "so large a network takes long on a CPU. To train it anyway, set the steps"
        elif count < _MIN_PATCHES_TO_LEARN:
            reason = f"that takes {_MIN_PATCHES_TO_LEARN} patches, and there are {count}"
        elif (training := SelfTraining(problem, alignment)).steps:
            self._training = training
            return Adapted(training.network, remark=f"{_MATCHED}, and then trained.")
        else:
            reason = (
                f"the new lab seems to have too little {training.rarest_class()} to learn it from"
            )
        student = training.network if training else alignment.student()
        network = self._distilled(student, alignment, TEACHER_WEIGHT)
        return Adapted(network, remark=f"{_MATCHED}, but not trained: {reason}.")

    def _distilled(self, network: nn.Module, alignment: Alignment, weight: float) -> nn.Module:
        if self.problem.model.head.weight is not None:
            some = self.problem.target.sample(_DISTILLED_PATCHES)
            features, logits = self.feeder.score(network, some)
            distil_head(network, features, weight * (alignment.teacher_scores(some)[1] - logits))
        return network

    def rate_factor(self, share_done: float) -> float:
        return self._training.rate_factor(share_done) if self._training else 1

    def step(self, index: int) -> Losses:
        assert self._training
        losses = self._training.step(index)
        if losses["loss"] < _DIVERGED_LOSS:
            return losses
        self.network.load_state_dict(self._training.aligned)
        self._has_diverged = True
        return {}

    def is_finished(self) -> bool:
        return self._has_diverged

    def result(self) -> Adapted:
        remark = self._adapted.remark
        if self._training and (self._has_diverged or not self._finish(self._training)):
            remark = f"{_MATCHED}. Training went astray, and was undone."
        return replace(self._adapted, remark=_UNFAMILIAR * self._is_unfamiliar + remark)

    def _finish(self, training: SelfTraining) -> bool:
        """Leaves the trained or the aligned weights in the network, and says if the trained.
        A network can drift towards one class while its loss stays low."""
        training.result()
        trained, agreement = copy.deepcopy(self.network.state_dict()), training.agreement()
        self.network.load_state_dict(training.aligned)
        if agreement < training.agreement() - _MAX_LOST_AGREEMENT:
            return False
        self.network.load_state_dict(trained)
        return True
