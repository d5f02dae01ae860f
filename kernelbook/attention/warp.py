"""The `cuda-sim` backend: the warp-per-row CUDA kernel, launched in the warp simulator."""

import math
from dataclasses import dataclass, fields

import numpy as np

from kernelbook.attention.kernels import cuda_warp
from kernelbook.attention.problem import Problem
from kernelbook.core.arrays import Floats, as_integer
from kernelbook.core.errors import BackendError, InputError
from kernelbook.core.trace import Recorder
from kernelbook.devices import cuda_language
from kernelbook.devices.cuda_language import WARP_SIZE
from kernelbook.devices.cuda_launch import MOST_BLOCK_THREADS, MOST_SHARED_BYTES, Launch
from kernelbook.devices.simulator import run as simulator

RAN_ON = simulator.RAN_ON


@dataclass(frozen=True, kw_only=True)
class WarpConfig:
    """How the warp kernel runs. The sizes are the production kernel's, and its faults are off.

    keys_per_tile: the most; a tile shrinks to fit the keys, and 48 KiB of shared memory.
    barrier_after_load, barrier_after_use: the waits before a tile is read, and is replaced.
    masked_row_fault: hide keys with the lowest float32, so a fully masked row averages V.
    head_size_fault: round a lane's share down, and keep 8 registers. Unwritten outputs are NaN.
    check: raise KernelFault for a race or other fault. If False, return what came out.
    warp_by_warp: run each warp alone between barriers, so that a race damages the numbers.
    """

    rows_per_block: int = 32
    keys_per_tile: int = 64
    barrier_after_load: bool = True
    barrier_after_use: bool = True
    masked_row_fault: bool = False
    head_size_fault: bool = False
    check: bool = True
    warp_by_warp: bool = False

    def __post_init__(self) -> None:
        as_integer(self.rows_per_block, "rows_per_block", 1, MOST_BLOCK_THREADS // WARP_SIZE)
        as_integer(self.keys_per_tile, "keys_per_tile", 1)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool and not isinstance(value, bool | np.bool_):
                raise InputError(f"{field.name} must be True or False, not {value!r}.")


def run(problem: Problem, config: WarpConfig, recorder: Recorder) -> tuple[Floats, Floats]:
    """Return the output and the log-sum-exp of every row."""
    _refuse_if_too_long(problem, config)
    launch = plan(problem, config)
    simulator.execute(launch, recorder, check=config.check, warp_by_warp=config.warp_by_warp)
    return launch.arguments["out"], launch.arguments["lse"]


def plan(problem: Problem, config: WarpConfig) -> Launch:
    """The kernel, grid, block and arguments: the same for the simulator and for a GPU."""
    element = getattr(cuda_language, problem.precision)
    kernel = cuda_warp.build(
        problem.head_size,
        tile_keys(problem, config),
        element,
        barrier_after_load=bool(config.barrier_after_load),
        barrier_after_use=bool(config.barrier_after_use),
        masked_row_fault=bool(config.masked_row_fault),
        head_size_fault=bool(config.head_size_fault),
    )
    arguments = (
        *(array.astype(element, copy=False) for array in (problem.q, problem.k, problem.v)),
        _bias(problem),
        problem.keys if problem.causal_offset is None else problem.causal_offset,
        np.float32(problem.scale),
        np.full(problem.q.shape, np.nan, np.float32),
        np.full(problem.q.shape[:3], np.nan, np.float32),
    )
    return Launch.of(kernel, _grid(problem, config), (WARP_SIZE, config.rows_per_block), arguments)


def tile_keys(problem: Problem, config: WarpConfig) -> int:
    """How many keys a tile really holds."""
    pair_bytes = 2 * np.dtype(problem.precision).itemsize
    room = MOST_SHARED_BYTES - 16  # the second tile starts at a multiple of 16
    if problem.head_size * pair_bytes > room:
        raise BackendError(
            f"The warp kernel takes a head size of at most {room // pair_bytes} in "
            f"{problem.precision}, so that a key fits in shared memory, not {problem.head_size}. "
            "Use backend='numba'."
        )
    return min(int(config.keys_per_tile), problem.keys, room // (problem.head_size * pair_bytes))


def _grid(problem: Problem, config: WarpConfig) -> tuple[int, int, int]:
    return math.ceil(problem.queries / config.rows_per_block), problem.heads, problem.batch


def _bias(problem: Problem) -> Floats | None:
    """Either kind of mask, as numbers to add."""
    mask = problem.compact_mask
    if mask is None or mask.dtype != bool:
        return mask
    return np.where(mask, np.float32(0), cuda_warp.HIDDEN)


def statements(problem: Problem, config: WarpConfig) -> int:
    """An upper bound on the statements that the simulator will run."""
    per_lane, rows = cuda_warp.dims_per_lane(problem.head_size), int(config.rows_per_block)
    keys = tile_keys(problem, config)
    loading = 12 + 4 * math.ceil(keys * problem.head_size / (rows * WARP_SIZE))
    tiles = math.ceil(problem.keys / keys)
    one_batch = 30 + 7 * per_lane + tiles * loading + problem.keys * (39 + 7 * per_lane)
    blocks = math.prod(_grid(problem, config))
    if config.warp_by_warp:
        return one_batch * blocks * rows
    return one_batch * math.ceil(blocks / simulator.blocks_at_once(rows))


def _refuse_if_too_long(problem: Problem, config: WarpConfig) -> None:
    needed = statements(problem, config)
    if needed > simulator.MOST_STATEMENTS:
        raise BackendError(
            f"q of shape {problem.q.shape} with {problem.keys:,} keys would take the simulator "
            f"about {needed:,} statements, and its limit is {simulator.MOST_STATEMENTS:,}. "
            "Use fewer heads, queries or keys, or backend='numba'."
        )
