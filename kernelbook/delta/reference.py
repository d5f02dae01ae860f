"""The gated delta rule as the maths states it: one head, one token at a time, in float64."""

import numpy as np

from kernelbook.core.arrays import Array, Floats
from kernelbook.core.trace import Recorder
from kernelbook.delta.problem import Head, Problem


def run(problem: Problem, record: Recorder | None = None) -> tuple[Floats, Floats]:
    record = record or Recorder(keep_steps=False)
    return problem.map_heads(lambda head: run_head(head, record))


def run_head(head: Head, record: Recorder) -> tuple[Array, Array]:
    q, k, v, g, beta, state = (x.astype(np.float64) for x in head)
    tokens, d = v.shape
    out = np.empty((tokens, d))
    record.step("start", state=state)
    for t in range(tokens):
        state = state * np.exp(g[t])
        record.step("decay", token=t, state=state)
        prediction = state @ k[t]
        record.step("predict", token=t, prediction=prediction)
        error = v[t] - prediction
        record.step("error", token=t, error=error)
        write = np.outer(beta[t] * error, k[t])
        state = state + write
        record.step("write", token=t, write=write, state=state)
        out[t] = state @ q[t] / np.sqrt(d)
        record.step("read", token=t, out=out[t])
    record.count("sequential_steps", tokens)
    return out, state
