import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelbook as kb
from kernelbook.jit.threads import in_parallel, thread_count


@pytest.fixture(autouse=True, scope="module")
def _restore_threads():
    before = thread_count()
    yield
    kb.set_threads(before)


@given(st.integers(0, 50), st.integers(1, 5), st.integers(1, 4), st.sampled_from([0, 1e12]))
def test_every_item_is_done_once(count, threads, pieces, work):
    kb.set_threads(threads)
    done = []
    in_parallel(lambda a, b: done.extend(range(a, b)), count, work=work, pieces_per_thread=pieces)
    assert sorted(done) == list(range(count))


def test_an_error_on_another_thread_reaches_the_caller():
    kb.set_threads(2)
    both_started = threading.Barrier(2, timeout=30)
    caller = threading.get_ident()

    def task(start, stop):
        both_started.wait()
        if threading.get_ident() != caller:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        in_parallel(task, 2, work=1e12)


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", True, 10**6])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(kb.KernelbookError, match="number of threads"):
        kb.set_threads(count)


def test_a_task_may_itself_run_in_parallel():
    kb.set_threads(3)
    done = []

    def inner(start, stop):
        done.extend(range(start, stop))

    in_parallel(lambda start, stop: in_parallel(inner, 5, work=1e12), 3, work=1e12)
    assert sorted(done) == sorted([*range(5)] * 3)
