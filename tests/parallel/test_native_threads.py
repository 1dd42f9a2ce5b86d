import os
import threading
from importlib.util import find_spec

import pytest
import torch
from support import modules_after
from threadpoolctl import threadpool_info, threadpool_limits

from stainshift import StainShiftError
from stainshift.parallel import native_threads
from stainshift.parallel.native_threads import sharing_cores
from stainshift.parallel.threads import process_cores, torch_threads_kept

on_linux = pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs Linux")


def counts():
    blas = {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}
    return {torch.get_num_threads(), *blas}


@pytest.fixture
def two_threads():
    with torch_threads_kept(), threadpool_limits(2, "blas"):
        torch.set_num_threads(2)
        yield


@pytest.mark.parametrize(("limit", "expected"), [("1", 1), ("8", 2)])
def test_torch_and_blas_keep_to_the_lower_limit(monkeypatch, two_threads, limit, expected):
    @sharing_cores
    def work():
        yield counts()

    monkeypatch.setenv("STAINSHIFT_THREADS", limit)
    threads = threading.active_count()
    assert list(work()) == [{expected}]
    assert (counts(), threading.active_count()) == ({2}, threads)


def test_a_limit_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("STAINSHIFT_THREADS", "four")
    with pytest.raises(StainShiftError, match=r"STAINSHIFT_THREADS.*'four'"):
        process_cores()


@on_linux
def test_openmp_has_more_threads_than_cores_only_while_the_machine_is_busy(monkeypatch):
    def threads():
        return set(os.listdir("/proc/self/task"))

    def shares(*_):
        for share in (0.01, 0.5, 0.01, 0.5):
            yield share
            started.append(len(threads() - usual))
        yield from [0.01] * 20
        started.append(len(set(threading.enumerate()) - python_threads))

    usual, python_threads, started = threads(), set(threading.enumerate()), []
    monkeypatch.setattr(native_threads, "_waiting_shares", shares)
    native_threads._watch(None, None)
    assert started == [0, *[os.cpu_count() + 1] * 3, 0]


@on_linux
@pytest.mark.skipif(not find_spec("staintools"), reason="the staintools extra is not installed")
def test_staintools_vahadane_works_after_a_fork():
    code = """
import multiprocessing, numpy
from stainshift.stains.staintools import estimate
given = "VahadaneStainExtractor", numpy.random.default_rng(0).random((3, 500), "float32")
estimate(*given)
child = multiprocessing.get_context("fork").Process(target=estimate, args=given, daemon=True)
child.start()
child.join(60)
assert child.exitcode == 0
"""
    assert "spams" in modules_after(code)
