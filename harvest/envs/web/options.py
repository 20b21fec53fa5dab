"""The settings of a web application."""

import os
from typing import Annotated, Self

from pydantic import Field, model_validator

from harvest.config.types import PathText, VariableName
from harvest.envs.browser.chromium import Host
from harvest.envs.task_files import RelativePath, placeholder_names
from harvest.envs.web.taskfile import BUILT_IN, WebSolutionStep
from harvest.errors import InputError
from harvest_core.records import FrozenModel

MIN_SECRET_CHARACTERS = 8
Address = Annotated[str, Field(pattern=r"^https?://[\w.-]+(:(\d{1,5}|\{port\}))?(/\S*)?$")]
Pixels = Annotated[int, Field(ge=100, le=8192)]
ADVICE = {
    "*.url": 'Write an address such as "http://127.0.0.1:{port}/", or a list with one for each worker.',
    "*.hosts.*": "Write HOST, HOST:PORT or *.DOMAIN, with no http:// and no path.",
    "*.secrets.*": "Give the name of an environment variable that holds the secret, and not the secret.",
}


class WebOptions(FrozenModel):
    """`[environment.options]` for `kind = "web"`."""

    url: Address | Annotated[list[Address], Field(min_length=1)]
    """The application's address, where `{port}` is a free port for each worker; or a list of addresses, one
    for each worker."""
    tasks: PathText = "tasks"
    """The folder of task files."""
    app: PathText | None = None
    """A folder that is copied for each worker. Commands run in the copy, or else in the campaign's folder."""
    prepare: str | None = None
    """A command that runs once for each worker, before `start`."""
    start: str | None = None
    """The command that serves the application. Harvest stops it at the end."""
    start_seconds: float = Field(default=60, gt=0, le=3600)
    """How long the application may take to answer."""
    state: list[RelativePath] = Field(default_factory=list)
    """The files of the copy that are restored before each episode, while the application runs."""
    reset: str | None = None
    """A command that runs before each episode, after `state` is restored. `""` means that none is needed."""
    login: list[WebSolutionStep] = Field(default_factory=list)
    """Steps that log in, from the page at `url`."""
    logged_in: str | None = Field(default=None, pattern=r"\S")
    """Text that the page at `url` shows only after the log-in."""
    secrets: list[VariableName] = Field(default_factory=list)
    """Names of environment variables that hold passwords. Write `{NAME}` where one is needed."""
    database: PathText | None = None
    """The SQLite file for `sql` checks, relative to the folder in which commands run."""
    sql_command: str | None = None
    """For another database, a command that reads a query and prints its rows."""
    hosts: list[Host] = Field(default_factory=list)
    """What the browser may reach besides `url`: `HOST`, `HOST:PORT` or `*.DOMAIN`."""
    viewport: tuple[Pixels, Pixels] = (1280, 720)
    """Width and height."""
    pause_seconds: float = Field(default=0, ge=0, le=60)
    """A further wait after each action, for pages that react on a timer."""
    version: str | int = 1
    """Change it when the application changes. A change to the files in `app` is noticed without it."""

    @property
    def urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else self.url

    @property
    def max_workers(self) -> int | None:
        """How many episodes can run at once without sharing an application. None if there is no limit."""
        own_port = self.start is not None and all("{port}" in url for url in self.urls)
        return None if own_port or (self.start is None and self.reset == "") else len(self.urls)

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if self.start is None and (self.app or any("{port}" in url for url in self.urls)):
            raise ValueError("app and {port} need start, the command that starts the application")
        if self.start is None and self.reset is None:
            raise ValueError(
                "give start, or else reset: a command that puts the application's data back before each "
                'episode. If no agent can change anything there, write reset = ""'
            )
        if self.state and self.app is None:
            raise ValueError("state needs app, so that a reset overwrites a copy and not your own files")
        if bool(self.login) != bool(self.logged_in):
            raise ValueError("login and logged_in go together: the steps, and text that shows they worked")
        used = placeholder_names(text for step in self.login for text in step.texts)
        if unknown := sorted(used.difference(BUILT_IN, self.secrets)):
            raise ValueError(f'login uses {{{unknown[0]}}}. Add "{unknown[0]}" to secrets')
        return self

    def secrets_by_placeholder(self) -> dict[str, str]:
        """Return each secret's value by its placeholder, such as {PASSWORD}."""
        return {f"{{{name}}}": value for name, value in self.secret_values().items()}

    def secret_values(self) -> dict[str, str]:
        """Return each secret's value by name, from the environment variables."""
        values = {name: os.environ.get(name, "") for name in self.secrets}
        for name, value in values.items():
            if not value:
                raise InputError(f"[environment.options] secrets names {name}, which is not set. Export it.")
            if len(value) < MIN_SECRET_CHARACTERS:
                raise InputError(
                    f"{name} has fewer than {MIN_SECRET_CHARACTERS} characters, so hiding it would garble "
                    "ordinary text. Give the account a longer password."
                )
            if value in repr(self.model_dump()):
                raise InputError(f"harvest.toml holds the value of {name}. Write {{{name}}} in its place.")
        return values
