"""Applies a remedy to a harness."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gaft import SignalKind
from harvest.config import HarnessSettings
from harvest.roles.line_ends import encode_like
from harvest.roles.remedies.edits import ClassEdit, Edit, FileEdit, NotApplicableError, WrapCalls
from harvest_core.files import decode

if TYPE_CHECKING:
    import libcst as cst

MODULES = Path(__file__).parent / "modules"
CARD_HEADING = "## Additions to the loop"


@dataclass(frozen=True)
class Remedy:
    """A ready-made patch: one self-contained module, the edits that hook it in, and a line for the card."""

    name: str
    """Also the name of its module, which is copied next to the agent's."""
    title: str
    summary: str
    signals: tuple[SignalKind, ...]
    """The failures that it addresses."""
    imports: str
    edits: tuple[Edit, ...]
    """Edits to the entry's class, or else one edit to whichever file has a place for it."""
    needs: tuple[str, ...] = ()
    """Names that the agent's module must use, beyond those that the edits look for."""
    narrows: bool = False
    """Whether it only steers the agent toward what it can already do, and so needs a run that did."""
    companions: tuple[str, ...] = ()
    """Remedies that go into the same plan, as this one gains little without them."""

    def why_not_applicable(self, folder: Path, rules: HarnessSettings) -> str | None:
        """Return why this cannot be applied to the harness in `folder`, or None if it can."""
        try:
            self._patched_source(folder, rules)
        except NotApplicableError as error:
            return str(error)
        return None

    def is_applied(self, folder: Path, rules: HarnessSettings) -> bool:
        if isinstance(self.edits[0], FileEdit):
            return any(folder.rglob(f"{self.name}.py"))
        return (folder / rules.entry_file).with_name(f"{self.name}.py").exists()

    def files_to_write(self, folder: Path, rules: HarnessSettings) -> tuple[str, ...]:
        path = self._patched_source(folder, rules)[0].relative_to(folder)
        return path.as_posix(), path.with_name(f"{self.name}.py").as_posix(), rules.card

    def apply(self, folder: Path, rules: HarnessSettings) -> None:
        """Edit the agent's source, copy the module in beside it, and add a line to the Harness Card."""
        path, source = self._patched_source(folder, rules)
        path.write_bytes(source)
        path.with_name(f"{self.name}.py").write_bytes((MODULES / f"{self.name}.py").read_bytes())
        card = folder / rules.card
        data = card.read_bytes() if card.exists() else b""
        text = decode(data, errors="replace")
        entry = textwrap.fill(f"- `{self.name}.py`: {self.summary}", 108, subsequent_indent="  ") + "\n"
        addition = entry if CARD_HEADING in text else f"\n{CARD_HEADING}\n\n{entry}"
        card.write_bytes(data + encode_like(("" if text.endswith("\n") else "\n") + addition, data))

    def _patched_source(self, folder: Path, rules: HarnessSettings) -> tuple[Path, bytes]:
        if self.is_applied(folder, rules):
            raise NotApplicableError(f"it already has {self.name}.py")
        if isinstance(edit := self.edits[0], FileEdit):
            return self._patch_first_matching_file(folder, rules, edit)
        return self._patch_entry_class(folder, rules)

    def _patch_entry_class(self, folder: Path, rules: HarnessSettings) -> tuple[Path, bytes]:
        from harvest.roles.remedies.rewriting import add_import, edit_class

        dotted, class_name = rules.entry.split(":")
        path = folder / rules.entry_file
        self._require_editable(folder, path, rules)
        module = _parse_python(folder, path)
        self._require_names(path, module.code)
        for edit in self.edits:
            assert isinstance(edit, ClassEdit)
            module = edit_class(module, class_name, edit)
        package = dotted.rpartition(".")[0]
        return path, add_import(module, f"{package}.{self.name}".lstrip("."), self.imports).bytes

    def _patch_first_matching_file(
        self, folder: Path, rules: HarnessSettings, edit: FileEdit
    ) -> tuple[Path, bytes]:
        from harvest.roles.remedies.imported_files import find_imported_files
        from harvest.roles.remedies.rewriting import add_import, add_relative_or_absolute_import, edit_file

        for imported in find_imported_files(folder, rules):
            path = folder / imported.module.path.relative_to(folder.resolve())
            # A plain search comes first, as libcst is slow on the many files that have no such place.
            if edit.required_text.encode() not in path.read_bytes():
                continue
            if module := edit_file(_parse_python(folder, path), imported.module, edit):
                self._require_editable(folder, path, rules)
                self._require_names(path, module.code)
                if imported.prefix is None:
                    return path, add_relative_or_absolute_import(module, self.name, self.imports).bytes
                return path, add_import(module, imported.prefix + self.name, self.imports).bytes
        wanted = (
            edit.description if isinstance(edit, WrapCalls) else f"defines {edit.method}({edit.parameter})"
        )
        raise NotApplicableError(f"no editable file of the agent {wanted}")

    def _require_editable(self, folder: Path, path: Path, rules: HarnessSettings) -> None:
        for touched in (path, path.with_name(f"{self.name}.py")):
            if not rules.allows(name := touched.relative_to(folder).as_posix()):
                raise NotApplicableError(f"[harness] editable and read_only do not let a patch write {name}")

    def _require_names(self, path: Path, code: str) -> None:
        if missing := [name for name in self.needs if not re.search(rf"\b{name}\b", code)]:
            raise NotApplicableError(f"{path.name} does not use `{missing[0]}`")


def _parse_python(folder: Path, path: Path) -> "cst.Module":
    import libcst as cst

    try:
        return cst.parse_module(path.read_bytes())
    except (OSError, UnicodeDecodeError, cst.ParserSyntaxError) as error:
        raise NotApplicableError(f"{path.relative_to(folder)} cannot be read as Python") from error
