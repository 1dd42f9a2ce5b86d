"""Loading an encoder that is not a classifier's. No code and no pickle of a model's is ever run."""

import pickle
from os import PathLike
from pathlib import Path

import torch
from pydantic import BaseModel, PositiveFloat
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from stainshift.core.bundled import bundled_encoders
from stainshift.core.documents import read_document
from stainshift.core.errors import ModelError, one_line
from stainshift.models.backbones import timm
from stainshift.models.config import Side
from stainshift.models.encoder import Encoder, Origin
from stainshift.models.engine import Standardisation
from stainshift.models.folders import CONFIG, WEIGHTS, ModelFiles, locate_model
from stainshift.models.foundation import FOUNDATIONS, IMAGENET, Foundation, Pooling, find_foundation
from stainshift.models.networks import is_backbone, usual_input
from stainshift.slides.patches import PatchShape

_SIDE, _MPP = 224, 0.5
_TENSORS = "pytorch_model.bin"
_LOAD_ERRORS = (KeyError, OSError, RuntimeError, SafetensorError, TypeError, ValueError)


class _TimmInput(BaseModel):
    input_size: tuple[int, Side, Side] = (3, _SIDE, _SIDE)
    mean: tuple[float, float, float] = IMAGENET[0]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET[1]
    fixed_input_size: bool = False
    license: str | None = None


class _Folder(BaseModel):
    """The `config.json` of timm or of transformers. We add the patch's size and scale."""

    architecture: str | None = None
    model_args: dict[str, int | float | bool | str] = {}
    pretrained_cfg: _TimmInput = _TimmInput()
    model_type: str | None = None
    patch_size_pixels: Side | None = None
    spacing_um_px: PositiveFloat = _MPP


class _Preprocessor(BaseModel):
    image_mean: tuple[float, float, float] = IMAGENET[0]
    image_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET[1]


class TokenPooling(nn.Module):
    """A vision transformer of timm's or of transformers', on the central 224 pixels."""

    def __init__(self, transformer: nn.Module, pooling: Pooling) -> None:
        super().__init__()
        self.transformer, self.pooling = transformer, pooling
        self._prefix_tokens: int = getattr(transformer, "num_prefix_tokens", 1)

    def forward(self, images: Tensor) -> Tensor:
        margin = (images.shape[-1] - _SIDE) // 2
        images = images[..., margin : margin + _SIDE, margin : margin + _SIDE]
        if forward_features := getattr(self.transformer, "forward_features", None):
            tokens = forward_features(images)
        else:
            tokens = self.transformer(images).last_hidden_state
        if self.pooling == "class token":
            return tokens[:, 0]
        return torch.cat([tokens[:, 0], tokens[:, self._prefix_tokens :].mean(1)], 1)


def load_pretrained(source: str | PathLike[str]) -> Encoder:
    """A bundled or a foundation encoder, a timm name, or a folder or repository of timm's or of
    transformers'. A folder that bears a foundation encoder's name is taken for that one."""
    is_folder = Path(source).is_dir() and any(
        Path(source, file).is_file() for file in (CONFIG, WEIGHTS, _TENSORS)
    )
    with torch.random.fork_rng([]):
        if name := find_foundation(Path(source).resolve().name if is_folder else str(source)):
            location = Path(source).absolute() if is_folder else FOUNDATIONS[name].repository
            return _foundation(ModelFiles(name, location), str(location) if is_folder else name)
        if not is_folder and is_backbone(str(source)):
            return _timm_name(str(source))
        try:
            files = locate_model(source, bundled_encoders())
        except ModelError as cause:
            names = ", ".join([*bundled_encoders(), *FOUNDATIONS])
            raise ModelError(
                f"There is no encoder '{source}'. Give a timm name, a folder, a Hugging Face "
                f"repository, a model, or one of: {names}."
            ) from cause
        return _from_files(files, str(Path(source).absolute()) if is_folder else str(source))


def build_foundation(entry: Foundation) -> nn.Module:
    """With random weights."""
    swiglu = (
        {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU} if entry.has_swiglu else {}
    )
    usual = {"num_classes": 0, "img_size": _SIDE, "init_values": 1e-5}
    return timm.create_model(entry.architecture, **usual, **entry.arguments, **swiglu)


