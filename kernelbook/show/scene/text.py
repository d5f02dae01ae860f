"""Panels of words: prose, worked arithmetic, and source code with its current line."""

import inspect
import linecache
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from kernelbook.core.names import printable
from kernelbook.core.trace import SourceLine
from kernelbook.show.scene.marks import FULL_WIDTH, TINT, Drawing, paint, text_width

# A line of text, alone or with the role of a colour chip to put before it.
TextLine = str | tuple[str, str | None]


@dataclass(frozen=True, eq=False)
class Text:
    """Lines that wrap at `width`. A panel called "notes" shows what the reader points at."""

    id: str
    lines: Sequence[TextLine] | str
    _: KW_ONLY
    title: str = ""
    width: float = FULL_WIDTH
    mono: bool = True
    size: float = 12

    def wrap(self, line: TextLine) -> list[tuple[str, str]]:
        """One line as (text, chip role) rows that fit."""
        text, role = (line, None) if isinstance(line, str) else line
        text, room = printable(text), self.width - self.indent
        rows = [text]
        if (needed := text_width(text, self.size, mono=self.mono)) > room:
            # Proportional rows differ in width, so leave them a little slack.
            columns = int(len(text) * room / needed * (1 if self.mono else 0.97))
            rows = textwrap.wrap(text, max(columns, 8), subsequent_indent="    " * self.mono)
        return [(row, paint(role) if role and not n else "") for n, row in enumerate(rows)]

    @property
    def indent(self) -> int:
        has_chips = not isinstance(self.lines, str) and any(type(x) is tuple for x in self.lines)
        return 16 if has_chips or self.id == "notes" else 0

    def draw(self) -> Drawing:
        drawing = Drawing(width=self.width)
        top, pitch = drawing.title(self.title), round(self.size * 1.35)
        lines = self.lines.splitlines() if isinstance(self.lines, str) else self.lines
        rows = [row for line in lines for row in self.wrap(line)]
        drawing.notes = {
            "x": self.indent,
            "y": top + pitch / 2,
            "pitch": pitch,
            "size": self.size,
            "mono": self.mono,
            "rows": rows,
        }
        drawing.height = top + pitch * len(rows)
        return drawing


@dataclass(frozen=True, eq=False)
class Source:
    """Numbered lines of code. `current` is the number of the one to mark."""

    id: str
    lines: Sequence[str]
    _: KW_ONLY
    first: int = 1
    current: int | None = None
    title: str = ""
    width: float = FULL_WIDTH

    @classmethod
    def around(cls, line: SourceLine, *, context: int = 3, **options: Any) -> "Source":
        """The line that made a step of a trace, with its neighbours."""
        first = max(1, line.number - context)
        lines = [linecache.getline(line.path, first + n) for n in range(2 * context + 1)]
        options = {"id": "source", "title": f"{line.function}()"} | options
        return cls(lines=_dedented(lines), first=first, current=line.number, **options)

    @classmethod
    def of(cls, function: Callable[..., Any], **options: Any) -> "Source":
        """A whole function, if its source can be found."""
        try:
            lines, first = inspect.getsourcelines(function)
        except (OSError, TypeError):
            lines, first = ["# The source of this function is not available."], 1
        return cls(options.pop("id", "source"), _dedented(lines), first=first, **options)

    def draw(self) -> Drawing:
        size, pitch, gutter = 11, 15, 34
        drawing = Drawing(width=self.width)
        top = drawing.title(self.title)
        drawing.height = top + pitch * len(self.lines) + 6
        drawing.rect(0, top, self.width, drawing.height - top, "idle", fill=0.1)
        room = int((self.width - gutter - 4) / text_width("0", size, mono=True))
        for number, line in enumerate(self.lines, self.first):
            y = top + 3 + pitch * (number - self.first + 0.5)
            if number == self.current:
                drawing.rect(0, y - pitch / 2, self.width, pitch, "current", fill=TINT)
            drawing.text(gutter - 8, y, number, size=9, anchor="end", role="faint", mono=True)
            drawing.text(gutter, y, printable(line.expandtabs(), room), size=size, mono=True)
        return drawing


def _dedented(lines: Sequence[str]) -> list[str]:
    return textwrap.dedent("\n".join(line.rstrip() for line in lines)).split("\n")
