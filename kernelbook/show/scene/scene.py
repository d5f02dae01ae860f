"""A whole picture: what each step shows, and what lights up together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from kernelbook.show.scene.marks import Panel
from kernelbook.show.scene.text import TextLine

# Panel id -> the numbers of some of its cells.
CellSet = Mapping[str, Iterable[int]]


@dataclass(frozen=True, eq=False)
class Link:
    """Pointing at any cell of `when` lights the cells of `lit` (or of `when`), and shows `note`."""

    when: CellSet
    lit: CellSet | None = None
    note: Sequence[TextLine] | str = ()


@dataclass(frozen=True, eq=False)
class Frame:
    """One step: a one-sentence caption over rows of panels, some of whose cells are lit.

    Reuse a panel object in the frames where it does not change, and it is drawn and sent once.
    """

    caption: str
    rows: Sequence[Sequence[Panel]]
    _: KW_ONLY
    lit: CellSet = field(default_factory=dict)
    links: Sequence[Link] | None = None

    def panel(self, id: str) -> Any:
        return {panel.id: panel for row in self.rows for panel in row}[id]


@dataclass(frozen=True, eq=False)
class Scene:
    """`links` serve every frame that has none of its own. `legend` maps roles to words.

    `footer` says where the numbers came from and what ran. `clickable` panels report clicks.
    """

    title: str
    frames: Sequence[Frame]
    _: KW_ONLY
    links: Sequence[Link] = ()
    legend: Mapping[str, str] = field(default_factory=dict)
    footer: str = ""
    clickable: Sequence[str] = ()
    start: int = 0
