"""The three notebook cells of an exercise: the task, the answer and the check."""

import inspect
from typing import Any

from nbformat import v4

from kernelbook.exercises.exercise import Exercise


def cells_of(exercise: Exercise) -> list[Any]:
    hints = "".join(
        f"\n\n<details><summary>Hint {number}</summary>\n\n{inspect.cleandoc(hint)}\n\n</details>"
        for number, hint in enumerate(exercise.hints, 1)
    )
    hints += (
        "\n\n<details><summary>Still stuck?</summary>\n\n"
        f'Run `kb.exercises.reveal("{exercise.name}")` for a worked solution.\n\n</details>'
    )
    parts = {
        "task": f"### Exercise: {exercise.title}\n\n{inspect.cleandoc(exercise.task)}{hints}",
        "answer": exercise.skeleton,
        "check": f'kb.exercises.check("{exercise.name}", {exercise.function_name})',
    }
    return [
        (v4.new_markdown_cell if part == "task" else v4.new_code_cell)(
            source,
            id=f"{exercise.name}-{part}",
            metadata={"kernelbook": {"exercise": exercise.name, "part": part}},
        )
        for part, source in parts.items()
    ]
