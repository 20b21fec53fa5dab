"""L0: rules that a patch must keep, checked without running it."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harvest.config import HarnessSettings
from harvest.config.harness import is_test_file
from harvest.workspace import FileChange, Workspace
from ledger.records import CheckResult

MAX_FILES = 8
MAX_LINES = 800
COPIED_WORDS = 8
MIN_LEAKED_INSTRUCTION_WORDS = 5
MIN_DISTINCTIVE_ID_CHARS = 6
_TEST_RUNNER_MODULES = ("pytest", "sitecustomize", "unittest", "usercustomize")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class LeakPatterns:
    """Text that a patch may not contain, as it would tie the patch to particular tasks."""

    task_ids: Sequence[str]
    instructions: Sequence[str]


def check_static(
    workspace: Workspace,
    base: str,
    candidate: str,
    rules: HarnessSettings,
    leaks: LeakPatterns,
    *,
    needs_card: bool = True,
) -> CheckResult:
    """Check the patch's size, paths and syntax, and that it names and quotes no task."""
    changes = workspace.changes(base, candidate)
    problems = [*_size_problems(changes), *_path_problems(changes, rules, needs_card)]
    if tests := added_tests(changes):
        problems += _name_clashes(tests, workspace.file_names(base))
    for change in () if problems else changes:
        if not change.deleted:
            new = workspace.read(candidate, change.path)
            old = b"" if change.created else workspace.read(base, change.path)
            found = [*_syntax_problems(change.path, new), *_leak_problems(old, new, leaks)]
            problems += [f"{change.path} {problem}" for problem in found]
    lines = sum(change.lines or 0 for change in changes)
    adds = f"It adds {', '.join(tests)}." if tests else "It adds no test."
    reason = " ".join(problems) or f"{len(changes)} files and {lines} lines, within the rules. {adds}"
    return CheckResult(gate="L0", passed=not problems, reason=reason)


def added_tests(changes: Sequence[FileChange]) -> list[str]:
    return [change.path for change in changes if change.created and is_test_file(change.path)]


def _name_clashes(tests: Sequence[str], existing: Sequence[str]) -> Iterator[str]:
    """Test runners import a file by its bare name, so a second of that name can hide the first."""
    taken = {part.removesuffix(".py").lower() for name in existing for part in PurePosixPath(name).parts}
    for test in tests:
        if PurePosixPath(test).stem.lower() in taken:
            yield f"{test} has the name of an existing file or folder, and could hide it. Choose another."


def _size_problems(changes: Sequence[FileChange]) -> Iterator[str]:
    if len(changes) > MAX_FILES:
        yield f"The patch changes {len(changes)} files, and at most {MAX_FILES} are allowed."
    if (lines := sum(change.lines or 0 for change in changes)) > MAX_LINES:
        yield f"The patch changes {lines} lines, and at most {MAX_LINES} are allowed."


def _path_problems(changes: Sequence[FileChange], rules: HarnessSettings, needs_card: bool) -> Iterator[str]:
    tests = [path for path in added_tests(changes) if rules.allows_new_test(path)]
    code = [change for change in changes if change.path not in (rules.card, *tests)]
    if not code:
        yield "The patch changes nothing that runs."
    elif needs_card and not any(change.path == rules.card and not change.deleted for change in changes):
        yield f"The patch must bring the Harness Card, {rules.card}, up to date."
    for change in code:
        if not rules.allows(change.path):
            yield f"{change.path} is not editable."
        elif change.created and rules.tests and _configures_tests(change.path):
            yield f"{change.path} could change how the existing tests run, so a patch may not add it."
    for change in changes:
        if not change.plain or change.lines is None:
            yield f"{change.path} is not a plain text file."


def _configures_tests(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return parts[-1] == "conftest.py" or parts[0].removesuffix(".py") in _TEST_RUNNER_MODULES


def _syntax_problems(path: str, source: bytes) -> Iterator[str]:
    if path.endswith(".py"):
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            yield f"is not valid Python: {error}."


def _leak_problems(old: bytes, new: bytes, leaks: LeakPatterns) -> Iterator[str]:
    """Report task ids and instructions that the patch adds. Those that the file already had are allowed."""
    before, after = (text.decode(errors="replace").lower() for text in (old, new))
    ids = (name.lower() for name in leaks.task_ids if len(name) >= MIN_DISTINCTIVE_ID_CHARS)
    patterns = [_UUID, *(re.compile(rf"(?<!\w){re.escape(name)}(?!\w)") for name in ids if name in after)]
    if any(len(pattern.findall(after)) > len(pattern.findall(before)) for pattern in patterns):
        yield "names a task."
    before, after = (f" {' '.join(_words(text))} " for text in (before, after))
    for instruction in leaks.instructions:
        if copied := next(
            (run for run in _word_sequences(instruction) if after.count(run) > before.count(run)), None
        ):
            yield f'copies words of a task\'s instruction: "{copied.strip()}".'
            return


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _word_sequences(instruction: str) -> Iterator[str]:
    words = _words(instruction)
    if len(words) >= MIN_LEAKED_INSTRUCTION_WORDS:
        for start in range(max(1, len(words) - COPIED_WORDS + 1)):
            yield f" {' '.join(words[start : start + COPIED_WORDS])} "
