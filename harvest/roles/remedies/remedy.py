"""A remedy, and the kinds of edit that it makes to an agent's source. rewriting.py carries them out."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from gaft import SignalKind
from harvest.config import HarnessSettings
from harvest.roles.line_ends import encode_like
from harvest.roles.remedies.added_tests import place_for_test
from harvest.roles.remedies.outdated import Rewrite
from harvest_core.files import decode

MODULES = Path(__file__).parent / "modules"
CARD_HEADING = "## Additions to the loop"
_SEED_IMPORT = re.compile(r"^from (options|page|request|screen) import (.+)$", re.MULTILINE)


class NotApplicableError(Exception):
    """The harness lacks what an edit needs."""


@dataclass(frozen=True)
class Decorate:
    """Adds a decorator to a method of the entry's class."""

    method: str
    decorator: str


@dataclass(frozen=True)
class OnReset:
    """Adds a statement at the start of `reset`."""

    statement: str
    method: str = "reset"


@dataclass(frozen=True)
class After:
    """Adds a statement to `predict` after its last assignment to a variable, or else after its first."""

    variable: str
    statement: str
    last: bool = True
    method: str = "predict"


@dataclass(frozen=True)
class WrapCalls:
    """Turns each `callee(...)` into `wrapper(callee)(...)`, in the first file that has one."""

    required_text: str
    callee: str
    """A regular expression for the callee's full name."""
    wrapper: str
    description: str
    """What such a call does. It completes the message "no editable file of the agent ..."."""
    keyword: str | None = None
    """Calls that cannot have this argument are left alone."""


@dataclass(frozen=True)
class DecorateInAnyFile:
    """Decorates a method, or its class, in the first of the agent's files that defines it."""

    method: str
    decorator: str
    whole_class: bool = False
    parameter: str = ""
    """Text that the name of one of the method's parameters must contain."""

    @property
    def required_text(self) -> str:
        return f"def {self.method}("

    @property
    def description(self) -> str:
        return f"defines {self.method}({self.parameter})"


ClassEdit = Decorate | OnReset | After
"""An edit to the entry's class."""
FileEdit = WrapCalls | DecorateInAnyFile


@dataclass(frozen=True)
class Remedy:
    """A ready-made patch: one module with its test, the edits that hook it in, and a line for the card."""

    name: str
    """Also the name of its module, which is copied next to the agent's."""
    title: str
    summary: str
    signals: tuple[SignalKind, ...]
    """The failures that it addresses."""
    imports: str
    edits: tuple[ClassEdit | FileEdit, ...]
    """Edits to the entry's class, or else one edit to whichever file has a place for it."""
    needs: tuple[str, ...] = ()
    """Names that the agent's module must use, beyond those that the edits look for."""
    narrows: bool = False
    """Whether it only steers the agent toward what it can already do, and so needs a run that did."""
    companions: tuple[str, ...] = ()
    """Remedies that go into the same plan, as this one gains little without them."""
    risks: tuple[str, ...] = ()
    """What it could break, for the reviewer: a sentence or two for each case."""
    outdates: tuple[Rewrite, ...] = ()
    seed: str = ""
    """The seed harness whose types and tests it builds on, if any."""

    @property
    def module(self) -> Path:
        return MODULES / self.seed / f"{self.name}.py"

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
        return tuple(path.relative_to(folder).as_posix() for path in self._new_contents(folder, rules))

    def apply(self, folder: Path, rules: HarnessSettings) -> None:
        """Edit the agent's source, add the module and its test, and update the comments and the card."""
        for path, data in self._new_contents(folder, rules).items():
            path.write_bytes(data)

    def _new_contents(self, folder: Path, rules: HarnessSettings) -> dict[Path, bytes]:
        path, source = self._patched_source(folder, rules)
        module, card = path.with_name(f"{self.name}.py"), folder / rules.card
        contents = {path: source, module: self.module.read_bytes(), card: self._card_with_entry(card)}
        for rewrite in self.outdates:
            file = folder / rewrite.file if rewrite.file else card
            if file in contents or (file.is_file() and rules.allows(str(rewrite.file))):
                data = contents.get(file) or file.read_bytes()
                old, new = encode_like(rewrite.old, data), encode_like(rewrite.new, data)
                if old in data and not (old in new and new in data):
                    contents[file] = data.replace(old, new, 1)
        parts = module.relative_to(folder).with_suffix("").parts
        if (test := place_for_test(self.name, folder, rules)) and all(map(str.isidentifier, parts)):
            text = (self.module.parent / "tests" / test.name).read_text(encoding="utf-8")
            contents[test] = text.replace(
                f"from {self.name} import", f"from {'.'.join(parts)} import"
            ).encode()
        return contents

    def _card_with_entry(self, card: Path) -> bytes:
        data = card.read_bytes() if card.exists() else b""
        text = decode(data, errors="replace")
        entry = textwrap.fill(f"- `{self.name}.py`: {self.summary}", 108, subsequent_indent="  ") + "\n"
        addition = entry if CARD_HEADING in text else f"\n{CARD_HEADING}\n\n{entry}"
        return data + encode_like(("" if text.endswith("\n") else "\n") + addition, data)

    def _patched_source(self, folder: Path, rules: HarnessSettings) -> tuple[Path, bytes]:
        from harvest.roles.remedies import rewriting  # libcst is slow to import

        if self.is_applied(folder, rules):
            raise NotApplicableError(f"it already has {self.name}.py")
        if isinstance(edit := self.edits[0], FileEdit):
            return rewriting.patch_first_matching_file(self, edit, folder, rules)
        patched = rewriting.patch_entry_class(self, folder, rules)
        self._require_imports(folder)
        return patched

    def _require_imports(self, folder: Path) -> None:
        """Check that the harness still defines what the module imports from its seed."""
        for file, names in _SEED_IMPORT.findall(self.module.read_text(encoding="utf-8")):
            path = folder / f"{file}.py"
            source = decode(path.read_bytes(), errors="replace") if path.is_file() else ""
            for name in names.split(", "):
                if not re.search(rf"^(class |def )?{name}\b", source, re.MULTILINE):
                    raise NotApplicableError(f"it has no {file}.py that defines `{name}`")
