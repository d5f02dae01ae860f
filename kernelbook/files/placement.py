"""Checking that tensors lie where a header says: inside the file, and clear of each other."""

from dataclasses import replace

from kernelbook.core.names import printable
from kernelbook.files.sources import Source
from kernelbook.files.tensor import Tensor


def cut_short(source: Source, expected: int, *, at_least: bool = False) -> str:
    return (
        f"{printable(source.name)} is cut short: it has {source.size:,} bytes of "
        f"{'at least' if at_least else 'the expected'} {expected:,}. "
        "Download it again."
    )


def mark_misplaced(tensors: list[Tensor], source: Source) -> list[Tensor]:
    """Give a `problem` to each tensor that overlaps another or runs past the end of the file."""
    expected = max((tensor.offset + tensor.nbytes for tensor in tensors), default=0)
    overlapping = _overlapping([t for t in tensors if t.nbytes and not t.problem])

    def problem(tensor: Tensor) -> str | None:
        if tensor in overlapping:
            return "the tensors' sizes do not match their offsets, so some would share bytes."
        if tensor.nbytes and tensor.offset + tensor.nbytes > source.size:
            return cut_short(source, expected)
        return None

    return [with_problem(tensor, problem(tensor)) for tensor in tensors]


def with_problem(tensor: Tensor, problem: str | None) -> Tensor:
    """The first problem found is the one that a tensor keeps."""
    return replace(tensor, problem=problem) if problem and not tensor.problem else tensor


def _overlapping(tensors: list[Tensor]) -> set[Tensor]:
    found: set[Tensor] = set()
    furthest = None
    for tensor in sorted(tensors, key=lambda tensor: tensor.offset):
        if furthest is not None and tensor.offset < furthest.offset + furthest.nbytes:
            found |= {furthest, tensor}
        if furthest is None or tensor.offset + tensor.nbytes > furthest.offset + furthest.nbytes:
            furthest = tensor
    return found
