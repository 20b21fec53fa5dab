"""`harvest tasks check`: chooses the task files to prove, and proves several at once."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from harvest.config import FILE_NAME, read_config
from harvest.envs.desktop.environment import DesktopEnvironment
from harvest.envs.desktop.taskfile import SHIPPED, read_task, task_paths
from harvest.envs.task_files import Proof, TaskName
from harvest.envs.task_folders import holds_web_tasks
from harvest.envs.web.environment import WebEnvironment
from harvest.errors import InputError
from harvest.progress import note
from harvest_core.threads import start_thread


def prove_tasks(
    campaign: Path, source: Path | None, only: Collection[str], workers: int, screenshots: Path | None
) -> Iterator[Proof]:
    """Prove the tasks in `source`, or the campaign's. All are read first, so that a typo costs no wait."""
    if options := _web_options(campaign, source):
        open_web = partial(WebEnvironment, options, campaign)
        with contextlib.closing(open_web()) as web:
            stems = {name: task.path.stem for name, task in web.tasks.items()}
            tasks = _select_tasks(stems, only, lambda name: web.tasks[name].file.judge)
            web.check_app_starts()
        workers = min(workers, web.options.max_workers or workers)
        return _prove_in_parallel(open_web, tasks, workers, screenshots)
    folder = campaign / source if source else SHIPPED
    stems = {name: path.stem for name, path in task_paths(folder).items()}
    tasks = _select_tasks(stems, only, lambda name: read_task(folder, *name).judge)
    return _prove_in_parallel(partial(DesktopEnvironment, {"tasks": folder}), tasks, workers, screenshots)


def _web_options(campaign: Path, source: Path | None) -> dict[str, object] | None:
    """Return the campaign's `[environment.options]` if the tasks are web tasks, and otherwise None."""
    if source and not holds_web_tasks(campaign / source):
        return None
    settings = read_config(campaign).environment if (campaign / FILE_NAME).exists() else None
    if settings and settings.kind == "web":
        return settings.options | ({"tasks": str(source)} if source else {})
    if source:
        raise InputError(f'{source} holds web tasks. Give -C a campaign that has [environment] kind = "web".')
    return None


def _select_tasks(
    file_stems: Mapping[TaskName, str], only: Collection[str], is_judged: Callable[[TaskName], bool]
) -> list[TaskName]:
    """Return the tasks whose domain, id or file is named by --only, without those that a judge scores."""
    if unknown := set(only).difference(*file_stems, file_stems.values()):
        raise InputError(f"There is no task or domain {min(unknown)!r}. Correct --only.")
    wanted = [name for name, stem in file_stems.items() if not only or {*name, stem} & set(only)]
    chosen = [name for name in wanted if not is_judged(name)]
    if left_out := len(wanted) - len(chosen):
        note(f"Tasks that a judge scores have no verifier to prove: {left_out} left out.")
    return chosen


def _prove_in_parallel(
    open_environment: Callable[[], WebEnvironment | DesktopEnvironment],
    tasks: list[TaskName],
    workers: int,
    screenshots: Path | None,
) -> Iterator[Proof]:
    """Yield the proofs in order. Each thread keeps one environment, as a browser belongs to its thread."""
    proofs: list[Future[Proof]] = [Future() for _ in tasks]
    waiting = zip(tasks, proofs, strict=False)

    def prove_waiting_tasks() -> None:
        with contextlib.closing(open_environment()) as environment:
            for name, proof in waiting:
                try:
                    proof.set_result(environment.prove(name, screenshots))
                except Exception as error:
                    proof.set_exception(error)

    threads = [start_thread(prove_waiting_tasks) for _ in range(workers)]
    try:
        yield from (proof.result() for proof in proofs)
    finally:
        tasks.clear()  # after an interrupt, no further task is begun
        for thread in threads:
            thread.join()
