"""The state as a memory: three experiments."""

from kernelbook.show.controls import Controls
from kernelbook.show.delta.memory_limits import draw_pile, draw_repeated_key
from kernelbook.show.delta.memory_named import STORY, draw_named, parse
from kernelbook.show.scene import Scene
from kernelbook.show.view import View


def delta_memory(story: str = STORY) -> View:
    """Store, overwrite, forget and recall, beside linear attention and softmax attention.

    In `story`, "cat=red" stores a pair, "wait" lets a token pass and "cat?" asks. The
    `experiment` control also piles up random pairs, or repeats a key that is too long.
    """
    parse(story)

    def draw(ui: Controls) -> Scene:
        match ui.choice("experiment", ["named pairs", "pairs pile up", "repeated key"]):
            case "pairs pile up":
                return draw_pile(ui)
            case "repeated key":
                return draw_repeated_key(ui)
        return draw_named(ui, story)

    return View(draw)
