"""Finds the files of a harness that its agent imports."""

from dataclasses import dataclass
from pathlib import Path

from harvest.adopt.source import Module, Sources
from harvest.config import HarnessSettings


@dataclass(frozen=True)
class ImportedFile:
    """A file of the agent, and how it would import a new module beside it."""

    module: Module
    prefix: str | None
    """What precedes a neighbour's name in an import. None if that depends on how the file is started."""


def find_imported_files(folder: Path, rules: HarnessSettings) -> list[ImportedFile]:
    """Return the editable files that the agent imports, nearest first.

    An entry that `init` drafted names the agent's first file in a string, and the search starts there.
    """
    folder = folder.resolve()
    sources = Sources(folder, sorted(folder.rglob("*.py")))
    if (entry := sources.modules.get(folder / rules.entry_file)) is None:
        return []
    named = (
        sources.modules.get(folder / text) for _, text in sorted(entry.strings()) if text.endswith(".py")
    )
    start = next(filter(None, named), entry)
    roots = sources.import_roots(start)

    def import_prefix(module: Module) -> str | None:
        if module.path.parent in roots:
            return ""
        return "." if module is not start or any(each.level for each in module.imports) else None

    editable = [m for m in sources.reached_from(start) if rules.allows(sources.relative_name(m.path))]
    return [ImportedFile(module, import_prefix(module)) for module in editable]
