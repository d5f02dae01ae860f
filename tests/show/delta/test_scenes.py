"""The delta rule's views as data: what they show is what the kernels computed."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.core.errors import InputError
from tests.delta.cases import oracle, random_inputs
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("error")

TAKE_ARRAYS = ["delta_steps", "delta_chunks", "delta_hvx"]
PICTURES = [
    ("delta_steps", {}),
    ("delta_chunks", {}),
    *(("delta_hvx", {"picture": name}) for name in ("registers", "threads", "counts")),
    *(
        ("delta_memory", {"experiment": name})
        for name in ("named pairs", "pairs pile up", "repeated key")
    ),
]


def shown(view, frame, panel):
    return np.asarray(view.scene.frames[frame].panel(panel).values)


@pytest.mark.parametrize(("name", "start"), PICTURES)
def test_every_control_at_either_end_fits_the_page(name, start):
    view = getattr(kb.show, name)().set(**start)
    if "pairs" in view.values:
        view.set(pairs=4)
    for key, control in list(view.controls.items()):
        if key in ("backend", "find_devices"):  # the shared menu has tests of its own
            continue
        usual = view.values[key]
        ends = control.limits[:2] or control.options or [not usual] * (control.kind == "toggle")
        for value in ends if key not in start else ():
            assert view.set(**{key: value}).page["width"] == 900, (key, value)
        view.set(**{key: usual})


def test_steps_follow_any_window_of_the_users_arrays():
    inputs = random_inputs(seqs=2, tokens=30, heads=3, d=4, per_channel=True, k=(1, 2))
    out, state = oracle(**inputs)
    view = kb.show.delta_steps(**inputs)
    inputs["v"][:] = 0  # the view has its own copy
    view.set(sequence=1, head=2, first_token=27)
    kinds = [frame.caption.split(":")[0] for frame in view.scene.frames[-5:]]
    assert kinds == [f"Token 29, {s}" for s in ("decay", "predict", "error", "write", "read")]
    assert_close(shown(view, -1, "state"), state[1, 2], atol=1e-5)
    assert_close(shown(view, -1, "values")[:, -1], out[1, 29, 2], atol=1e-5)
    assert_close(shown(view, -3, "state") + shown(view, -2, "write"), state[1, 2], atol=1e-5)


def test_each_step_marks_the_line_that_made_it():
    sources = [frame.panel("source") for frame in kb.show.delta_steps().scene.frames[1:6]]
    marked = [source.lines[source.current - 1].split()[0] for source in sources]
    assert marked == ["state", "prediction", "error", "state", "out[t]"]


def test_chunks_solve_the_triangle_and_reach_the_recurrence():
    inputs = random_inputs(tokens=7, heads=1, d=4)
    view = kb.show.delta_chunks(**inputs).set(chunk_size=4)
    triangle, writes, target = (shown(view, 5, name) for name in ("triangle", "writes", "target"))
    assert_close(triangle @ writes, target, atol=1e-5)
    out, state = oracle(**inputs)
    assert_close(shown(view, -1, "out"), out[0, :, 0], atol=1e-5)
    assert_close(shown(view, -1, "state"), state[0, 0], atol=1e-5)


def test_chunks_say_when_dividing_decays_fails():
    view = kb.show.delta_chunks().set(gate_strength=30)
    assert "not finite" not in view.scene.frames[-1].caption
    assert "not finite" in view.set(divide_decays=True).scene.frames[-1].caption


def test_a_story_overwrites_and_fades():
    view = kb.show.delta_memory("a=x, a = y, a?, wait, a?")
    assert view.scene.frames[2].caption == (
        "Ask for a: gated delta rule, 1 y; linear attention, 1 x and 1 y; "
        "softmax attention, 0.5 x and 0.5 y."
    )
    view.set(gate_strength=1)
    assert_close(shown(view, -1, "gated delta rule"), [[0, np.exp(-1)]], atol=1e-5)


def test_a_story_may_ask_before_it_stores():
    assert kb.show.delta_memory("b?, a=x").scene.frames[0].caption.count("nothing") == 3


@pytest.mark.parametrize(
    ("story", "message"),
    [
        ("", "at least one pair"),
        ("cat", "Cannot read 'cat'"),
        ("a=b=c", "Cannot read"),
        ("a=" + "x" * 11, "up to 10"),
        ("a=x," * 41, "41 events"),
        (",".join(f"a={n}" for n in range(7)), "7 values"),
        (7, "must be text"),
    ],
)
def test_a_bad_story_says_why(story, message):
    with pytest.raises(InputError, match=message):
        kb.show.delta_memory(story)


def test_only_the_delta_rule_keeps_up_with_overwritten_keys():
    view = kb.show.delta_memory().set(
        experiment="pairs pile up", head_size=16, reuse_four_keys=True
    )
    frame = view.scene.frames[-1]
    delta, linear, softmax = (series.y[-1] for series in frame.panel("recall").series)
    assert delta > 0.9 > 0.4 > max(linear, softmax)
    assert [series.y[-1] for series in frame.panel("bytes").series] == [1, 1, 8]


@pytest.mark.parametrize(
    ("length", "verdict", "last"), [(2, "blows up", 3.0**64 - 1), (1.25, "settles", 1)]
)
def test_a_long_key_blows_up(length, verdict, last):
    view = kb.show.delta_memory().set(experiment="repeated key", key_length=length)
    (frame,) = view.scene.frames
    assert verdict in frame.caption
    assert_close(frame.panel("size").series[0].y[-1], last, rtol=1e-6)


def test_registers_show_the_tail_and_follow_a_click():
    inputs = random_inputs(tokens=1, heads=1, d=45)
    view = kb.show.delta_hvx(**inputs).click("groups", 41)
    assert "rows 40 to 43" in view.scene.title
    assert shown(view, 1, "predicate").sum() == 13
    assert_close(shown(view, 0, "loaded"), inputs["state"][0, 0, 40:44, :32], atol=1e-5)
    assert_close(shown(view, -1, "scalars")[2], oracle(**inputs)[0][0, 0, 0, 40:44], atol=1e-5)
    assert np.isnan(shown(view.set(mask_the_sum=False), -1, "scalars")).all()


def test_the_timeline_falls_back_when_vtcm_is_too_small():
    view = kb.show.delta_hvx().set(picture="threads", head_size=128, heads=3, threads=2)

    def kinds():
        spans = view.scene.frames[0].panel("timeline").spans
        assert {(span.head, span.thread) for span in spans} == {(0, 0), (1, 1), (2, 0)}
        return {span.kind for span in spans}

    assert kinds() == {"dma_in", "compute", "dma_out"}
    view.set(vtcm="64 KiB")
    assert kinds() == {"memcpy", "compute"}


def test_counts_are_the_models():
    view = kb.show.delta_hvx().set(picture="counts", head_size=128, gate="per channel")
    assert shown(view, 0, "counts")[:, 0].tolist() == [4096, 3072, 1536, 1280]


@pytest.mark.parametrize("name", TAKE_ARRAYS)
@pytest.mark.parametrize(("d", "poison"), [(1, 0), (128, 0), (3, np.nan), (3, np.inf), (3, 1e38)])
def test_awkward_arrays_still_draw(name, d, poison):
    inputs = random_inputs(tokens=9, heads=1, d=d)
    inputs["v"][0, 0] = inputs["g"][0, 1] = poison
    assert getattr(kb.show, name)(**inputs).page["width"] == 900


@pytest.mark.parametrize("name", TAKE_ARRAYS)
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (random_inputs() | {"g": None}, "g is missing"),
        (random_inputs(tokens=0), "nothing to draw"),
        (random_inputs(d=129), "up to 128"),
        (random_inputs() | {"beta": 1}, "beta must have shape"),
    ],
)
def test_bad_arrays_say_why(name, inputs, message):
    with pytest.raises(InputError, match=message):
        getattr(kb.show, name)(**inputs)
