"""Every job's spec, by the name of its command. Listing jobs need not import them."""

from pkgutil import resolve_name

from stainshift.core.errors import require_choice
from stainshift.core.spec import JobSpec

SPECS = {
    "train": "stainshift.training.spec:TrainSpec",
    "adapt": "stainshift.adaptation.spec:AdaptSpec",
    "train-gan": "stainshift.training.spec:GanSpec",
    "heatmap": "stainshift.jobs.spec:HeatmapSpec",
    "features": "stainshift.jobs.spec:FeaturesSpec",
    "patches": "stainshift.jobs.spec:PatchesSpec",
    "restain": "stainshift.jobs.spec:RestainSpec",
    "evaluate": "stainshift.evaluation.spec:EvaluateSpec",
    "shift": "stainshift.domain_shift.spec:ShiftSpec",
    "review new": "stainshift.review.spec:ReviewSpec",
    "review audit": "stainshift.review.spec:AuditSpec",
    "review label": "stainshift.review.spec:LabellingSpec",
}


def spec_type(command: str) -> type[JobSpec]:
    return resolve_name(SPECS[require_choice("job", command, SPECS)])
