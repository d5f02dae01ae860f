"""What must hold of every exercise in the book."""

import inspect
import linecache
from dataclasses import replace

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.exercises import EXERCISES, check
from kernelbook.show.view import View

every_exercise = pytest.mark.parametrize("name", EXERCISES)


def defined_by(source, exercise):
    """The function that a notebook would have after running this cell."""
    linecache.cache["<cell>"] = (len(source), None, source.splitlines(keepends=True), "<cell>")
    namespace = {"np": np, "kb": kb}
    exec(compile(source, "<cell>", "exec"), namespace)
    return namespace[exercise.function_name]


@every_exercise
def test_it_is_complete(name):
    exercise = EXERCISES[name]
    assert len(exercise.hints) >= 2
    assert len(exercise.mistakes) >= 2
    assert all(map(inspect.getdoc, [exercise.solution, *exercise.mistakes.values()]))
    assert exercise.explanation.strip()


@every_exercise
def test_the_solution_passes_as_a_learner_would_paste_it(name):
    exercise = EXERCISES[name]
    assert exercise.solution_source in kb.exercises.reveal(name)
    for seed, function in enumerate(
        [exercise.solution, defined_by(exercise.solution_source, exercise)]
    ):
        result = check(name, function, seed=seed)
        assert result.passed, result.message


@every_exercise
def test_the_skeleton_is_not_attempted(name):
    result = check(name, defined_by(EXERCISES[name].skeleton, EXERCISES[name]))
    assert (result.passed, result.status) == (False, "not attempted")


@pytest.mark.parametrize(
    ("name", "mistake"), [(name, each) for name in EXERCISES for each in EXERCISES[name].mistakes]
)
def test_a_mistake_fails_under_its_own_name(name, mistake):
    function = EXERCISES[name].mistakes[mistake]
    result = check(name, function)
    assert (result.status, result.mistake) == ("failed", mistake)
    assert " ".join(function.__doc__.split()) in result.message
    if result.scene:
        assert View(result.scene).page["frames"]


def spoiled(value, spoil):
    if isinstance(value, dict):
        return {key: spoiled(part, spoil) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(spoiled(part, spoil) for part in value)
    return spoil(value)


SPOILERS = {
    "NaN": lambda value: np.full(np.shape(value), np.nan)[()],
    "zero": lambda value: np.zeros(np.shape(value), int)[()],
    "one": lambda value: np.ones(np.shape(value), int)[()],
    "an extra axis": lambda value: np.asarray(value)[..., None],
    "nothing": lambda value: None,
}


@every_exercise
def test_nan_a_constant_or_the_wrong_shape_never_passes(name):
    exercise = replace(EXERCISES[name], mistakes={})
    cases = list(exercise.cases(np.random.default_rng(0)))
    with np.errstate(all="ignore"):
        right = {case.label: exercise.run(exercise.solution, *case.arguments) for case in cases}

    def verdict(result_for):
        # The result is spoiled after `run`, so that kernels with no return value are covered too.
        def run(function, *arguments):
            if function is exercise.solution:
                return exercise.run(function, *arguments)
            return result_for(exercise.run(exercise.solution, *arguments))

        result = check(replace(exercise, run=run), lambda: None)
        assert not result.scene or View(result.scene).page["frames"]
        return result.status

    for label, spoil in SPOILERS.items():
        assert verdict(lambda value, spoil=spoil: spoiled(value, spoil)) == "failed", label
    assert verdict(lambda value: right[cases[0].label]) == "failed"
