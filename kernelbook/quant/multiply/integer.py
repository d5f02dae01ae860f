"""int8 activations times panels of weights: the IME kernel's plan, on this CPU.

Within a group, a weight is `scale * code + offset` and an activation is `step * code`, so

    sum(w * x) = scale * step * (an integer dot product) + offset * sum(x)

Each lane of a vector is one row of a panel. A group is unpacked once, for every row of x.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from kernelbook.core.arrays import Floats
from kernelbook.jit import simd
from kernelbook.jit.compiler import Kernel, helper, kernel, reads, writes
from kernelbook.jit.dot import STEP, dot
from kernelbook.jit.memory import CACHE_LINE
from kernelbook.quant.multiply.activations import BLOCK, quantize_block
from kernelbook.quant.multiply.layouts import Layout

BAND_ROWS = 64  # rows of x whose codes stay in cache while all the panels pass
PREFETCH_BYTES = 2048
PANELS = types.Tuple([reads(np.uint8, 1), reads(np.uint16, 1), reads(np.int8, 1)])


def _code_reader(layout: Layout) -> Any:
    """Make `read(codes, at)`: one group's codes, a byte each, in the order that `dot` takes."""
    bits, step_bytes = layout.bits, STEP * layout.lanes
    all_bytes = layout.group * layout.lanes
    nibble_bytes = all_bytes // 2

    @helper
    def whole_bytes(codes: Any, at: int) -> Any:
        return simd.load(codes, at, all_bytes)

    @helper
    def nibbles(codes: Any, at: int) -> Any:
        pairs = simd.load(codes, at, nibble_bytes)
        return simd.join(pairs & 15, pairs >> 4)

    @helper
    def with_top_bits(codes: Any, at: int) -> Any:
        # One more vector has the top bits of every step. x86 shifts no lane narrower than 16 bits.
        top = simd.bitcast(simd.load(codes, at + nibble_bytes, step_bytes), np.uint16)
        if bits == 5:
            top_2 = simd.join(top, top >> 1)
            top_4 = simd.join(top_2, top_2 >> 2)
            fifth = simd.bitcast(simd.join(top_4 << 4, top_4), np.uint8) & 0x10
            return nibbles(codes, at) | fifth
        top_2 = simd.join(top, top >> 2)
        return nibbles(codes, at) | (simd.bitcast(simd.join(top_2 << 4, top_2), np.uint8) & 0x30)

    return {4: nibbles, 5: with_top_bits, 6: with_top_bits, 8: whole_bytes}[bits]


def _factor_reader(layout: Layout) -> Any:
    """Make `read(halves, multipliers, group)`: one group's scales and offsets, a lane a row."""
    lanes, factors, per_block = layout.lanes, layout.factors, layout.groups_per_block
    zero_point = layout.zero_point or 0

    @helper
    def factor(halves: Any, multipliers: Any, group: int, which: int) -> Any:
        at = (group // per_block * factors + which) * lanes
        value = simd.half_to_float(simd.load(halves, at, lanes))
        if per_block > 1:
            own = simd.load(multipliers, (group * factors + which) * lanes, lanes)
            value *= simd.convert(own, np.float32)
        return value

    @helper
    def read(halves: Any, multipliers: Any, group: int) -> Any:
        scale = factor(halves, multipliers, group, 0)
        if factors == 2:
            return scale, factor(halves, multipliers, group, 1)
        return scale, scale * -zero_point

    return read


def _activation_writer(layout: Layout) -> Any:
    """Make `write(x, row, codes, terms, r)`, which lays a row out in the order that it is read."""
    size = layout.group

    @helper
    def write_group(step: Any, whole: Any, codes: Any, terms: Any, group: int, r: int) -> None:
        narrow = simd.convert(simd.convert(whole, np.int32), np.int8)
        simd.store(codes, (group, r, 0), narrow)
        terms[group, r, 0] = step
        terms[group, r, 1] = step * simd.total(whole)

    @helper
    def write(x: Any, row: int, codes: Any, terms: Any, r: int) -> None:
        for k in range(0, x.shape[1], BLOCK):
            step, whole = quantize_block(simd.load(x, (row, k), BLOCK))
            write_group(step, simd.part(whole, 0, size), codes, terms, k // size, r)
            if size < BLOCK:
                write_group(step, simd.part(whole, 16, 16), codes, terms, k // size + 1, r)

    return write


def _panel_adder(layout: Layout) -> Any:
    """Make `add(x_codes, x_terms, panels, panel, sums)`: the loop in which the time goes."""
    lanes, bits, has_offset = layout.lanes, layout.bits, layout.zero_point != 0
    group_bytes = lanes * layout.group * bits // 8
    read_codes, read_factors = _code_reader(layout), _factor_reader(layout)

    @helper
    def add(x_codes: Any, x_terms: Floats, panels: Any, panel: int, sums: Floats) -> None:
        codes, halves, multipliers = panels
        groups, rows, _ = x_codes.shape
        for g in range(groups):
            group = panel * groups + g
            for line in range(0, group_bytes, CACHE_LINE):
                simd.prefetch(codes, group * group_bytes + PREFETCH_BYTES + line)
            weights = read_codes(codes, group * group_bytes)
            scale, offset = read_factors(halves, multipliers, group)
            for r in range(rows):
                products = simd.convert(dot(x_codes, (g, r, 0), weights, lanes, bits), np.float32)
                total = simd.load(sums, r * lanes, lanes)
                if has_offset:
                    total = simd.fma(offset, x_terms[g, r, 1], total)
                simd.store(sums, r * lanes, simd.fma(products, scale * x_terms[g, r, 0], total))

    return add


@cache
def panel_kernel(layout: Layout) -> Kernel:
    """Compile the product for one layout."""
    lanes, size = layout.lanes, layout.group
    write_activations, add_panel = _activation_writer(layout), _panel_adder(layout)

    @kernel(reads(np.float32, 2), PANELS, writes(np.float32, 2), int, int)
    def multiply(x: Floats, panels: Any, out: Floats, start: int, stop: int) -> None:
        for first in range(0, len(x), BAND_ROWS):
            rows, groups = min(BAND_ROWS, len(x) - first), x.shape[1] // size
            x_codes = np.empty((groups, rows, size), np.int8)
            x_terms = np.empty((groups, rows, 2), np.float32)
            sums = np.zeros(rows * lanes, np.float32)
            for r in range(rows):
                write_activations(x, first + r, x_codes, x_terms, r)
            for panel in range(start, stop):
                add_panel(x_codes, x_terms, panels, panel, sums)
                column = panel * lanes
                for r in range(rows):
                    results = simd.load(sums, r * lanes, lanes)
                    simd.store_first(out, (first + r, column), results, out.shape[1] - column)
                    simd.store(sums, r * lanes, simd.zeros(np.float32, lanes))

    return multiply
