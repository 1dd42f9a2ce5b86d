import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from stainshift import StainShiftError
from stainshift.parallel import devices
from stainshift.parallel.devices import choose_device, gpu_count, using
from stainshift.training.loop import seeded

CUDA, MPS = torch.device("cuda"), torch.device("mps")


@pytest.fixture
def card(monkeypatch):
    """Two simulated cards, of whatever compute capability is put into this list."""
    capability = [8, 0]
    for name, value in {
        "is_available": True,
        "device_count": 2,
        "get_device_capability": capability,
        "get_device_name": "Tesla",
        "get_arch_list": ["sm_75", "sm_90a", "sm_100", "compute_120"],
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr(devices, "_try_kernels", lambda _: None)
    for remembered in ("_fault", "_best_device"):
        monkeypatch.setattr(
            devices, remembered, devices.cache(getattr(devices, remembered).__wrapped__)
        )
    return capability


def test_a_working_card_is_chosen(card):
    assert (choose_device(), gpu_count("auto"), gpu_count("cpu")) == (CUDA, 2, 0)


@pytest.mark.parametrize("cause", ["capability 6.1.*needs 7.5", "no kernel image"])
def test_an_unusable_card_gives_way_to_the_cpu_unless_asked_for(card, monkeypatch, caplog, cause):
    def fail(_):
        raise RuntimeError("CUDA error: no kernel image is available")

    if "kernel" in cause:
        monkeypatch.setattr(devices, "_try_kernels", fail)
    else:
        card[:] = 6, 1
    assert (choose_device().type, choose_device().type, gpu_count("auto")) == ("cpu", "cpu", 0)
    assert len(caplog.messages) == 1
    assert caplog.messages[0].startswith("Using the CPU")
    for ask in (choose_device, gpu_count):
        with pytest.raises(StainShiftError, match=f"'cuda' cannot be used.*{cause}"):
            ask("cuda")


def test_the_trial_kernels_are_sound_and_nonsense_is_named():
    devices._try_kernels(torch.device("cpu"))
    with pytest.raises(StainShiftError, match="Unknown device 'gpu'"):
        choose_device("gpu")


def flags():
    return [getattr(owner, flag) for owner, flag, _ in devices._precision_flags()]


def test_float32_stays_exact_until_the_last_thread_leaves(request):
    torch.backends.cuda.matmul.allow_tf32 = True
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    usual, entered, other_left = flags(), threading.Event(), threading.Event()

    def stay():
        with using(CUDA):
            entered.set()
            assert other_left.wait(30)
            return flags()

    with ThreadPoolExecutor(1) as pool:
        with using(CUDA):
            later = pool.submit(stay)
            assert entered.wait(30)  # So CUDA's threads do not wait for each other.
        other_left.set()
        assert set(later.result()) <= {"ieee", "none", False}
    assert flags() == usual
    assert torch.backends.cudnn.allow_tf32
    assert torch.backends.cuda.matmul.allow_tf32


def test_the_flags_come_back_after_an_error():
    usual = flags()
    with pytest.raises(ZeroDivisionError), using(CUDA), using(CUDA):
        divmod(1, 0)
    assert flags() == usual


def test_mps_serves_one_thread_at_a_time():
    entered = threading.Event()

    def enter():
        with using(MPS):
            entered.set()

    with ThreadPoolExecutor(1) as pool, using(MPS), using(MPS):
        pool.submit(enter)
        assert not entered.wait(0.1)
    assert entered.is_set()


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_gpu_is_seeded_before_its_first_use_and_gets_its_state_back(monkeypatch, kind):
    generator = torch.Generator()
    if kind == "cuda":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "default_generators", ())
        monkeypatch.setattr(
            torch.cuda, "init", lambda: setattr(torch.cuda, "default_generators", (generator,))
        )
    else:
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
        monkeypatch.setattr(torch.mps, "_get_default_mps_generator", lambda: generator)

    def draw(*key):
        with seeded(*key):
            return torch.rand(1, generator=generator).item()

    state = generator.get_state()
    assert draw(1, 2) == draw(1, 2) != draw(1, 3)
    assert torch.equal(generator.get_state(), state)
