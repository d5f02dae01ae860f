"""Finding exercises by name."""

import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

from kernelbook.core.names import match_name
from kernelbook.exercises import chapters, recorded
from kernelbook.exercises.exercise import Exercise


class _Exercises(Mapping[str, Exercise]):
    """In the book's order. Chapters are imported only as far as the one that is wanted."""

    def _each(self) -> Iterator[Exercise]:
        for found in pkgutil.iter_modules(chapters.__path__):
            module = import_module(f"{chapters.__name__}.{found.name}")
            yield from (value for value in vars(module).values() if isinstance(value, Exercise))

    def __getitem__(self, name: str) -> Exercise:
        found = next((exercise for exercise in self._each() if exercise.name == name), None)
        return found or self[match_name(name, self, "exercise")]

    def __iter__(self) -> Iterator[str]:
        return iter({exercise.name: None for exercise in self._each()})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))


EXERCISES: Mapping[str, Exercise] = _Exercises()


def find(exercise: str | Exercise) -> Exercise:
    """An exercise itself, one of the book's by name, or a recording by its file's name."""
    if isinstance(exercise, str) and exercise.endswith(recorded.SUFFIX):
        return recorded.replay(Path(exercise))
    return exercise if isinstance(exercise, Exercise) else EXERCISES[exercise]


class _Markdown(str):
    def _repr_markdown_(self) -> str:
        return str(self)


def reveal(name: str | Exercise) -> str:
    """The solution and why it works, as Markdown."""
    exercise = find(name)
    explanation = inspect.cleandoc(exercise.explanation)
    return _Markdown(f"```python\n{exercise.solution_source}\n```\n\n{explanation}")
