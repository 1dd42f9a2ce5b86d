import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from timm.models._efficientnet_blocks import DepthwiseSeparableConv, InvertedResidual, SqueezeExcite
from torch import nn

from stainshift.models import onednn, tracing
from stainshift.models.fusion import optimised
from stainshift.models.mobile_blocks import MobileBlock, use_mobile_blocks
from stainshift.models.onednn import PackedConv
from stainshift.models.winograd import WinogradConv
from stainshift.parallel.devices import native_reduced_precision
from stainshift.parallel.threads import torch_threads_kept

CPU, SIZE = torch.device("cpu"), (64, 48)
needs_onednn = pytest.mark.skipif(
    "AVX" not in torch.backends.cpu.get_cpu_capability(), reason="oneDNN is used only on x86"
)


@pytest.fixture(autouse=True)
def seeded_inference():
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        yield


def lived_in(network):
    """With batch norms that are not the identity."""
    if isinstance(network, str):
        network = timm.create_model(network, num_classes=0)
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        for values in (norm.weight.data, norm.running_var):
            values.uniform_(0.5, 1.5)
        norm.bias.data.normal_(0, 0.3)
    return network.eval()


def images(count, channels=3, size=SIZE):
    return torch.randn(count, channels, *size).contiguous(memory_format=torch.channels_last)


def is_close(found, expected, tolerance=1e-4):
    return (found - expected).abs().max() <= tolerance * expected.abs().max()


def checked(network, dtype=torch.float32, tolerance=1e-4):
    """The kinds of layer in a copy that gives the same answers, and leaves the original alone."""
    before, batch = copy.deepcopy(network), images(5)
    fast = optimised(network, SIZE, CPU, dtype)
    assert is_close(fast(batch.to(dtype)).float(), before(batch), tolerance)
    assert torch.equal(network(batch), before(batch))
    return [type(layer) for layer in getattr(fast, "__self__", fast).modules()]


@pytest.mark.parametrize(
    ("architecture", "kind", "count"),
    [
        ("resnet18", WinogradConv, 13),
        ("mobilenetv3_large_100", MobileBlock, 15),
        ("tf_mobilenetv3_small_100", MobileBlock, 7),
        ("test_efficientnet", MobileBlock, 0),
        ("test_convnext", torch.fx.GraphModule, 1),
    ],
)
def test_a_backbone_is_rewritten_and_gives_the_same_features(architecture, kind, count):
    layers = checked(lived_in(architecture))
    assert sum(issubclass(layer, kind) for layer in layers) == count
    assert not any(issubclass(layer, nn.BatchNorm2d) for layer in layers)


@pytest.mark.skipif(not native_reduced_precision(CPU), reason="this CPU has no bfloat16")
def test_bfloat16_is_packed_too():
    assert PackedConv in checked(lived_in("test_resnet"), torch.bfloat16, 0.05)


class Leaky(nn.Sequential):
    def forward(self, images):
        features = self[0](images)
        return features + self[1](features)


class Branching(nn.Sequential):
    def forward(self, images):
        return self[1](self[0](images)) * (2 if images.sum() > -1e9 else 1)


class Aliasing(nn.Sequential):
    """A trace sees `+=` make a new tensor."""

    def forward(self, images):
        features = alias = self[1](self[0](images))
        alias += 1
        return features


@pytest.mark.parametrize("kind", [Leaky, Branching, Aliasing])
def test_what_cannot_be_folded_or_traced_keeps_its_answers(kind):
    assert nn.BatchNorm2d in checked(lived_in(kind(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))))


def test_the_parts_of_an_untraceable_network_are_rewritten():
    network = lived_in(Branching(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), nn.ReLU()))
    fast, batch = optimised(network, SIZE, CPU, torch.float32), images(2)
    del fast[0][1]  # The norm has been folded, so nothing misses it.
    assert is_close(fast(batch), network(batch))


@needs_onednn
@pytest.mark.parametrize("activation", onednn._ACTIVATIONS)
@pytest.mark.parametrize("size", [(1, 1), (5, 3)])
def test_a_packed_convolution_applies_its_activation(activation, size):
    plain, batch = nn.Conv2d(6, 9, 1), 8 * images(4, 6, size)
    assert is_close(PackedConv(plain, activation())(batch), activation()(plain(batch)))


