"""Stops the threads that run PyTorch before the interpreter exits.

A daemon thread that returns from PyTorch's C++ code while Python shuts down aborts the process.
"""

import atexit
import contextlib
import sys
import threading
from collections.abc import Iterator

MAX_WAIT_SECONDS = 60.0
_changed = threading.Condition()
_busy: set[int] = set()
_exiting = threading.Event()


@contextlib.contextmanager
def using_torch() -> Iterator[None]:
    """Make the exit wait until this thread leaves the block or is stopped in it. Take locks first."""
    thread = threading.get_ident()
    with _changed:
        _busy.add(thread)
    try:
        stop_if_exiting()
        yield
    finally:
        with _changed:
            _busy.discard(thread)
            _changed.notify_all()


def stop_if_exiting(*_: object) -> None:
    """Block for good once the process is exiting. Raising would free tensors, which is C++ code too."""
    if _exiting.is_set() and threading.current_thread() is not threading.main_thread():
        with _changed:
            _busy.discard(threading.get_ident())
            _changed.notify_all()
        threading.Event().wait()


@atexit.register
def _stop_threads() -> None:
    _exiting.set()
    if modules := sys.modules.get("torch.nn.modules.module"):
        # So that a network stops at its next layer, and not after a whole prompt.
        modules.register_module_forward_pre_hook(stop_if_exiting)
    with _changed:
        _changed.wait_for(lambda: not _busy, MAX_WAIT_SECONDS)
