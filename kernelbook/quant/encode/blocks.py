"""From blocks of weights to the values of a format's fields, by search."""

from collections.abc import Callable

import numpy as np

from kernelbook.core.arrays import Array, Floats
from kernelbook.quant.describe import Format
from kernelbook.quant.encode.codebook import Codebook
from kernelbook.quant.encode.groups import Groups
from kernelbook.quant.encode.packing import code_fields
from kernelbook.quant.encode.scheme import scheme_of
from kernelbook.quant.encode.search import Fields, search


def searched_fields(
    fmt: Format, x: Floats, importance: Floats, make_groups: Callable[..., Groups] = Groups
) -> Fields:
    """`x` is [blocks, block size], and so is `importance`, which repeats if it is shorter."""
    scheme, blocks = scheme_of(fmt), len(x)
    fields, x = _take_signs(fmt, x, importance) if stores_signs_apart(fmt) else ({}, x)
    group, span = scheme.step.sharing
    shape = (-1, span // group, group)
    groups = make_groups(x.reshape(shape), importance.reshape(shape), scheme.levels)
    scales, codes = search(groups, scheme)
    fields |= {name: values.T[: groups.count] for name, values in scales.items()}
    if isinstance(scheme.levels, Codebook):
        shift, fields["index"] = np.divmod(codes.reshape(blocks, -1), fmt.tables[0].shape[0])
        if "down" in fmt.fields:
            fields["down"] = shift[:, :: scheme.levels.run]
    else:
        fields |= code_fields(fmt, codes.reshape(blocks, -1))
    return {name: values.reshape(blocks, -1) for name, values in fields.items()}


def stores_signs_apart(fmt: Format) -> bool:
    return isinstance(scheme_of(fmt).levels, Codebook) and "down" not in fmt.fields


def _take_signs(fmt: Format, x: Floats, importance: Floats) -> tuple[Fields, Array]:
    """The sign field, and the magnitudes that are left for the codebook to match."""
    minus = x < 0
    if "minus" in fmt.fields:
        return {"minus": minus}, np.abs(x)
    # Eight weights must have an even number of minus signs. If not, the cheapest is made wrong.
    harm = np.abs(x) * np.resize(importance, x.shape)
    eights = minus.reshape(-1, 8)
    (odd,) = np.nonzero(np.bitwise_count(np.packbits(minus)) & 1)
    eights[odd, harm.reshape(-1, 8)[odd].argmin(1)] ^= True
    return {"signs": np.packbits(minus, bitorder="little") & 127}, np.where(minus, -x, x)
