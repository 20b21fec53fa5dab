"""The `harvest` command. Its subcommands import what they need only when they run."""

import importlib
import pkgutil
import signal
import threading
from pathlib import Path
from typing import Any

import click

from harvest.cli.help import complete_help, write_commands
from harvest.errors import HarvestError
from harvest.formatting import printable

INTERRUPTED = 130
_interrupted = threading.Event()


class _HarvestGroup(click.Group):
    """Lists the commands by job, and reports an expected error without a traceback."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_commands(self, formatter)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Exception, KeyboardInterrupt) as error:
            if _interrupted.is_set():
                click.echo("\nInterrupted. Finished rollouts are kept; the same command resumes.", err=True)
                ctx.exit(INTERRUPTED)
            if not isinstance(error, HarvestError | OSError) or isinstance(error, BrokenPipeError):
                raise
            click.echo(printable(f"Error: {error}"), err=True)
            ctx.exit(error.exit_code if isinstance(error, HarvestError) else 1)


def _on_interrupt_signal(*_: object) -> None:
    """Raise KeyboardInterrupt and set a flag, since DuckDB turns the exception into its own in mid-query."""
    _interrupted.set()
    raise KeyboardInterrupt


@click.group(
    cls=_HarvestGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=Path(),
    metavar="DIR",
    help="The campaign's folder. Default: the current one.",
)
@click.version_option(package_name="harvest-gui")
@click.pass_context
def cli(context: click.Context, folder: Path) -> None:
    """Improve a GUI agent's harness from the evidence in its own runs.

    `harvest COMMAND --help` has each command's options and examples.

    Exit codes: 0 done, 1 failed, 2 bad input, 3 nothing earned promotion.
    """
    context.obj = folder


for _module in pkgutil.iter_modules(__path__):
    for _name, _command in vars(importlib.import_module(f"{__name__}.{_module.name}")).items():
        if isinstance(_command, click.Command) and not _name.startswith("_"):  # _names belong to a subgroup
            cli.add_command(_command)
complete_help(cli)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # a CI job's time limit ends us like Ctrl-C
        signal.signal(number, _on_interrupt_signal)
    cli(prog_name="harvest")
