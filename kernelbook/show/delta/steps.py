"""One head's state through each token: decay, prediction, error, write and read-out."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernelbook.core.arrays import Array
from kernelbook.core.trace import Step
from kernelbook.delta import gated_delta_rule, reference, trace
from kernelbook.delta.problem import Head, Problem
from kernelbook.show.backend_menu import with_backend_menu
from kernelbook.show.controls import Controls
from kernelbook.show.delta.inputs import choose_head, users_problem
from kernelbook.show.delta.panels import (
    SIGNS,
    Rows,
    column_cells,
    largest,
    matrix,
    row_cells,
    source_of,
)
from kernelbook.show.scene import Cells, Frame, Link, Scene
from kernelbook.show.scene.marks import number_text
from kernelbook.show.view import View

KEY_ROWS = ("gate", "k", "q")
VALUE_COLUMNS = ("v", "S k", "error", "β·error", "out")
# For each step: the rows of the key panel and the columns of the value panel that it involves,
# and how many of those columns are known by then.
_INVOLVED = {
    "decay": ([0], [], 1),
    "predict": ([1], [1], 2),
    "error": ([], [0, 1, 2], 3),
    "write": ([1], [3], 4),
    "read": ([2], [4], 5),
}
_CELLS_OF_STATE_IN_ALL = 40_000


def delta_steps(
    q: Any = None, k: Any = None, v: Any = None, g: Any = None, beta: Any = None, state: Any = None
) -> View:
    """Watch the state being written, a token at a time, on an example or on your own arrays."""
    problem = users_problem(q, k, v, g, beta, state)
    return View(lambda ui: _draw(ui, problem))


def _draw(ui: Controls, problem: Problem | None) -> Scene:
    most_tokens = 12 if problem is None else min(12, _CELLS_OF_STATE_IN_ALL // problem.d**2)
    head, first, origin = choose_head(ui, problem, d=4, tokens=3, most_tokens=most_tokens)
    if problem is None and ui.toggle("start empty"):
        head = head._replace(state=np.zeros_like(head.state))
    run = trace(*head.arguments(), backend="reference")
    deepest = largest(step["state"] for step in run.of_kind("start", "write"))
    frames: list[Frame] = []
    before = head.state
    for t in range(len(head.v)):
        token = _Token(head, t, run.steps[1 + 5 * t : 6 + 5 * t], deepest)
        frames += token.frames(f"Token {first + t}", run.steps[0], before)
        before = token.write["state"]
    scene = Scene(
        "The gated delta rule, one step at a time",
        frames,
        legend=SIGNS | {"idle": "not yet computed"},
        footer=f"{origin}. Run by {run.ran_on}. Point at a cell to follow its row or column.",
    )
    return with_backend_menu(ui, scene, "delta", partial(gated_delta_rule, *head.arguments()))


class _Token:
    """The panels of one token's five steps."""

    def __init__(self, head: Head, t: int, steps: Sequence[Step], deepest: float) -> None:
        self.steps, self.deepest, self.d, self.beta = steps, deepest, len(head.state), head.beta[t]
        self.decay, predict, error, self.write, read = steps
        with np.errstate(all="ignore"):
            self.gate = np.broadcast_to(np.exp(head.g[t]), self.d)
            scaled = self.beta * error["error"]
        self.keys = np.stack([self.gate, head.k[t], head.q[t]])
        columns = [head.v[t], predict["prediction"], error["error"], scaled, read["out"]]
        self.values = np.stack(columns, axis=1)
        self.shape: dict[str, Any] = {"cell": (60, 30), "height": 260, "largest": deepest}

    def frames(self, name: str, start: Step, before: Array) -> Iterator[Frame]:
        d, links = self.d, self._links()
        keys = matrix(
            "keys",
            self.keys,
            title="Along the key axis",
            row_labels=KEY_ROWS,
            cell=(60, 26),
            width=300,
            largest=1,
        )
        decayed, written = self._state(self.decay["state"]), self._state(self.write["state"])
        no_write, write = self._write(known=False), self._write(known=True)
        source = source_of(reference.run_head, start, width=440)
        rows: Rows = [[keys, source], [self._state(before), self._values(1), no_write]]
        yield Frame(f"{name} arrives with a key k, a value v and a query q.", rows, links=links)
        for step in self.steps:
            key_rows, columns, known = _INVOLVED[step.kind]
            source = source_of(reference.run_head, step, width=440)
            state, update = (written, write) if known > 3 else (decayed, no_write)
            lit = {
                "keys": row_cells(key_rows, d),
                "values": [cell for c in columns for cell in column_cells(c, d, 5)],
            }
            rows = [[keys, source], [state, self._values(known), update]]
            yield Frame(f"{name}, {self._caption(step.kind)}", rows, lit=lit, links=links)

    def _caption(self, kind: str) -> str:
        low, high = (number_text(x, 4) for x in (self.gate.min(), self.gate.max()))
        factor = f"the gate, {low}" if low == high else f"its own gate, from {low} to {high}"
        beta = number_text(self.beta, 4)
        return {
            "decay": f"decay: each column of S is multiplied by {factor}.",
            "predict": "predict: S k is what the memory now holds for this key.",
            "error": "error: v − S k is the part of the value that the memory lacks.",
            "write": f"write: row i of S gains β·error[i] times k, with β = {beta}.",
            "read": f"read: the output is S q / √{self.d}.",
        }[kind]

    def _state(self, state: Array) -> Cells:
        # Labels as wide as the key panel's keep the two panels' columns in line.
        labels = [f"{row:>4}" for row in range(self.d)]
        title = "State S [value, key]"
        return matrix("state", state, title=title, row_labels=labels, width=300, **self.shape)

    def _values(self, known: int) -> Cells:
        pending = np.arange(len(VALUE_COLUMNS)) >= known
        options = {"title": "Along the value axis", "column_labels": VALUE_COLUMNS, "width": 270}
        return self._partly("values", self.values, pending, **options)

    def _write(self, *, known: bool) -> Cells:
        title = "The write: β·error ⊗ k"
        return self._partly("write", self.write["write"], not known, title=title, width=270)

    def _partly(self, id: str, values: Array, pending: Any, **options: Any) -> Cells:
        return matrix(id, values, pending=pending, row_labels=False, **self.shape, **options)

    def _links(self) -> list[Link]:
        d, links = self.d, []
        for i, row in enumerate(self.values):
            v, prediction, error, scaled, out = (number_text(x, 6) for x in np.round(row, 4))
            note = (
                f"Row {i} predicts {prediction} and should say {v}: the error is {error}, so it "
                f"gains {scaled} × k, and then outputs {out}."
            )
            cells = {"state": row_cells([i], d), "values": row_cells([i], 5)}
            links.append(Link(cells | {"write": cells["state"]}, note=note))
        for j, column in enumerate(self.keys.T):
            gate, k, q = (number_text(x, 6) for x in column)
            note = f"Column {j} is multiplied by {gate}, gains {k} × β·error, and is read with {q}."
            when = {"keys": column_cells(j, 3, d)}
            links.append(Link(when, when | {"state": column_cells(j, d, d)}, note))
        return links
