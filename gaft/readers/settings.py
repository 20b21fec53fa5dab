"""Reads a runner's args.json for its step limit, and for the secrets to redact from its logs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gaft.readers.files import as_step_number, read_json_object, real_path

# From a task's folder: an attempt, the task, the domain, a trial, and a model's name with a slash in it.
LEVELS_UP = 6
MIN_SECRET_CHARS = 6
_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth", re.IGNORECASE)
_IN_URL = re.compile(
    r"://[^/:@\s]*:([^/@\s]+)@|[?&](?=[\w-]*(?:key|token|sig))[\w-]*+=([^&\s]+)", re.IGNORECASE
)


@dataclass(frozen=True)
class RunnerSettings:
    """A runner's step limit, and the secrets among its arguments."""

    max_steps: int | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def redact(self, text: str) -> str:
        """Replace each secret in the text, as error messages and agents may repeat them."""
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text


class RunnerSettingsFinder:
    """Finds the args.json files above a run, reading each only once."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, RunnerSettings] = {}

    def find(self, run_path: Path, problems: list[str]) -> RunnerSettings:
        """Return the nearest step limit at or above a run, and the secrets of every args.json there."""
        run_path = real_path(run_path)
        found = [
            self._read_args_json(folder, problems)
            for folder in [run_path, *run_path.parents][: LEVELS_UP + 1]
        ]
        secrets = {secret for settings in found for secret in settings.secrets}
        limit = next((settings.max_steps for settings in found if settings.max_steps), None)
        return RunnerSettings(limit, tuple(sorted(secrets, key=len, reverse=True)))

    def _read_args_json(self, folder: Path, problems: list[str]) -> RunnerSettings:
        if folder not in self._by_folder:
            arguments = read_json_object(folder / "args.json", problems)
            limit = as_step_number(arguments.get("max_steps"))
            secrets = tuple(s for s in _find_secrets("", arguments) if len(s) >= MIN_SECRET_CHARS)
            self._by_folder[folder] = RunnerSettings(limit if limit and limit > 0 else None, secrets)
        return self._by_folder[folder]


def _find_secrets(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _find_secrets(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _find_secrets(name, inner)
    # "password" is OSWorld's published default, and redacting the word would garble instructions.
    elif isinstance(value, str) and value != "password":
        if _SECRET_NAME.search(name):
            yield value
        yield from ("".join(groups) for groups in _IN_URL.findall(value))
