import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from harvest.cli import cli
from harvest.cli.help import JOBS


def every_command(command=cli, names=()):
    yield names, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command(inner, (*names, name))


def parse(words):
    """Parse a command line without running it, and return the names of its command."""
    command, names = cli, []
    while isinstance(command, click.Group):
        _, (name, *words), _ = command.make_parser(click.Context(command)).parse_args(words)
        command = command.commands[name]
        names.append(name)
    command.make_context(name, words)
    return tuple(names)


def test_each_command_is_listed_once_under_a_job_with_its_whole_summary():
    grouped = [name for names in JOBS.values() for name in names]
    assert len(grouped) == len(set(grouped))
    assert set(cli.commands) <= set(grouped), "Add the command to JOBS, in harvest/cli/help.py."
    shown = " ".join(CliRunner().invoke(cli, ["--help"]).stdout.split())
    for name, command in cli.commands.items():
        assert f"{name} {' '.join(command.help.split()).partition('. ')[0]}" in shown


@pytest.mark.parametrize("names", [names for names, _ in every_command()], ids=" ".join)
def test_its_help_has_examples_that_parse(names, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))
    _, heading, lines = CliRunner().invoke(cli, [*names, "--help"]).stdout.rpartition("\n  Example")
    assert heading, "Add an example to EXAMPLES, in harvest/cli/help.py."
    for line in lines.splitlines()[1:]:
        program, *words = shlex.split(line)
        assert program == "harvest" and parse(words)[: len(names)] == names
