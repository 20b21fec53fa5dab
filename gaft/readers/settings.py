"""A runner's args.json. Only the step limit is taken from it; its secrets are struck from all else."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gaft.readers.files import read_object, real_path, step_number

# From a task's folder: an attempt, the task, the domain, a trial, and a model's name with a slash in it.
LEVELS_UP = 6
MIN_SECRET_CHARS = 6
_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth", re.IGNORECASE)
_IN_URL = re.compile(
    r"://[^/:@\s]*:([^/@\s]+)@|[?&](?=[\w-]*(?:key|token|sig))[\w-]*+=([^&\s]+)", re.IGNORECASE
)


@dataclass(frozen=True)
class RunnerSettings:
    max_steps: int | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def hide(self, text: str) -> str:
        """Error messages and agents both repeat keys."""
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text


class SettingsFinder:
    def __init__(self) -> None:
        self._read: dict[Path, RunnerSettings] = {}

    def find(self, place: Path, problems: list[str]) -> RunnerSettings:
        """The nearest step limit at or above a run, and the secrets of every args.json there."""
        place = real_path(place)
        found = [self._of(folder, problems) for folder in [place, *place.parents][: LEVELS_UP + 1]]
        secrets = {secret for settings in found for secret in settings.secrets}
        limit = next((settings.max_steps for settings in found if settings.max_steps), None)
        return RunnerSettings(limit, tuple(sorted(secrets, key=len, reverse=True)))

    def _of(self, folder: Path, problems: list[str]) -> RunnerSettings:
        if folder not in self._read:
            arguments = read_object(folder / "args.json", problems)
            limit = step_number(arguments.get("max_steps"))
            secrets = tuple(s for s in _secrets("", arguments) if len(s) >= MIN_SECRET_CHARS)
            self._read[folder] = RunnerSettings(limit if limit and limit > 0 else None, secrets)
        return self._read[folder]


def _secrets(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _secrets(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _secrets(name, inner)
    # "password" is OSWorld's published default, and striking the word would garble instructions.
    elif isinstance(value, str) and value != "password":
        if _SECRET_NAME.search(name):
            yield value
        yield from ("".join(groups) for groups in _IN_URL.findall(value))
