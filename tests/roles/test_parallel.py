"""How one role is called on many items at a time."""

import threading
from types import SimpleNamespace

import pytest

from harvest.roles.parallel import parallel_map

TWO_THREADS = SimpleNamespace(max_concurrency=2)


def test_a_role_that_declares_no_concurrency_is_called_in_the_callers_thread():
    results = parallel_map(object(), lambda _: threading.current_thread(), "ab")
    assert list(results) == [(item, threading.current_thread()) for item in "ab"]


@pytest.mark.parametrize("attribute", ["max_concurrency", "at_once"])
def test_calls_overlap_under_the_attributes_new_name_and_its_old_one(attribute):
    both = threading.Barrier(2, timeout=60)
    results = dict(parallel_map(SimpleNamespace(**{attribute: 2}), lambda _: both.wait(), "abcd"))
    assert sorted(results) == [*"abcd"]


def test_a_failure_is_raised_after_every_other_result():
    results = {}
    with pytest.raises(ZeroDivisionError):
        results.update(parallel_map(TWO_THREADS, lambda number: 6 // number, range(4)))
    assert results == {1: 6, 2: 3, 3: 2}


def test_no_call_starts_while_the_caller_takes_no_result():
    threads, both = [], threading.Barrier(2, timeout=60)

    def call(_):
        threads.append(threading.current_thread())
        both.wait()

    results = parallel_map(TWO_THREADS, call, range(10))
    next(results)
    for thread in threads[:2]:
        thread.join(60)
    assert len(threads) == 2 and all(thread.daemon for thread in threads)
