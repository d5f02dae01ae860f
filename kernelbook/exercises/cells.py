"""The three notebook cells of an exercise: the task, the answer and the check."""

import inspect
from collections.abc import Mapping
from typing import Any

from nbformat import v4

from kernelbook.exercises.exercise import Exercise


def cells_of(exercise: Exercise) -> list[Any]:
    reveal = f'Run `kb.exercises.reveal("{exercise.name}")` for a worked solution.'
    task = task_text(exercise) + folded("Still stuck?", reveal)
    return make_cells(exercise, task, exercise.skeleton, check_call(exercise))


def task_text(exercise: Exercise) -> str:
    hints = (
        folded(f"Hint {n}", inspect.cleandoc(hint)) for n, hint in enumerate(exercise.hints, 1)
    )
    return f"### Exercise: {exercise.title}\n\n{inspect.cleandoc(exercise.task)}{''.join(hints)}"


def folded(summary: str, markdown: str) -> str:
    return f"\n\n<details><summary>{summary}</summary>\n\n{markdown}\n\n</details>"


def check_call(exercise: Exercise, suffix: str = "") -> str:
    return f'kb.exercises.check("{exercise.name}{suffix}", {exercise.function_name})'


def make_cells(exercise: Exercise, task: str, answer: str, check: str) -> list[Any]:
    return [
        (v4.new_markdown_cell if part == "task" else v4.new_code_cell)(
            source,
            id=f"{exercise.name}-{part}",
            metadata={"kernelbook": {"exercise": exercise.name, "part": part}},
        )
        for part, source in {"task": task, "answer": answer, "check": check}.items()
    ]


def role_of(cell: Mapping[str, Any]) -> tuple[str, str]:
    """The exercise that one of our cells belongs to, and its part. Both are "" for other cells."""
    mark = cell["metadata"].get("kernelbook", {})
    return mark.get("exercise", ""), mark.get("part", "")
