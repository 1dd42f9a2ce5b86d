"""Which slides of a cohort deserve a look first, and how far apart its labs are in colour."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import DataError
from stainshift.core.output import require_free, require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.data.items import Item, output_stems
from stainshift.data.loading import Data, input_paths, load_data
from stainshift.data.patches import by_domain
from stainshift.domain_shift.report import table_beside, write_shift_report
from stainshift.domain_shift.triage import Triage, iter_triage
from stainshift.histaugan.config import MAX_DOMAINS
from stainshift.methods import SHIFT_AUGMENTATIONS
from stainshift.parallel.workers import Cluster
from stainshift.reports.pages import require_report_path

if TYPE_CHECKING:
    from stainshift.domain_shift.labs import Labs
    from stainshift.histaugan.model import GanLike
    from stainshift.models.classifier import ClassifierLike


@dataclass(frozen=True)
class Shift:
    triage: Triage
    labs: "Labs | None"


def iter_shift(
    data: Data,
    out: Path | None,
    *,
    model: "ClassifierLike | None" = None,
    augmentations: Sequence[str] | None = None,
    gan: "GanLike" = DEFAULT_GAN,
    mpp: float | None = None,
    encoding: str | None = None,
    seed: int = 0,
    device: str = "auto",
    quality: bool = True,
    cluster: Cluster | None = None,
    overwrite: bool = False,
) -> Iterator[Progress[Shift | None]]:
    """Labs are compared if `augmentations` are given, or else if there is no model and there are
    enough of them."""
    items, classifier = load_data(data, mpp, encoding), None
    if out:
        require_report_path(out, overwrite)
        require_not_input([table_beside(out)], input_paths(data, items))
        require_free(table_beside(out), overwrite)
    if model:
        from stainshift.models.classifier import load_classifier

        classifier = load_classifier(model)
    triage, labs = (yield from iter_triage(items, classifier, cluster, device, quality)), None
    readable = {item.path for slide in triage.slides if not slide.error for item in slide.items}
    if augmentations or (augmentations is None and not model):
        try:
            groups = _labs([item for item in items if item.path in readable])
            from stainshift.domain_shift.labs import iter_labs

            labs = yield from iter_labs(groups, augmentations or SHIFT_AUGMENTATIONS, gan, seed)
        except DataError:
            if augmentations:
                raise
    if out:
        write_shift_report(triage, labs, out, overwrite)
    yield Progress("Measuring", 1, 1, Shift(triage, labs))


def shift(
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Shift:
    """Rank the slides, and write an HTML report to `out`. The options are `iter_shift`'s."""
    cluster = Cluster(scheduler, workers)
    result = finish(iter_shift(data, Path(out) if out else None, cluster=cluster, **options))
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
            f"The data with {items[0].path} has {len(groups)} labs or slides, and 2 to "
            f"{MAX_DOMAINS} can be compared. Use a sub-folder, or a 'site', for each lab."
        )
    return groups
