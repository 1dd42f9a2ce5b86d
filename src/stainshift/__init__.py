"""Make a model for H&E slides work in another lab, and check it. Names load on first use."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "models.classifier": ["Classifier", "load_classifier"],
    "models.encoder": ["Encoder"],
    "models.encoders": ["load_encoder"],
    "inference.features": ["features"],
    "inference.slide_features": ["SlideFeatures"],
    "inference.hdf5": ["read_features"],
    "inference.similar": ["find_similar"],
    "jobs.features": ["features_cohort"],
    "jobs.patches": ["export_patches"],
    "models.head": ["Head"],
    "heatmaps.exports": ["export_heatmap"],
    "heatmaps.heatmap": ["Heatmap"],
    "models.normalisation": ["Normalisation"],
    "heatmaps.scan": ["heatmap", "iter_heatmap"],
    "heatmaps.regions": ["export_regions", "find_regions"],
    "heatmaps.store": ["load_heatmap"],
    "models.wsinfer": ["export_model"],
    "data.annotations": ["read_annotations"],
    "data.loading": ["load_data"],
    "compare.figure": ["compare_stains"],
    "compare.gallery": ["gallery"],
    "core.errors": ["DamagedSlideWarning", "StainShiftError"],
    "data.label_rules": ["LabelRules"],
    "domain_shift.shift": ["shift"],
    "evaluation.evaluate": ["evaluate"],
    "histaugan.model": ["load_histaugan"],
    "jobs.background": ["list_jobs", "start_job"],
    "jobs.heatmaps": ["heatmap_cohort"],
    "jobs.restain": ["restain"],
    "methods": ["augmentation", "fit_stain"],
    "review.answers": ["RatingSession"],
    "review.audit": ["new_audit"],
    "review.labelling": ["new_labelling"],
    "review.report": ["review_report"],
    "review.similarity": ["new_review"],
    "samples.generator": ["write_synthetic_slide"],
    "slides.formats": ["open_slide"],
    "slides.slide": ["Slide"],
    "models.references": ["save_profile", "stain_profile"],
    "adaptation.adapt": ["adapt"],
    "training.context": ["update_context"],
    "training.gan": ["train_gan"],
    "training.train": ["train"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
_ALIASES = {"Sitting": "RatingSession"}  # as the manual of 0.1.0 calls it
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    name = _ALIASES.get(name, name)
    if name not in _MODULES:
        raise AttributeError(f"module 'stainshift' has no attribute '{name}'")
    return getattr(import_module(f"stainshift.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
