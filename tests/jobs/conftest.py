import pytest

from stainshift.heatmaps.scan import begin_scan
from stainshift.parallel.workers import open_workers


@pytest.fixture
def scored(monkeypatch):
    """The names of the slides that are scored, which is in this process."""
    names = []
    monkeypatch.setattr(
        "stainshift.jobs.cohort_run.open_workers", lambda shared, *_: open_workers(shared, None, 1)
    )
    monkeypatch.setattr(
        "stainshift.jobs.heatmap_tasks.begin_scan",
        lambda slide, *rest: names.append(slide.name) or begin_scan(slide, *rest),
    )
    return names
