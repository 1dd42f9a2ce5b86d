"""The fully convolutional AlexNet of Ren et al. 2019, as the timm backbone `ren_alexnet`.

The paper gives the order of the layers but no sizes. These follow TensorFlow-Slim's AlexNet.
"""

from torch import Tensor, nn

from stainshift.models.backbones import register_untrained

_WIDTH = 1024


def _block(
    inputs: int, outputs: int, size: int, stride: int = 1, padding: int = 0
) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class RenAlexNet(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(*_block(3, 64, 11, stride=4), nn.MaxPool2d(3, 2)),
            *(*_block(64, 192, 5, padding=2), nn.MaxPool2d(3, 2)),
            *_block(192, 384, 3, padding=1),
            *(*_block(384, 256, 3, padding=1), nn.MaxPool2d(3, 2)),
            *(*_block(256, _WIDTH, 5), nn.Dropout(0.5)),
            *(*_block(_WIDTH, _WIDTH, 1), nn.Dropout(0.5)),
        )
        self.classifier = nn.Conv2d(_WIDTH, num_classes, 1)

    def get_classifier(self) -> nn.Module:
        return self.classifier

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images)).mean((2, 3))


register_untrained("ren_alexnet", RenAlexNet, 224, is_side_fixed=True)
