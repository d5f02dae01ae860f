"""How the six tuned formats fit one formula: within a group, weight = scale * code + offset."""

from dataclasses import dataclass

from kernelbook.jit.dot import best_path


@dataclass(frozen=True)
class Layout:
    """The scale is the block's `d`, times the group's own multiplier if the block has several.

    The offset is `-zero_point * scale`; if `zero_point` is None, it is stored like the scale.
    """

    bits: int
    zero_point: int | None
    group: int = 32
    groups_per_block: int = 1

    @property
    def lanes(self) -> int:
        """Rows in a panel: as many as make a group's codes fill eight registers, or more."""
        return max(8, best_path().lanes) * 32 // self.group

    @property
    def factors(self) -> int:
        """How many numbers are stored beside the codes: a scale, and perhaps an offset."""
        return 2 if self.zero_point is None else 1


LAYOUTS = {
    "Q4_0": Layout(bits=4, zero_point=8),
    "Q4_1": Layout(bits=4, zero_point=None),
    "Q5_0": Layout(bits=5, zero_point=16),
    "Q8_0": Layout(bits=8, zero_point=0),
    "Q4_K": Layout(bits=4, zero_point=None, groups_per_block=8),
    "Q6_K": Layout(bits=6, zero_point=32, group=16, groups_per_block=16),
}
