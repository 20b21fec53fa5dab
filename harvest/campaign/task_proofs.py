"""`tasks check`: chooses the task files to prove, and proves several at once."""

import contextlib
import queue
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from harvest.config import FILE_NAME, read_config
from harvest.envs.desktop import proof as desktop
from harvest.envs.desktop.taskfile import SHIPPED, list_tasks, read_task
from harvest.envs.options import TASK_FIX
from harvest.envs.proof import Proof
from harvest.envs.web import proof as web
from harvest.envs.web.environment import WebEnvironment, WebTask
from harvest.errors import InputError
from harvest_core.files import read_toml

Chosen = TypeVar("Chosen")


def prove_tasks(
    folder: Path,
    source: Path | None,
    only: Collection[str],
    workers: int,
    pictures: Path | None,
    note: Callable[[str], None],
) -> Iterator[Proof]:
    """Every file is read before any is played, so that a typing mistake costs no wait."""
    if options := _web_options(folder, source):
        environment = WebEnvironment(options, folder)
        named: dict[tuple[str, ...], WebTask] = {
            (*key, task.path.stem): task for key, task in environment.tasks.items()
        }
        tasks = _chosen(named, only, lambda task: task.file.judge, note)
        with contextlib.closing(environment):
            environment.require_site()
        waiting = iter(tasks)
        count = min(workers, environment.max_workers or workers)

        def prove_some(report: Callable[[Proof], None]) -> None:
            with contextlib.closing(WebEnvironment(options, folder)) as own:
                for task in waiting:
                    report(web.prove(own, task, pictures))

        try:
            yield from _as_reported(prove_some, count)
        finally:
            tasks.clear()  # after an interrupt, no further task is begun
        return
    place = folder / source if source else SHIPPED
    everything: dict[tuple[str, ...], tuple[str, str]] = {names: names for names in list_tasks(place)}
    chosen = _chosen(everything, only, lambda names: read_task(place, *names).judge, note)
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(lambda names: desktop.prove(place, names[0], names[1], pictures), chosen)


def _web_options(folder: Path, source: Path | None) -> dict[str, object] | None:
    """The campaign's `[environment.options]`, if it is its web application that the tasks are for."""
    first = next(iter(sorted((folder / source).rglob("[!.]*.toml"))), None) if source else None
    web_files = first is not None and "instruction" in read_toml(first, TASK_FIX)
    if source and not web_files:
        return None
    settings = read_config(folder).environment if (folder / FILE_NAME).exists() else None
    if settings and settings.kind == "web":
        return settings.options | ({"tasks": str(source)} if source else {})
    if web_files:
        raise InputError(f'{source} holds web tasks. Give -C a campaign that has [environment] kind = "web".')
    return None


def _chosen(
    named: Mapping[tuple[str, ...], Chosen],
    only: Collection[str],
    judged: Callable[[Chosen], bool],
    note: Callable[[str], None],
) -> list[Chosen]:
    if unknown := set(only).difference(*named):
        raise InputError(f"There is no task or domain {min(unknown)!r}. Correct --only.")
    wanted = [task for names, task in named.items() if not only or set(names) & set(only)]
    chosen = [task for task in wanted if not judged(task)]
    if left_out := len(wanted) - len(chosen):
        note(f"Tasks that a judge scores have no verifier to prove: {left_out} left out.")
    return chosen


def _as_reported(work: Callable[[Callable[[Proof], None]], None], threads: int) -> Iterator[Proof]:
    """A browser belongs to the thread that started it, so each thread works through many tasks."""
    proofs: queue.SimpleQueue[Proof | None] = queue.SimpleQueue()
    pool = ThreadPoolExecutor(threads)
    futures = [pool.submit(work, proofs.put) for _ in range(threads)]
    pool.shutdown(wait=False)
    for future in futures:
        future.add_done_callback(lambda _: proofs.put(None))
    for _ in futures:
        yield from iter(proofs.get, None)
    for future in futures:
        future.result()
