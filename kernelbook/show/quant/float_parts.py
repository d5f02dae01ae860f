"""A float's three fields: their colours, and the sum that they stand for."""

import math

from kernelbook.core.floats import FloatType
from kernelbook.quant.explain import spell


def float_roles(kind: FloatType) -> list[str]:
    """The role of each bit, top bit first."""
    counts = {
        "sign": kind.sign_bits,
        "exponent": kind.exponent_bits,
        "mantissa": kind.mantissa_bits,
    }
    return [role for role, count in counts.items() for _ in range(count)]


def float_arithmetic(kind: FloatType, bits: int) -> str:
    """Such as `−(1 + 78/1024) × 2^(6 − 15) = −0.0021019`."""
    sign, exponent, mantissa = kind.split(bits)
    value = float(kind.decode(bits))
    if not math.isfinite(value):
        return f"{spell(value)}, a pattern that {kind.name} sets aside"
    fraction = f"{mantissa}/{1 << kind.mantissa_bits}"
    power = f"2^({exponent} − {kind.bias})"
    if not kind.mantissa_bits:
        product = power
    elif exponent:
        product = f"(1 + {fraction}) × {power}"
    else:
        product = f"(0 + {fraction}) × 2^(1 − {kind.bias})"
    return f"{'−' * sign}{product} = {value:.7g}".replace("= -", "= −")
