import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelbook as kb
from kernelbook.core.compare import bit_mismatches
from kernelbook.quant import (
    FORMATS,
    Field,
    Format,
    Position,
    QuantTensor,
    Span,
    Table,
    parity,
    select,
)
from tests.support import recording

D = Field("d", "scale", lambda _: Span(0, 0, 16), shared_by=8, kind="f16")
Q = Field("q", "code", lambda i: Span(2, 4 * i, 4))


def described(weight=lambda d, q: d * q, fields=(D, Q), code_bytes=4):
    layout = {"d": 2, "qs": code_bytes}
    return Format("mine", block_size=8, layout=layout, fields=fields, weight=weight)


@given(st.sampled_from(list(FORMATS)), st.integers(0, 39))
def test_pack_undoes_unpack(name, start):
    blocks = recording("quants", f"{name}.npz")["random_bytes"][start:]
    np.testing.assert_array_equal(FORMATS[name].pack(**FORMATS[name].unpack(blocks)), blocks)


@pytest.mark.parametrize("backend", ["reference", "numba"])
def test_a_new_format_decodes_like_plain_python(backend):
    """Its block is no multiple of eight, its codes straddle bytes, and it uses every operation."""
    levels, rows = np.linspace(-1, 1, 32, dtype=np.float32), np.arange(64).reshape(32, 2) * 1000
    levels_table, rows_table = Table("levels", levels), Table("rows", rows)

    def weight(d, q, bias, place):
        mixed = ((q ^ 5) | (q >> 1)) + parity(q) + (q != 3) + rows_table[q, place] - bias
        return select(d < 0.0, -levels_table[q], mixed / 4) * d

    fields = [
        Field("d", "scale", lambda _: Span(0, 0, 32), shared_by=12, kind="f32"),
        Field("q", "code", lambda i: Span(4, 5 * i, 5)),
        Field("bias", "minimum", lambda _: Span(11, 4, 4), shared_by=12, kind="int"),
        Position("place", lambda i: i % 2),
    ]
    fmt = Format("odd", block_size=12, layout={"d": 4, "qs": 8}, fields=fields, weight=weight)
    rng = np.random.default_rng(0)
    d = rng.normal(size=(20, 1)).astype(np.float32)
    q, bias = rng.integers(0, 32, (20, 12)), rng.integers(-8, 8, (20, 1))
    mixed = ((q ^ 5) | (q >> 1)) + np.bitwise_count(q) % 2 + (q != 3) + rows[q, np.arange(12) % 2]
    expected = np.where(d < 0, -levels[q], ((mixed - bias) / 4).astype(np.float32)) * d
    got = QuantTensor(fmt.pack(d=d, q=q, bias=bias), fmt).dequantize(backend=backend)
    assert not bit_mismatches(got, expected).any()


def test_two_formats_of_one_name_never_share_compiled_code():
    block = described().pack(d=1, q=3)
    for factor in (2, 5):
        fmt = described(lambda d, q, factor=factor: d * q * factor)
        assert QuantTensor(block, fmt).dequantize()[0, 0] == 3 * factor


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"code_bytes": 5}, "gap at byte 6"),
        ({"code_bytes": 3}, "byte 5 would lie outside"),
        (
            {"fields": [D, Field("q", "code", lambda i: Span(1, 4 + 4 * i, 4))]},
            "d, q overlap at byte 1 bits 4–7",
        ),
        ({"fields": [D, Field("q", "code", lambda i: (2, 0, 4))]}, "must be at a Span"),
        ({"fields": [D, Field("q", "code", Q.at, shared_by=3)]}, "does not divide"),
        ({"fields": [D, Field("q", "colour", Q.at)]}, "Unknown field role"),
        ({"fields": [D, Q, Q]}, "same name"),
        (
            {"weight": lambda d, q: d * Table("t", range(15))[q]},
            "from 0 to 15, but must stay within 0 to 14",
        ),
        ({"weight": lambda d, q: d * Table("t", range(16))[q - 1]}, "from -1 to 14"),
        ({"weight": lambda d, q: d * (1 << (q * 3))}, "shift count"),
        ({"weight": lambda d, q: d * (q << 30)}, "result of <<"),
        ({"weight": lambda d, q: d if q else -d}, "use select"),
        ({"weight": lambda d, q: d * [1, 2][q]}, "Table"),
        ({"weight": lambda d, q: d * (q // 2)}, "may use"),
        ({"weight": lambda d, q: d & q}, "whole numbers"),
        ({"weight": lambda d: d}, "takes the arguments d, q"),
    ],
)
def test_a_faulty_description_is_refused_with_its_cause(arguments, message):
    with pytest.raises(kb.KernelbookError, match=message):
        described(**arguments)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"q": 16}, "0 to 15"),
        ({"q": 1.5}, "whole"),
        ({"q": np.nan}, "whole"),
        ({"q": [1, 2]}, "shape"),
        ({"z": 1}, "not z"),
    ],
)
def test_values_that_do_not_fit_are_not_packed(values, message):
    with pytest.raises(kb.KernelbookError, match=message):
        described().pack(**values)
