"""Whole-slide heatmaps and stain comparison for H&E. Names load on first use."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "classify.classifier": ["Classifier", "load_classifier"],
    "classify.exports": ["export_heatmap"],
    "classify.heatmaps": ["Heatmap"],
    "classify.normalisation": ["Normalisation"],
    "classify.scan": ["heatmap", "iter_heatmap"],
    "classify.store": ["load_heatmap"],
    "classify.wsinfer": ["export_model"],
    "cohorts.annotations": ["read_annotations"],
    "cohorts.data": ["load_data"],
    "compare.figure": ["compare_stains"],
    "compare.gallery": ["gallery"],
    "core.errors": ["DamagedSlideWarning", "StainShiftError"],
    "core.label_rules": ["LabelRules"],
    "evaluation.shift": ["shift"],
    "evaluation.evaluate": ["evaluate"],
    "histaugan.model": ["load_histaugan"],
    "jobs.background": ["list_jobs", "start_job"],
    "jobs.heatmaps": ["heatmap_cohort"],
    "jobs.restain": ["restain"],
    "methods": ["augmentation", "fit_stain"],
    "review.answers": ["Sitting"],
    "review.audit": ["new_audit"],
    "review.report": ["review_report"],
    "review.similarity": ["new_review"],
    "samples.generator": ["write_synthetic_slide"],
    "slides.formats": ["open_slide"],
    "slides.slide": ["Slide"],
    "stains.references": ["save_profile", "stain_profile"],
    "training.adaptation.adapt": ["adapt"],
    "training.context": ["update_context"],
    "training.gan": ["train_gan"],
    "training.train": ["train"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'stainshift' has no attribute '{name}'")
    return getattr(import_module(f"stainshift.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
