"""The preset for Agent S3: its own files as they are, with our entry and card beside them."""

from pathlib import Path

from harvest.adopt.draft import Adoption, render
from harvest.adopt.files import is_environment, list_files
from harvest.adopt.glue import GLUE_MODULE
from harvest.config import HarnessSettings

TESTED_VERSION = "0.3.2"
_MARK = "s3/agents/agent_s.py"
_SETTINGS = HarnessSettings(
    entry=f"{GLUE_MODULE}:Agent",
    editable=("*.py",),
    # The way to the models, and the parts that no episode runs.
    read_only=("gui_agents/s3/core/engine.py", "gui_agents/s3/cli_app.py", "gui_agents/s3/bbon/*"),
)


def find_package(path: Path) -> Path | None:
    """`gui_agents`, given itself, its `s3`, a checkout of Agent-S, or an environment that has it."""
    places = [path / "gui_agents", path, *([path.parent] if path.name == "s3" else [])]
    if is_environment(path):
        places += sorted(path.glob("lib/python*/site-packages/gui_agents"))
    return next((place for place in places if place.name == "gui_agents" and (place / _MARK).is_file()), None)


def draft_agent_s3(package: Path) -> Adoption:
    root = package.parent
    templates = {f"{GLUE_MODULE}.py": "agent_s3.py", _SETTINGS.card: "agent_s3.md"}
    added = {name: render(template) for name, template in templates.items() if not (root / name).is_file()}
    # A checkout may hold the entry and card of an earlier campaign, with the remedies that it promoted.
    beside = [] if added else [root / _SETTINGS.card, *(p for p in root.glob("*.py") if p.name != "setup.py")]
    theirs = [root / name for name in templates if name not in added]
    files = [*package.glob("*.py"), *list_files(package / "s3").files, *theirs, *beside]
    versions = [info.stem.partition("-")[2] for info in root.glob("gui_agents-*.dist-info")]
    note = f"The preset was tested with gui-agents {TESTED_VERSION}, and this is {', '.join(versions)}."
    return Adoption(
        found=f"Agent S3 in {package}",
        root=root,
        files=tuple(sorted(set(files))),
        added=added,
        settings=_SETTINGS,
        grounds=True,
        notes=(note,) if set(versions) - {TESTED_VERSION} else (),
    )