def gone(*_):
    raise AttributeError("no such operator")


@needs_onednn
@pytest.mark.parametrize("fault", ["none", "gone", "wrong"])
def test_private_operators_that_fail_give_way_to_plain_torch(monkeypatch, request, fault):
    reorder = torch.ops.mkldnn._reorder_convolution_weight
    broken = {"none": reorder, "gone": gone, "wrong": lambda w, *rest: reorder(-w, *rest)}
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_convolution_weight", broken[fault])
    onednn.is_available.cache_clear()
    request.addfinalizer(onednn.is_available.cache_clear)
    layers = checked(lived_in("resnet10t"))
    assert (PackedConv in layers) == (fault == "none")
    assert WinogradConv in layers
    assert nn.BatchNorm2d not in layers


def test_without_torchs_private_check_there_is_no_bfloat16(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert native_reduced_precision(CPU) is None
    assert not onednn.is_available.__wrapped__(torch.bfloat16)


@given(st.integers(1, 40), st.integers(1, 13), st.integers(1, 13), st.booleans())
def test_winograd_equals_the_direct_convolution(count, height, width, has_bias):
    padding = "reflect" if count % 2 and min(height, width) > 1 else "zeros"
    direct = nn.Conv2d(9, 17, 3, padding=1, bias=has_bias, padding_mode=padding)
    batch = torch.randn(count, 9, height, width)
    assert torch.allclose(WinogradConv(direct)(batch), direct(batch), atol=1e-4)


@settings(max_examples=60)
@given(
    st.sampled_from([InvertedResidual, DepthwiseSeparableConv]),
    st.sampled_from([(16, 16), (17, 70), (40, 40), (90, 19)]),
    st.tuples(st.sampled_from([3, 5]), st.integers(1, 2)),
    st.sampled_from([nn.ReLU, nn.ReLU6, nn.Hardswish]),
    st.tuples(st.integers(1, 19), st.integers(1, 9), st.integers(1, 9)),
    st.tuples(st.booleans(), st.integers(1, 3)),
)
def test_a_mobile_block_equals_timms(kind, channels, kernel, activation, shape, extras):
    def gate(width, **_):
        return SqueezeExcite(width, rd_channels=21, gate_layer=nn.Hardsigmoid)

    block = lived_in(kind(*channels, *kernel, act_layer=activation, se_layer=extras[0] and gate))
    batch = 3 * images(shape[0], channels[0], shape[1:])
    with torch_threads_kept():
        torch.set_num_threads(extras[1])
        found = MobileBlock(block)(batch)
    assert is_close(found, block(batch))


@pytest.mark.parametrize(
    "options",
    [{"dilation": 2}, {"group_size": 4}, {"exp_kernel_size": 3}, {"act_layer": nn.GELU},
     {"pad_type": "valid"}, {"norm_layer": timm.layers.GroupNorm1}, {"out_chs": 4},
     {"stride": 2, "aa_layer": timm.layers.BlurPool2d}, {"stride": 2, "s2d": 1}],
)  # fmt: skip
def test_a_block_that_the_kernel_does_not_cover_is_left(options):
    network = nn.Sequential(InvertedResidual(**{"in_chs": 32, "out_chs": 32} | options)).eval()
    use_mobile_blocks(network)
    assert type(network[0]) is InvertedResidual


def test_threads_share_one_copy():
    network, batches = lived_in("lcnet_050"), [images(count) for count in (1, 9, 2, 5, 9, 3)]
    fast = torch.inference_mode()(optimised(network, SIZE, CPU, torch.float32))
    with ThreadPoolExecutor(3) as pool:
        assert all(map(is_close, pool.map(fast, batches), map(network, batches)))


def test_tracing_leaves_other_networks_alone():
    other, seen = nn.ReLU(), []
    network = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU()).eval()
    network.register_forward_hook(lambda *_: seen.append(other(torch.tensor(-1.0)).item()))
    assert dict(tracing.traced_parts(network)).keys() == {network}
    assert seen == [0]
