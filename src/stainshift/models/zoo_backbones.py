"""The two backbones of WSInfer's zoo that timm lacks, under the layer names of its weights."""

import itertools

from torch import Tensor, nn

from stainshift.models.backbones import register_untrained, timm


class _PreActivationBlock(nn.Module):
    """He et al., "Identity mappings in deep residual networks" (2016)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.bn1, self.bn2, self.act = nn.BatchNorm2d(inputs), nn.BatchNorm2d(outputs), nn.ReLU()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.shortcut = (
            nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False)) if stride > 1 else None
        )

    def forward(self, features: Tensor) -> Tensor:
        activated = self.act(self.bn1(features))
        skip = features if self.shortcut is None else self.shortcut(activated)
        return self.conv2(self.act(self.bn2(self.conv1(activated)))) + skip


class PreActivationResNet34(nn.Module):
    """Unlike the paper's, it has no norm after its first layer, or before its last."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.conv1, self.maxpool = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2 = _stage(64, 64, 3), _stage(64, 128, 4)
        self.layer3, self.layer4 = _stage(128, 256, 6), _stage(256, 512, 3)
        self.linear = nn.Linear(512, num_classes)

    def get_classifier(self) -> nn.Module:
        return self.linear

    def forward(self, images: Tensor) -> Tensor:
        features = self.layer1(self.maxpool(self.conv1(images)))
        return self.linear(self.layer4(self.layer3(self.layer2(features))).mean((2, 3)))


def _stage(inputs: int, width: int, blocks: int) -> nn.Module:
    widths = itertools.pairwise([inputs] + [width] * blocks)
    return nn.Sequential(*itertools.starmap(_PreActivationBlock, widths))


def _inception_without_norms(num_classes: int) -> nn.Module:
    """timm's Inception v4, with a bias in each convolution in place of its batch norm."""
    network = timm.create_model("inception_v4", num_classes=num_classes)
    for layer in list(network.modules()):
        if isinstance(layer, timm.layers.ConvNormAct):
            layer.conv.bias = nn.Parameter(layer.bn.bias.detach())
            layer.bn = nn.ReLU(inplace=True)
    return network


register_untrained("preactresnet34", PreActivationResNet34, 224)
register_untrained("inception_v4nobn", _inception_without_norms, 299)
