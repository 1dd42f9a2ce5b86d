"""The innermost loops of a convolution, as LLVM vector code that numba kernels can call.

numba's own loops cannot keep a tile of sums in registers. The convolution is indirect (Dukhan
2019): tables say where in a flat array each pixel's window starts, and where its taps lie.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Offsets = NDArray[np.intp]

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
# The sums of so many pixels and tiles of channels fill the vector registers.
LANES, _PIXELS, _MAX_TILES = (16, 8, 3) if _HAS_AVX512 else (8, 6, 2)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Layer(NamedTuple):
    """Results are clipped to between `low` and `high`, or else go through a hard swish."""

    weights: Floats  # (tiles, the bias and each tap, LANES). The last tile overlaps the one before.
    channels: int
    is_depthwise: bool
    low: np.float32
    high: np.float32
    is_swish: bool
    taps: Offsets
    reads: Offsets  # (images, pixels)
    writes: Offsets


@intrinsic
def convolve(_: object, *given: types.Type) -> tuple[Signature, Callable[..., None]]:
    """convolve(layer, pixels, source, target, skip), where `skip` may be empty."""
    arguments = types.StarArgTuple.from_types(given)

    def generate(
        context: BaseContext, code: ir.IRBuilder, _: Signature, values: list[ir.Value]
    ) -> None:
        def unpacked(kind: types.Type, value: ir.Value) -> ir.Value:
            if isinstance(kind, types.BaseTuple):
                return list(map(unpacked, kind, cgutils.unpack_tuple(code, value)))
            is_array = isinstance(kind, types.Array)
            return context.make_array(kind)(context, code, value) if is_array else value

        _Generator(code, *unpacked(arguments, values[0])).all_pixels()

    return types.void(arguments), generate


class _Generator:
    def __init__(
        self, code: ir.IRBuilder, layer: list[ir.Value], pixels: ir.Value, *arrays: ir.Value
    ) -> None:
        self.code, self.layer = code, dict(zip(Layer._fields, layer, strict=True))
        self.pixels, self.number = pixels, pixels.type
        self.source, self.target, self.skip = arrays

    def all_pixels(self) -> None:
        """Past the end, the last pixel is repeated."""
        code, number, layer = self.code, self.number, self.layer
        last, tiles = (
            code.sub(self.pixels, number(1)),
            code.extract_value(layer["weights"].shape, 0),
        )
        with cgutils.for_range_slice(code, number(0), self.pixels, number(_PIXELS)) as (first, _):
            pixels = [self._minimum(code.add(first, number(i)), last) for i in range(_PIXELS)]
            reads, writes = (
                [code.load(code.gep(layer[table].data, [each])) for each in pixels]
                for table in ("reads", "writes")
            )
            windows = [code.gep(self.source.data, [each]) for each in reads]
            with code.if_else(layer["is_depthwise"]) as (depthwise, dense):
                with depthwise, cgutils.for_range(code, tiles) as loop:
                    self._tiles([loop.index], windows, writes, is_depthwise=True)
                with dense:
                    start = number(0)
                    for step in map(number, range(_MAX_TILES, 0, -1)):
                        stop = code.sub(tiles, code.srem(code.sub(tiles, start), step))
                        with cgutils.for_range_slice(code, start, stop, step) as (tile, _):
                            some = [code.add(tile, number(i)) for i in range(step.constant)]
                            self._tiles(some, windows, writes, is_depthwise=False)
                        start = stop

    def _tiles(
        self,
        tiles: list[ir.Value],
        windows: list[ir.Value],
        writes: list[ir.Value],
        is_depthwise: bool,
    ) -> None:
        code, number, taps = self.code, self.number, self.layer["taps"]
        last_channel = code.sub(self.layer["channels"], number(LANES))
        channels = [self._minimum(code.mul(tile, number(LANES)), last_channel) for tile in tiles]
        weights = code.bitcast(self.layer["weights"].data, _VECTOR.as_pointer())
        biases = [
            code.gep(weights, [code.mul(tile, code.add(taps.nitems, number(1)))]) for tile in tiles
        ]
        sums = [
            [cgutils.alloca_once_value(code, code.load(bias, align=4)) for bias in biases]
            for _ in windows
        ]
        with cgutils.for_range(code, taps.nitems) as loop:
            row, tap = code.add(loop.index, number(1)), code.load(code.gep(taps.data, [loop.index]))
            factors = [code.load(code.gep(bias, [row]), align=4) for bias in biases]
            for window, totals in zip(windows, sums, strict=True):
                if is_depthwise:
                    value = code.load(self._vector_at(window, code.add(tap, channels[0])), align=4)
                else:
                    value = self._splat(code.load(code.gep(window, [tap])))
                for factor, total in zip(factors, totals, strict=True):
                    code.store(self._multiply_add(value, factor, code.load(total)), total)
        offsets = [code.add(write, channel) for write in writes for channel in channels]
        self._finish([total for totals in sums for total in totals], offsets)

    def _finish(self, sums: list[ir.Value], offsets: list[ir.Value]) -> None:
        code = self.code
        zero, sixth, half, one = (_VECTOR([each] * LANES) for each in (0.0, 1 / 6, 0.5, 1.0))
        with code.if_else(self.layer["is_swish"]) as (swish, clipped):
            with swish:
                for total in sums:
                    gate = self._clip(self._multiply_add(code.load(total), sixth, half), zero, one)
                    code.store(code.fmul(code.load(total), gate), total)
            with clipped:
                low, high = self._splat(self.layer["low"]), self._splat(self.layer["high"])
                for total in sums:
                    code.store(self._clip(code.load(total), low, high), total)
        with code.if_then(code.icmp_signed(">", self.skip.nitems, self.number(0))):
            for total, offset in zip(sums, offsets, strict=True):
                skipped = code.load(self._vector_at(self.skip.data, offset), align=4)
                code.store(code.fadd(code.load(total), skipped), total)
        for total, offset in zip(sums, offsets, strict=True):
            code.store(code.load(total), self._vector_at(self.target.data, offset), align=4)

    def _vector_at(self, floats: ir.Value, offset: ir.Value) -> ir.Value:
        return self.code.bitcast(self.code.gep(floats, [offset]), _VECTOR.as_pointer())

    def _splat(self, value: ir.Value) -> ir.Value:
        first = self.code.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
        return self.code.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    def _multiply_add(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return self.code.fadd(self.code.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    def _minimum(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.code.select(self.code.icmp_signed("<", a, b), a, b)

    def _clip(self, value: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
        value = self.code.select(self.code.fcmp_ordered("<", value, low), low, value)
        return self.code.select(self.code.fcmp_ordered(">", value, high), high, value)
