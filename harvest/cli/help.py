"""The commands' groups and examples, as `--help` shows them."""

import click

JOBS = {
    "Understand the runs that you already have": ("diagnose", "inspect", "judge"),
    "Set up a campaign": ("demo", "init", "doctor", "tasks", "split"),
    "Improve a harness": ("run", "test", "pr"),
    "Read the results": ("status", "view", "report", "modes", "sql"),
    "Test your own changes": ("replay", "try", "compare"),
    "Correct and tidy": ("correct", "set-aside", "clean"),
    "Train a model": ("export", "train"),
}

EXAMPLES = {
    "": (
        "harvest diagnose results/ --out diagnosis",
        "harvest init mine --harness ../my-agent",
        "harvest -C mine run",
        "harvest demo --out demo",
    ),
    "diagnose": (
        "harvest diagnose results/ --out diagnosis",
        "harvest diagnose before/ after/ --out change --model openai:NAME --dollars 5",
    ),
    "inspect": ("harvest inspect results/", "harvest inspect results/ --scores scores.csv --json"),
    "judge": (
        "harvest judge results/ --model openai:NAME",
        "harvest judge results/ --model openai:NAME --calibrate",
    ),
    "demo": ("harvest demo --out demo --quick",),
    "init": (
        "harvest init mine --example web",
        "harvest init mine --harness ../my-agent --backbone openai:NAME",
    ),
    "doctor": ("harvest -C mine doctor",),
    "tasks": ("harvest -C mine tasks check", "harvest -C mine tasks generate --model openai:NAME"),
    "tasks check": ("harvest -C mine tasks check --only create-issue --screenshots screens",),
    "tasks generate": (
        "harvest -C mine tasks generate --model openai:NAME --kinds 5",
        'harvest -C mine tasks generate --demonstrate "Close the oldest ticket"',
    ),
    "split": ("harvest -C mine split tasks --sizes 40,40,80 --out split",),
    "run": ("harvest -C mine run --dry-run", "harvest -C mine run", "harvest -C mine run --stop"),
    "test": ("harvest -C mine test",),
    "pr": ("harvest -C mine pr --repo ../my-agent --no-push",),
    "status": ("harvest -C mine status",),
    "view": ("harvest -C mine view", "harvest -C diagnosis view --port 8000"),
    "report": ("harvest -C mine report --out report.html",),
    "modes": ("harvest -C mine modes", "harvest -C mine modes --with ../other --out modes.csv"),
    "sql": (
        'harvest -C mine sql "SELECT label, points FROM mode_costs WHERE latest"',
        'harvest -C mine sql "FROM steps" --out steps.parquet',
    ),
    "replay": ("harvest -C mine replay --harness ../edited",),
    "try": ("harvest -C mine try --harness ../edited",),
    "compare": (
        "harvest -C mine compare --max-steps 15 --max-steps 50 --dry-run",
        "harvest -C mine compare --backbone openai:NAME --backbone anthropic:NAME",
    ),
    "correct reject": ('harvest correct reject 3fa9c2d41b07 --reason "The click did land."',),
    "correct amend": ('harvest correct amend 3fa9c2d41b07 --mechanism "The form was never sent."',),
    "correct rename": ('harvest correct rename repeat "Clicks the same tab again"',),
    "correct merge": ("harvest correct merge no_effect repeat",),
    "correct mute": ('harvest correct mute cycle --reason "The next model does not do this."',),
    "correct broken": ('harvest correct broken create-issue-1 --reason "Its check is wrong."',),
    "correct note": ('harvest correct note "Never remove an option outright."',),
    "correct turn-down": ('harvest correct turn-down 3 --reason "It breaks paging."',),
    "correct undo": ("harvest correct undo 5c01e7a2",),
    "correct list": ("harvest correct list",),
    "set-aside": ('harvest -C mine set-aside --since 2026-03-01T13:30Z --reason "The site was down."',),
    "clean": ("harvest -C mine clean --dry-run",),
    "export": ("harvest -C mine export --out data",),
    "train": ("harvest -C mine train --out tuned --method sft",),
}
"""By the command's name. One that is not here gives its own, as `epilog=examples(...)`."""


def examples(*lines: str) -> str:
    """Return the text that ends a command's help. Click leaves a paragraph that opens with \\b unwrapped."""
    return f"\b\nExample{'s' * (len(lines) > 1)}:\n" + "\n".join(f"  {line}" for line in lines)


def complete_help(command: click.Command, name: str = "") -> None:
    """Give a command, and any under it, its examples and its whole first sentence as a summary."""
    command.short_help = command.get_short_help_str(limit=1000)
    if name in EXAMPLES:
        command.epilog = command.epilog or examples(*EXAMPLES[name])
    for word, inner in command.commands.items() if isinstance(command, click.Group) else ():
        complete_help(inner, f"{name} {word}".strip())


def write_commands(group: click.Group, formatter: click.HelpFormatter) -> None:
    """List the commands under the job that each is for."""
    width = max(map(len, group.commands))
    for job, names in JOBS.items():
        commands = [(name, group.commands[name]) for name in names if name in group.commands]
        with formatter.section(job):
            formatter.write_dl([(name.ljust(width), each.short_help or "") for name, each in commands])
