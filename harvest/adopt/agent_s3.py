"""The preset for Agent S3: its files unchanged, with an entry file and a Harness Card beside them."""

from pathlib import Path

from harvest.adopt.files import CARD, ENTRY_MODULE, TEMPLATES, is_venv, list_files
from harvest.config import HarnessSettings
from harvest.scaffold import HarnessDraft, render

TESTED_VERSION = "0.3.2"
_SETTINGS = HarnessSettings(
    entry=f"{ENTRY_MODULE}:Agent",
    # Its model clients, and the parts that no episode runs.
    read_only=("gui_agents/s3/core/engine.py", "gui_agents/s3/cli_app.py", "gui_agents/s3/bbon/*"),
)


def find_gui_agents_package(path: Path) -> Path | None:
    """Find Agent S3's package, given itself, its `s3` folder, a checkout, or a virtual environment."""
    places = [path / "gui_agents", path, *([path.parent] if path.name == "s3" else [])]
    if is_venv(path):
        places += sorted(path.glob("lib/python*/site-packages/gui_agents"))
    packages = (place for place in places if place.name == "gui_agents")
    return next((package for package in packages if (package / "s3/agents/agent_s.py").is_file()), None)


def draft_agent_s3(package: Path) -> HarnessDraft:
    root = package.parent
    templates = {f"{ENTRY_MODULE}.py": TEMPLATES / "agent_s3.py.jinja", CARD: TEMPLATES / "agent_s3.md.jinja"}
    existing = [root / name for name in templates if (root / name).is_file()]
    generated = {name: render(file) for name, file in templates.items() if root / name not in existing}
    files = [*package.glob("*.py"), *list_files(package / "s3")[0], *existing]
    if not generated:  # the checkout of an earlier campaign, with the remedies that it promoted
        files += [path for path in root.glob("*.py") if path.name != "setup.py"]
    versions = [info.stem.partition("-")[2] for info in root.glob("gui_agents-*.dist-info")]
    warning = f"The preset was tested with gui-agents {TESTED_VERSION}, and this is {', '.join(versions)}."
    return HarnessDraft(
        description=f"Agent S3 in {package}",
        root=root,
        files=tuple(sorted(set(files))),
        generated=generated,
        settings=_SETTINGS,
        uses_grounding=True,
        warnings=(warning,) if set(versions) - {TESTED_VERSION} else (),
    )
