"""The published HistAuGAN, written out plainly on its checkpoint's own names, with no shortcut."""

import torch
from torch.nn import functional as f


def random_weights(width=64, domains=5):
    code, styled = 4 * width, 4 * width + domains + 8
    second = (styled + 8) // 2

    def residual(names, channels):
        return {f"{name}.model.{n}": (channels, channels, 3, 3) for name in names for n in (1, 5)}

    shapes = {
        "enc_c": {
            "conv.0.model.1": (width, 3, 7, 7),
            "conv.1.model.1": (2 * width, width, 3, 3),
            "conv.2.model.1": (code, 2 * width, 3, 3),
            **residual([f"conv.{n}" for n in (3, 4, 5, 6)], code),
        },
        "enc_a": {"fc.0": (8, code), "fcVar.0": (8, code), "conv.1": (width, 3 + domains, 4, 4)},
        "gen": {
            **residual(["dec_share.0"], code),
            **residual([f"dec1.{n}" for n in range(3)], styled),
            "dec2.0.model.0": (styled + 8, second, 3, 3),
            "dec2.0.model.1": (second, 1, 1),
            "dec3.0.model.0": (second + 8, (second + 8) // 2, 3, 3),
            "dec3.0.model.1": ((second + 8) // 2, 1, 1),
            "dec4.0": ((second + 8) // 2 + 8, 3, 1, 1),
        },
    }
    for n in (2, 3, 4):
        a, b = (n - 1) * width, n * width
        layers = {"conv.2": (a, a, 3, 3), "conv.4.1": (b, a, 3, 3), "shortcut.1": (b, a, 1, 1)}
        shapes["enc_a"] |= {f"conv.{n}.{name}": shape for name, shape in layers.items()}
    generator, weights = torch.Generator().manual_seed(0), {}
    for network, layers in shapes.items():
        weights[network] = {}
        for name, shape in layers.items():
            is_norm, is_transposed = len(shape) == 3, name.startswith(("dec2", "dec3", "dec4"))
            bias = shape if is_norm else shape[is_transposed]
            weights[network][f"{name}.weight"] = is_norm + 0.06 * torch.randn(
                shape, generator=generator
            )
            weights[network][f"{name}.bias"] = 0.06 * torch.randn(bias, generator=generator)
    return weights


def _conv(x, weights, name, stride=1, pad=1):
    padded = f.pad(x, (pad,) * 4, "reflect")
    return f.conv2d(padded, weights[f"{name}.weight"], weights[f"{name}.bias"], stride)


def _residual(x, weights, name):
    inner = f.instance_norm(_conv(x, weights, f"{name}.model.1")).relu()
    return x + f.instance_norm(_conv(inner, weights, f"{name}.model.5"))


def _join(x, *vectors):
    return torch.cat([x, *(v[..., None, None].expand(-1, -1, *x.shape[2:]) for v in vectors)], 1)


def render(weights, x, z, d):
    encoder, generator = weights["enc_c"], weights["gen"]
    x = f.leaky_relu(_conv(x, encoder, "conv.0.model.1", pad=3), 0.01)
    for n in (1, 2):
        x = f.instance_norm(_conv(x, encoder, f"conv.{n}.model.1", 2)).relu()
    for n in (3, 4, 5, 6):
        x = _residual(x, encoder, f"conv.{n}")
    x = _join(_residual(x, generator, "dec_share.0"), d, z)
    for n in range(3):
        x = _residual(x, generator, f"dec1.{n}")
    for name in ("dec2.0.model", "dec3.0.model"):
        x = f.conv_transpose2d(
            _join(x, z), generator[f"{name}.0.weight"], generator[f"{name}.0.bias"], 2, 1, 1
        )
        x = (
            f.layer_norm(x, x.shape[1:]) * generator[f"{name}.1.weight"]
            + generator[f"{name}.1.bias"]
        ).relu()
    return f.conv_transpose2d(
        _join(x, z), generator["dec4.0.weight"], generator["dec4.0.bias"]
    ).tanh()


def attribute(weights, x, d):
    encoder = weights["enc_a"]
    x = _conv(_join(x, d), encoder, "conv.1", 2)
    for n in (2, 3, 4):
        main = _conv(f.leaky_relu(x, 0.2), encoder, f"conv.{n}.conv.2")
        main = _conv(f.leaky_relu(main, 0.2), encoder, f"conv.{n}.conv.4.1")
        x = f.avg_pool2d(main, 2) + _conv(
            f.avg_pool2d(x, 2), encoder, f"conv.{n}.shortcut.1", pad=0
        )
    x = f.leaky_relu(x, 0.2).mean((2, 3))
    return [
        f.linear(x, encoder[f"{head}.0.weight"], encoder[f"{head}.0.bias"])
        for head in ("fc", "fcVar")
    ]
