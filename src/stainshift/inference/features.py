"""A slide's features, in one call."""

from stainshift.core.errors import OptionError
from stainshift.core.progress import finish
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.inference.spec import FeatureSpec
from stainshift.models.encoder import Encoder
from stainshift.models.encoders import EncoderLike, load_encoder
from stainshift.models.normalisation import resolved
from stainshift.slides.formats import SlideLike, as_slide
from stainshift.stains.restainer import Restainer


def encoding_of(spec: FeatureSpec) -> Encoding:
    if isinstance(normalise := resolved(spec.normalisation, None), Restainer):
        raise OptionError("Stored features cannot be told by a fitted restainer. Name its method.")
    precision = "float32" if spec.precision == "auto" else spec.precision
    return Encoding(spec.stride, normalise, spec.quality, precision, spec.device)


def encoder_of(encoder: EncoderLike, spec: FeatureSpec) -> Encoder:
    loaded = load_encoder(encoder, spec.trust)
    mpp = loaded.shape.microns / loaded.shape.detail
    return loaded.with_field(spec.patch_size, mpp) if spec.patch_size else loaded


def features(slide: SlideLike, encoder: EncoderLike, **options: object) -> SlideFeatures:
    """Encode every usable patch, unless that is stored. The options are `FeatureSpec`'s fields."""
    spec = FeatureSpec.of(**options)
    slide, encoder = as_slide(slide, spec.mpp), encoder_of(encoder, spec)
    return finish(SlideFeatures.open(slide, encoder, encoding_of(spec)).encode())
