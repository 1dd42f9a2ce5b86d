"""The network of `he-small`: MobileNetV3's first stages, each pooled into features."""

import torch
from torch import Tensor, nn

from stainshift.models.backbones import register_untrained, timm

ARCHITECTURE, SIDE, WIDTH = "mobilenetv3_stages", 128, 512
_STAGES = 5
_VARIANCE_FLOOR = 0.03  # Keeps the noise of bare glass from being stretched into texture.


class StagePooling(nn.Module):
    """Each colour of a patch is standardised first, which takes away most of the stain. The
    features are each channel's mean and mean absolute deviation, after every stage but the first.
    The later stages, which know objects rather than textures, do worse on tissue."""

    centre: Tensor
    scale: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        whole = timm.create_model("mobilenetv3_large_100")
        self.conv_stem, self.bn1, self.blocks = whole.conv_stem, whole.bn1, whole.blocks[:_STAGES]
        self.register_buffer("centre", torch.zeros(WIDTH))
        self.register_buffer("scale", torch.ones(WIDTH))
        self.classifier = nn.Linear(WIDTH, num_classes) if num_classes else nn.Identity()

    def get_classifier(self) -> nn.Module:
        return self.classifier

    def pooled(self, images: Tensor) -> Tensor:
        maps, features = self.blocks[0](self.bn1(self.conv_stem(images))), []
        for stage in self.blocks[1:]:
            mean = (maps := stage(maps)).mean((2, 3), keepdim=True)
            features += [mean.flatten(1), (maps - mean).abs().mean((2, 3))]
        return torch.cat(features, 1)

    def forward(self, images: Tensor) -> Tensor:
        # Rows first: torch does not vectorise a sum over just three colours.
        centred = images - images.mean(2, keepdim=True).mean(3, keepdim=True)
        variance = centred.square().mean(2, keepdim=True).mean(3, keepdim=True)
        features = self.pooled(centred * (variance + _VARIANCE_FLOOR).rsqrt())
        return self.classifier((features - self.centre) / self.scale)


register_untrained(ARCHITECTURE, StagePooling, SIDE)
