"""Cases, an oracle and a picture for every exercise that decodes a block."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelbook.core.arrays import Bytes, Floats
from kernelbook.core.compare import mismatches
from kernelbook.exercises.exercise import Case
from kernelbook.files.samples import sample
from kernelbook.quant import QuantTensor, get_format
from kernelbook.show.quant.diagram import BlockDiagram
from kernelbook.show.scene import Frame, Scene, Text

# Answers may work in float32 or float64, and multiply in any order.
RTOL = 1e-5


def half(block: Bytes, byte: int) -> float:
    return float(block[byte : byte + 2].view(np.float16)[0])


def decoded(name: str, block: Bytes) -> Floats:
    return QuantTensor(block, name).dequantize(backend="reference")


def repacked(name: str, block: Bytes, **changes: Callable[[Any], Any]) -> Floats:
    """Decode `block` as if some of its fields had been read wrongly."""
    fmt = get_format(name)
    fields = fmt.unpack(block)
    fields |= {field: change(fields[field]) for field, change in changes.items()}
    return decoded(name, fmt.pack(**fields)[0])


def random_block(name: str, rng: np.random.Generator, scale: float | None = None) -> Bytes:
    """Random bits, but with finite fp16 scales."""
    fmt = get_format(name)
    fields = fmt.unpack(rng.integers(0, 256, fmt.block_bytes, np.uint8))
    for field in (field for field in fmt.fields.values() if field.kind == "f16"):
        size = rng.uniform(0.01, 1) if scale is None else scale
        fields[field.name] = np.array([[size]])
    return fmt.pack(**fields)[0]


def block_cases(name: str) -> Callable[[np.random.Generator], Iterator[Case]]:
    def cases(rng: np.random.Generator) -> Iterator[Case]:
        if "d" in get_format(name).fields:
            yield Case("a block whose scale is 1", (random_block(name, rng, 1),))
            yield Case("a block with a negative scale", (random_block(name, rng, -0.5),))
            yield Case("a block with a subnormal scale", (random_block(name, rng, 3 * 2.0**-24),))
        for _ in range(8):
            yield Case("a block of random bits", (random_block(name, rng),))
        for block in rng.choice(sample(name).blocks, 3):
            yield Case("a block of SmolLM2", (block,))

    return cases


def block_scene(name: str, block: Bytes, got: Any, expected: Any, caption: str = "") -> Scene:
    """The chapter's diagram, with the learner's weights beneath the right ones."""
    diagram = BlockDiagram(get_format(name), block)
    yours = np.asarray(got, np.float64)
    wrong = mismatches(yours, expected, rtol=RTOL)
    first = int(wrong.argmax())
    roles = np.where(wrong, "wrong", "right")
    rows: list[list[Any]] = [
        [diagram.bits()],
        [Text("notes", diagram.arithmetic(first))],
        [diagram.weights(yours, title="Your weights (red: wrong)", role=roles, shade="flat")],
    ]
    caption += f"Your weight {first} is {yours[first]:.5g}, not {expected[first]:.5g}. "
    caption += "Point at any weight for the right sum."
    frame = Frame(caption, rows, lit=diagram.lit_by(first))
    return Scene(diagram.title, [frame], links=diagram.links(), legend=diagram.legend)


def decoding(name: str, cases: Any = None) -> dict[str, Any]:
    """The parts of an `Exercise` whose task is to decode one block of this format."""
    return {
        "cases": cases or block_cases(name),
        "oracle": lambda block: decoded(name, block),
        "rtol": RTOL,
        "picture": lambda case, expected, got: block_scene(name, case.arguments[0], got, expected),
    }
