"""Puts many questions to one role at once."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from harvest.errors import ModelError
from harvest.models.chat import REQUEST_REFUSED

Item = TypeVar("Item")
Answer = TypeVar("Answer")

MIN_REFUSALS_FOR_ERROR = 3


def answered_or_declined(
    role: object, work: Callable[[Item], Answer], items: Sequence[Item], *, none_yet: bool
) -> Iterator[tuple[Item, Answer | ModelError]]:
    """As `as_answered`, with the declined questions last. A model that answers none is an error.

    `none_yet` says that no question of this kind has been answered yet.
    """

    def attempt(item: Item) -> Answer | ModelError:
        try:
            return work(item)
        except REQUEST_REFUSED as error:
            return error

    declined = []
    for item, answer in as_answered(role, attempt, items):
        if isinstance(answer, ModelError):
            declined.append((item, answer))
        else:
            yield item, answer
    if none_yet and len(declined) == len(items) >= MIN_REFUSALS_FOR_ERROR:
        raise ModelError(
            f"A role's model answered none of {len(items)} questions. Choose another under [roles], "
            f"and run again. {declined[0][1]}"
        )
    yield from declined


def as_answered(
    role: object, work: Callable[[Item], Answer], items: Sequence[Item]
) -> Iterator[tuple[Item, Answer]]:
    """Yields in the caller's thread. A failure is raised only after every other answer is handed over.

    A role says with `at_once` how many threads may call it. Without that it is called in turn.
    """
    at_once: int = getattr(role, "at_once", 1)
    if at_once <= 1:
        yield from ((item, work(item)) for item in items)
        return
    finished: queue.SimpleQueue[tuple[Item, Answer] | BaseException] = queue.SimpleQueue()

    def serve(item: Item) -> None:
        try:
            finished.put((item, work(item)))
        except BaseException as error:
            finished.put(error)

    def start(some: Sequence[Item]) -> None:
        for item in some:
            # Daemons, so that Ctrl-C does not wait for a reply that may never come.
            threading.Thread(target=serve, args=(item,), daemon=True).start()

    failures = []
    start(items[:at_once])
    for following in range(at_once, at_once + len(items)):
        result = finished.get()
        if isinstance(result, BaseException):
            failures.append(result)
        else:
            yield result
        start(items[following : following + 1])
    if failures:
        raise failures[0]
