"""The controls that choose what the warp kernel runs on, and the run that follows from them."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from kernelbook.attention import warp
from kernelbook.attention.examples import EXAMPLES, MASKS, PRECISIONS, example, example_mask
from kernelbook.attention.problem import Problem
from kernelbook.attention.warp import WarpConfig
from kernelbook.core.errors import InputError
from kernelbook.core.trace import Recorder, Step
from kernelbook.devices.cuda_language import WARP_SIZE
from kernelbook.devices.simulator.run import Run, execute
from kernelbook.show.controls import Controls

_MOST = {"heads": 32, "queries": 32, "keys": 32, "head_size": 128}


@dataclass(frozen=True)
class Setup:
    problem: Problem
    config: WarpConfig
    run: Run

    @classmethod
    def of(
        cls, problem: Problem, config: WarpConfig, head: int | None = None, row: int | None = None
    ) -> "Setup":
        """Run the blocks of one head, or the block of one row, or else all."""
        launch = warp.plan(problem, config)
        blocks = slice(None)
        if head is not None:
            first = head * launch.grid[0] + (row or 0) // config.rows_per_block
            blocks = slice(first, first + (launch.grid[0] if row is None else 1))
        run = execute(
            launch, Recorder(), check=False, warp_by_warp=config.warp_by_warp, only_blocks=blocks
        )
        return cls(problem, config, run)

    def block(self, head: int, row: int) -> range:
        """The numbers of the threads in the block that has this row."""
        launch = self.run.launch
        first = (head * launch.grid[0] + row // launch.block[1]) * launch.block_threads
        return range(first, first + launch.block_threads)

    def warp(self, head: int, row: int) -> range:
        return self.block(head, row)[row % self.run.launch.block[1] * WARP_SIZE :][:WARP_SIZE]

    def moves(self, source: str, target: str) -> list[tuple[Step, Step]]:
        """Each load from one array whose value goes straight to another."""
        return [
            (load, store)
            for load, store in pairwise(self.run.steps)
            if (load.data.get("array"), store.data.get("array")) == (source, target)
        ]

    @property
    def footer(self) -> str:
        launch = self.run.launch
        return f"From a run in {self.run.ran_on}, with grid {launch.grid} and block {launch.block}."


def given_problem(q: Any, k: Any, v: Any, **options: Any) -> Problem | None:
    """The reader's own arrays, if there are any and they fit on a page."""
    if q is None and k is None and v is None:
        if any(value is not None for value in options.values()):
            raise InputError("mask, causal and scale go with q, k and v of your own.")
        return None
    problem = Problem.of(q, k, v, **options)
    if problem.is_empty:
        raise InputError("There is nothing to draw: q or k is empty.")
    for name, most in _MOST.items():
        if getattr(problem, name) > most:
            raise InputError(
                f"These pictures take {name} up to {most}, not {getattr(problem, name):,}. "
                "Pass a slice, such as q[:, :4, :8], k[:, :2, :16] and v[:, :2, :16]."
            )
    return problem


def choose_problem(ui: Controls, given: Problem | None, *, heads: int, queries: int) -> Problem:
    """A batch of one: from the reader's arrays, or an example of the chosen shape."""
    if given is not None:
        batch = ui.number("batch", 0, given.batch - 1, 0) if given.batch > 1 else 0
        arrays = {name: getattr(given, name) for name in ("q", "k", "v", "mask")}
        return replace(given, **{n: a[batch, None] for n, a in arrays.items() if a is not None})
    name = ui.choice("input", EXAMPLES, "rising")
    precision = ui.choice("precision", PRECISIONS)
    mask = ui.choice("mask", MASKS)
    head_size = 64 if name.startswith("smollm2") else ui.slider("head size", 1, 128, 64)
    queries, keys = ui.slider("queries", 1, 16, queries), ui.slider("keys", 1, 16, 6)
    heads = ui.slider("heads", 1, 9, heads)
    divisors = [count for count in range(1, heads + 1) if heads % count == 0]
    kv_heads = ui.choice("KV heads", divisors, divisors[(len(divisors) - 1) // 2])
    shape = {"queries": queries, "keys": keys, "heads": heads, "kv_heads": kv_heads}
    q, k, v = example(name, head_size=head_size, precision=precision, **shape)
    return Problem.of(q, k, v, **example_mask(mask, queries, keys))


def choose_config(ui: Controls, *switches: str) -> WarpConfig:
    """Sliders for the sizes, and a toggle for each of these fields."""
    return WarpConfig(
        rows_per_block=ui.slider("rows per block", 1, 8, 2),
        keys_per_tile=ui.slider("keys per tile", 1, 16, 3),
        **{name: ui.toggle(name.replace("_", " "), getattr(WarpConfig, name)) for name in switches},
    )


def choose_index(ui: Controls, label: str, count: int, default: int = 0) -> int:
    return ui.slider(label, 0, count - 1, default) if count > 1 else 0
