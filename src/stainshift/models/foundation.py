"""Pathology foundation encoders, as their cards describe them. Importing this costs nothing."""

from dataclasses import dataclass, field, replace
from typing import Literal

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Pooling = Literal["class token", "class token and mean"]


@dataclass(frozen=True)
class Foundation:
    """Without an `architecture` of timm's, transformers builds it. A patch is `side` pixels at
    0.5 µm/px, of which the network sees the central 224."""

    repository: str
    licence: str
    width: int
    architecture: str | None = None
    arguments: dict[str, int | float | bool] = field(default_factory=dict)
    has_swiglu: bool = False
    pooling: Pooling = "class token"
    standardisation: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    side: int = 224
    is_gated: bool = True

    @property
    def access(self) -> str:
        """How to get it."""
        page = f"https://huggingface.co/{self.repository}"
        if not self.is_gated:
            return f"It is published at {page} under {self.licence}."
        return (
            f"It is gated, under {self.licence}. Ask for access at {page}, then run "
            "`hf auth login`. Or give a folder of that name that holds its files."
        )


_NON_COMMERCIAL = "CC BY-NC-ND 4.0, for non-commercial use only"
_OWKIN = "Owkin's non-commercial licence"
_VIRCHOW = Foundation(
    *("paige-ai/Virchow", "Apache 2.0 and the terms on its page", 2560, "vit_huge_patch14_224"),
    arguments={"mlp_ratio": 5.3375},
    has_swiglu=True,
    pooling="class token and mean",
    interpolation="bicubic",
)
_H_OPTIMUS = Foundation(
    *("bioptimus/H-optimus-0", "Apache 2.0", 1536, "vit_giant_patch14_reg4_dinov2"),
    standardisation=((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)),
)
_UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 5.33334, "reg_tokens": 8}

FOUNDATIONS = {
    "UNI": Foundation("MahmoodLab/UNI", _NON_COMMERCIAL, 1024, "vit_large_patch16_224"),
    "UNI2-h": Foundation(
        *("MahmoodLab/UNI2-h", _NON_COMMERCIAL, 1536, "vit_giant_patch14_224"),
        arguments=_UNI2 | {"no_embed_class": True},
        has_swiglu=True,
    ),
    "Virchow": _VIRCHOW,
    "Virchow2": replace(
        _VIRCHOW,
        repository="paige-ai/Virchow2",
        licence=_NON_COMMERCIAL,
        arguments=_VIRCHOW.arguments | {"reg_tokens": 4},
    ),
    "H-optimus-0": _H_OPTIMUS,
    "H-optimus-1": replace(_H_OPTIMUS, repository="bioptimus/H-optimus-1", licence=_NON_COMMERCIAL),
    "Prov-GigaPath": Foundation(
        *("prov-gigapath/prov-gigapath", "Apache 2.0, for research", 1536),
        architecture="vit_giant_patch14_dinov2",
        arguments={"patch_size": 16},
        interpolation="bicubic",
        side=256,
    ),
    "Phikon": Foundation("owkin/phikon", _OWKIN, 768, is_gated=False),
    "Phikon-v2": Foundation("owkin/phikon-v2", _OWKIN, 1024, is_gated=False),
    "Midnight": Foundation(
        *("kaiko-ai/midnight", "the MIT licence", 3072),
        pooling="class token and mean",
        standardisation=((0.5,) * 3, (0.5,) * 3),
        is_gated=False,
    ),
}


def find_foundation(name: str) -> str | None:
    """Its name in `FOUNDATIONS`, from that name in any letter case or from its repository's."""
    wanted = {"h-optimus": "h-optimus-0"}.get(name.lower(), name.lower())
    spellings = ((own, (own.lower(), each.repository.lower())) for own, each in FOUNDATIONS.items())
    return next((own for own, names in spellings if wanted in names), None)
