"""The option that names a HistAuGAN."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.options import GanName, Option
from stainshift.models.spec import Loaded

if TYPE_CHECKING:
    from stainshift.histaugan.model import HistAuGAN
else:
    HistAuGAN = Loaded

DEFAULT_GAN_NAME = GanName(DEFAULT_GAN)

GAN_OPTION = Option(
    "HistAuGAN", "A HistAuGAN: a bundled name, a folder, or gan_weights.pth.", metavar="MODEL"
)

Gan = Annotated[GanName | Path | HistAuGAN | None, GAN_OPTION]