def _foundation(files: ModelFiles, source: str) -> Encoder:
    entry = FOUNDATIONS[files.name]
    try:
        if entry.architecture:
            weights = _tensors(files)
            with torch.device("meta"):  # A billion random numbers would take half a minute.
                transformer = build_foundation(entry)
            transformer.load_state_dict(weights, assign=True)
        else:
            transformer = _transformer(files)
    except (ModelError, *_LOAD_ERRORS) as cause:
        raise ModelError(f"{source} cannot be loaded: {one_line(cause)}. {entry.access}") from cause
    return Encoder(
        *(files.name, TokenPooling(transformer, entry.pooling).float().eval(), entry.width),
        *(_shape(entry.side, entry.side), Standardisation(*entry.standardisation)),
        Origin(source, licence=entry.licence),
        entry.interpolation,
    )


def _timm_name(name: str) -> Encoder:
    usual = _TimmInput.model_validate(usual_input(name))
    is_resized = usual.fixed_input_size and usual.input_size[-1] > _SIDE and "vit" in name
    side = usual.input_size[-1] if usual.fixed_input_size and not is_resized else _SIDE
    try:
        size = {"img_size": _SIDE} if is_resized else {}
        network = timm.create_model(name, pretrained=True, num_classes=0, **size)
    except Exception as cause:  # The hub's client passes on its HTTP library's errors.
        raise ModelError(f"'{name}' cannot be fetched: {one_line(cause)}.") from cause
    origin = Origin(name, None if is_resized else name.partition(".")[0], usual.license)
    return _measured(name, network, _shape(side, side), (usual.mean, usual.std), origin)


def _from_files(files: ModelFiles, source: str) -> Encoder:
    config = read_document(files.require(CONFIG), _Folder, ModelError)
    usual = config.pretrained_cfg
    try:
        if config.model_type:
            network: nn.Module = TokenPooling(_transformer(files), "class token")
            path = files.find("preprocessor_config.json")
            own = read_document(path, _Preprocessor, ModelError) if path else _Preprocessor()
            side, scaling, origin = _SIDE, (own.image_mean, own.image_std), Origin(source)
        elif config.architecture and is_backbone(config.architecture):
            arguments = config.model_args | {"num_classes": 0}
            network = timm.models.model_entrypoint(config.architecture)(False, **arguments)
            # A last layer that the file may have is not needed.
            if missing := network.load_state_dict(_tensors(files), strict=False).missing_keys:
                raise ValueError(f"its weights lack {missing[0]}")
            side, scaling = usual.input_size[-1], (usual.mean, usual.std)
            origin = Origin(
                source, None if config.model_args else config.architecture, usual.license
            )
        else:
            raise ValueError(f"its {CONFIG} names no architecture of timm's or of transformers'")
    except _LOAD_ERRORS as cause:
        raise ModelError(f"{source} cannot be loaded: {one_line(cause)}.") from cause
    shape = _shape(config.patch_size_pixels or side, side, config.spacing_um_px)
    return _measured(files.name, network, shape, scaling, origin)


def _tensors(files: ModelFiles) -> dict[str, Tensor]:
    if path := files.find(WEIGHTS):
        return load_file(path)
    try:
        return torch.load(path := files.require(_TENSORS), "cpu", weights_only=True)
    except pickle.UnpicklingError as cause:
        raise ModelError(f"{path} holds more than tensors, so it is not loaded.") from cause


def _transformer(files: ModelFiles) -> nn.Module:
    try:
        from transformers import AutoModel
    except ImportError as cause:
        raise ModelError(f'{files.name} needs an extra: pip install ".[transformers]"') from cause
    # Naming the attention keeps a config from asking for a kernel from the hub.
    options = {"trust_remote_code": False, "weights_only": True, "attn_implementation": "sdpa"}
    try:
        network, report = AutoModel.from_pretrained(
            files.location, output_loading_info=True, **options
        )
    except pickle.UnpicklingError as cause:
        raise ModelError(
            f"{files.location} holds more than tensors, so it is not loaded."
        ) from cause
    # Only tokens are used, so a missing pooler does no harm. Other layers would be random.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler")):
        raise ValueError(f"its weights lack {missing[0]}")
    network.pooler = None
    return network.float()


def _shape(patch: int, side: int, mpp: float = _MPP) -> PatchShape:
    return PatchShape(patch * mpp, patch, (side, side))


def _measured(
    name: str,
    network: nn.Module,
    shape: PatchShape,
    scaling: tuple[tuple[float, ...], tuple[float, ...]],
    origin: Origin,
) -> Encoder:
    try:
        with torch.inference_mode():
            features = network.eval()(torch.zeros(1, 3, *shape.size))
    except (AssertionError, AttributeError, *_LOAD_ERRORS) as cause:
        raise ModelError(f"{name} cannot encode a patch: {one_line(cause)}.") from cause
    if features.ndim != 2:
        raise ModelError(f"{name} does not give one vector for each patch.")
    return Encoder(name, network, features.shape[1], shape, Standardisation(*scaling), origin)
