"""A slide's features, in one call."""

from stainshift.core.errors import OptionError
from stainshift.core.progress import finish
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.inference.spec import EncodingSpec
from stainshift.models.encoders import EncoderLike, load_encoder
from stainshift.models.normalisation import resolved
from stainshift.slides.formats import SlideLike, as_slide
from stainshift.stains.restainer import Restainer


def encoding_of(spec: EncodingSpec) -> Encoding:
    if isinstance(normalise := resolved(spec.normalisation, None), Restainer):
        raise OptionError("Stored features cannot be told by a fitted restainer. Name its method.")
    precision = "float32" if spec.precision == "auto" else spec.precision
    return Encoding(spec.stride, normalise, spec.quality, precision, spec.device)


def features(slide: SlideLike, encoder: EncoderLike, **options: object) -> SlideFeatures:
    """Encode every usable patch, unless that is stored. The options are `EncodingSpec`'s fields."""
    spec = EncodingSpec.of(**options)
    slide, encoder = as_slide(slide, spec.mpp), load_encoder(encoder, spec.trust)
    return finish(SlideFeatures.open(slide, encoder, encoding_of(spec)).encode())
