"""Loads a campaign's tasks from its environment."""

from dataclasses import dataclass

from harvest.config import Config
from harvest.envs import open_environment
from harvest.errors import InputError
from harvest.records import Task
from harvest.rollout.judging import assign_judge, task_matches
from splits import OpenSplit, Suite


@dataclass(frozen=True)
class OpenTasks:
    """The tasks that a search may run: all but the sealed ones."""

    search: tuple[Task, ...]
    validation: tuple[Task, ...]

    @property
    def all(self) -> tuple[Task, ...]:
        return self.search + self.validation


def load_tasks(config: Config, suite: Suite) -> tuple[Task, ...]:
    """Load each task that the suite names, and mark those that the judge scores."""
    environment = open_environment(config.environment)
    return tuple(assign_judge(environment.load_task(*names), config.judge) for names in suite)


def load_open_tasks(config: Config, split: OpenSplit) -> OpenTasks:
    """Load the search and validation tasks. Raises InputError if a [judge] tasks pattern matches none."""
    tasks = OpenTasks(load_tasks(config, split.search), load_tasks(config, split.validation))
    for pattern in config.judge.tasks:
        if not any(task_matches(task, pattern) for task in tasks.all):
            raise InputError(
                f"[judge] tasks has {pattern!r}, which matches no search or validation task. "
                f"Write it as DOMAIN/TASK, such as '{tasks.search[0].domain}/*'."
            )
    return tasks
