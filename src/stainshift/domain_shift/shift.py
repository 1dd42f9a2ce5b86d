"""Which slides of a cohort deserve a look first, and how far apart its labs are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import DataError
from stainshift.core.output import require_free, require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.data.items import Item, data_name, distinct, output_stems
from stainshift.data.loading import Data, input_paths
from stainshift.data.patches import by_domain
from stainshift.domain_shift.report import table_beside, write_shift_report
from stainshift.domain_shift.spec import ShiftSpec
from stainshift.domain_shift.triage import Triage, iter_triage
from stainshift.histaugan.config import MAX_DOMAINS
from stainshift.methods import SHIFT_AUGMENTATIONS
from stainshift.reports.pages import require_report_path

if TYPE_CHECKING:
    from stainshift.domain_shift.encoders import EncoderComparison
    from stainshift.domain_shift.labs import Labs


@dataclass(frozen=True)
class Shift:
    triage: Triage
    labs: "Labs | None"
    encoders: "EncoderComparison | None" = None


def iter_shift(spec: ShiftSpec) -> Iterator[Progress[Shift | None]]:
    items, classifier = distinct(spec.load(spec.data)), None
    out, overwrite = spec.out, spec.overwrite
    augmentations, gan = spec.augmentations, spec.gan or DEFAULT_GAN
    if out:
        require_report_path(out, overwrite)
        require_not_input([table_beside(out)], input_paths(spec.data, items))
        require_free(table_beside(out), overwrite)
    if spec.model:
        from stainshift.models.classifier import load_classifier

        classifier = load_classifier(spec.model, spec.trust)
    if spec.encoders:
        from stainshift.domain_shift.encoders import iter_encoders
        from stainshift.models.encoders import load_encoder

        encoders = [load_encoder(each, spec.trust) for each in spec.encoders]
    triage = yield from iter_triage(items, classifier, spec.cluster, spec.device, spec.quality)
    labs = comparison = None
    readable = {item.path for slide in triage.slides if not slide.error for item in slide.items}
    items = [item for item in items if item.path in readable] or items
    if spec.encoders:
        comparison = yield from iter_encoders(items, encoders, spec)
    if augmentations or (augmentations is None and not spec.model and not spec.encoders):
        try:
            groups = _labs(items)
            from stainshift.domain_shift.labs import iter_labs

            labs = yield from iter_labs(
                groups, augmentations or SHIFT_AUGMENTATIONS, gan, spec.seed
            )
        except DataError:
            if augmentations:
                raise
    if out:
        write_shift_report(triage, labs, comparison, out, overwrite)
    yield Progress("Measuring", 1, 1, Shift(triage, labs, comparison))


def shift(data: Data, out: str | PathLike[str] | None = None, **options: object) -> Shift:
    """Rank the slides, and write an HTML report to `out`. The options are `ShiftSpec`'s."""
    result = finish(iter_shift(ShiftSpec.of(data=data, out=out, **options)))
    assert result
    return result


def _labs(items: Sequence[Item]) -> dict[str, list[Item]]:
    """Or, in data that names none, its slides."""
    if any(item.site or item.folder for item in items):
        groups = by_domain(items)
    else:
        groups = {}
        for item, stem in zip(items, output_stems(items), strict=True):
            groups.setdefault(item.origin or stem, []).append(item)
    if not 2 <= len(groups) <= MAX_DOMAINS:
        raise DataError(
            f"{data_name(items)} has {len(groups)} labs or slides, and 2 to "
            f"{MAX_DOMAINS} can be compared. Use a sub-folder, or a 'site', for each lab."
        )
    return groups
