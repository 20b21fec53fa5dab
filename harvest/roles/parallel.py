"""Calls one role on many items at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from itertools import islice
from typing import Protocol, TypeVar, runtime_checkable

from harvest.errors import ModelError
from harvest.models.chat import REQUEST_REFUSED
from harvest_core.old_names import OLD_MAX_CONCURRENCY
from harvest_core.threads import DaemonPool

Item = TypeVar("Item")
Result = TypeVar("Result")

MIN_REFUSALS_FOR_ERROR = 3


@runtime_checkable
class ConcurrentRole(Protocol):
    """A role that up to `max_concurrency` threads may call together. Any other role is called in turn."""

    max_concurrency: int


def parallel_map(
    role: object, call: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with its result as the calls finish. A failure is raised after all other results."""
    size = role.max_concurrency if isinstance(role, ConcurrentRole) else getattr(role, OLD_MAX_CONCURRENCY, 1)
    if size <= 1:
        yield from ((item, call(item)) for item in items)
        return
    pool, waiting, failures = DaemonPool(size), iter(items), []
    # An item is submitted only when a result has been taken, so no paid call starts after Ctrl-C.
    running = {pool.submit(call, item): item for item in islice(waiting, size)}
    while running:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            finished = running.pop(future)
            if (error := future.exception()) is None:
                yield finished, future.result()
            else:
                failures.append(error)
            running |= {pool.submit(call, item): item for item in islice(waiting, 1)}
    if failures:
        raise failures[0]


def parallel_map_with_refusals(
    role: object, call: Callable[[Item], Result], items: Sequence[Item], *, require_answer: bool
) -> Iterator[tuple[Item, Result | ModelError]]:
    """Like `parallel_map`, but yield each item that the role's model refused last, with its error.

    With `require_answer`, raise instead if the model refused all of several items.
    """

    def result_or_refusal(item: Item) -> Result | ModelError:
        try:
            return call(item)
        except REQUEST_REFUSED as error:
            return error

    refused = []
    for item, result in parallel_map(role, result_or_refusal, items):
        if isinstance(result, ModelError):
            refused.append((item, result))
        else:
            yield item, result
    if require_answer and len(refused) == len(items) >= MIN_REFUSALS_FOR_ERROR:
        raise ModelError(
            f"A role's model answered none of {len(items)} questions. Choose another under [roles], "
            f"and run again. {refused[0][1]}"
        )
    yield from refused
