"""What must hold of every view: any control at either end gives a picture or a clear message."""

import inspect
from contextlib import suppress

import pytest

import kernelbook as kb
from kernelbook.show.render.page import to_json
from kernelbook.show.view import View


def opens_unaided(name):
    parameters = inspect.signature(getattr(kb.show, name)).parameters.values()
    return all(
        each.default is not each.empty or each.kind == each.VAR_KEYWORD for each in parameters
    )


def ends_of(control):
    ends = {"toggle": (False, True), "text": ("", "?")}.get(control.kind)
    return ends or (*control.options[:1], *control.options[-1:], *control.limits[:2])


@pytest.mark.parametrize("name", [name for name in dir(kb.show) if opens_unaided(name)])
def test_every_control_at_both_ends(name):
    view = getattr(kb.show, name)()
    assert callable(view.save)
    for key, control in dict(view.controls if isinstance(view, View) else {}).items():
        # The backend menu starts devices, and has tests of its own.
        for end in () if "backend" in key else set(ends_of(control)) - {control.value}:
            with suppress(kb.KernelbookError):
                page = view.set(**{key: end}).page
                assert page["width"] == 900, (key, end)
                assert to_json(page)
                view = view.set(**{key: control.value})
