"""Starts Harvest's threads. They are daemons, so that Ctrl-C never waits for a reply that may not come."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")


def start_thread(work: Callable[..., object], *args: object) -> threading.Thread:
    """Run `work(*args)` on a new thread, whose messages go where the caller's do."""
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work, *args), daemon=True)
    thread.start()
    return thread


class DaemonPool(Executor):
    """A thread pool that does not hold up the program's exit, as the standard library's does."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queue a call. It must not wait for other work of the same pool."""
        future: Future[T] = Future()
        with self._lock:
            self._waiting.append((future, partial(work, *args, **kwargs)))
            if self._free:
                self._free -= 1
                start_thread(self._serve)
        return future

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._free += 1
                    return
                future, work = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
