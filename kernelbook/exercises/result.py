"""What a check found, and how a notebook shows it."""

from dataclasses import dataclass
from html import escape
from typing import Literal

from kernelbook.show.scene import Scene
from kernelbook.show.scene.roles import COLOURS
from kernelbook.show.view import View

Status = Literal["passed", "failed", "not attempted"]
_ROLES = {"passed": "right", "failed": "wrong", "not attempted": "idle"}


@dataclass(frozen=True, repr=False)
class Result:
    """`mistake` is the name of a known mistake that the answer behaves exactly like."""

    exercise: str
    status: Status
    message: str
    mistake: str | None = None
    scene: Scene | None = None

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{self.exercise}: {self.message}"

    def _ipython_display_(self) -> None:
        from IPython.display import display

        colour = COLOURS[_ROLES[self.status]]
        style = (
            f"border-left: 4px solid {colour}; background: {colour}20; padding: 8px 12px; "
            "max-width: 870px; white-space: pre-wrap"
        )
        html = (
            f'<div class="kb-result tex2jax_ignore mathjax_ignore" style="{style}">'
            f"<b>{escape(self.exercise)}</b>: {escape(self.message)}</div>"
        )
        display({"text/html": html, "text/plain": repr(self)}, raw=True)
        if self.scene:
            display(View(self.scene))
