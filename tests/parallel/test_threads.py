import itertools

import pytest

from stainshift.parallel.threads import Stopped, map_ahead, run_all, stop_when


def test_nested_jobs_all_run_once():
    seen = []
    run_all(lambda outer: run_all(lambda inner: seen.append((outer, inner)), range(9)), range(9))
    assert sorted(seen) == list(itertools.product(range(9), repeat=2))


def test_an_error_in_any_job_is_raised():
    with pytest.raises(ZeroDivisionError):
        run_all(lambda job: 1 / (job - 40), range(50))


def test_map_ahead_keeps_order_and_does_not_run_far_ahead():
    jobs = itertools.count()
    results = map_ahead(lambda job: job * 2, jobs, workers=2)
    assert list(itertools.islice(results, 5)) == [0, 2, 4, 6, 8]
    results.close()
    assert next(jobs) <= 9


def test_nested_work_stops_when_its_thread_is_told_to():
    seen = []
    stop_when(lambda: len(seen) > 5)
    try:
        with pytest.raises(Stopped):
            list(map_ahead(lambda _: run_all(seen.append, range(100)), range(100)))
    finally:
        stop_when(lambda: False)
    assert len(seen) < 50
