"""Finds where a remedy's test belongs in a harness."""

from pathlib import Path

from harvest.config import HarnessSettings
from harvest.config.harness import is_test_file


def place_for_test(name: str, folder: Path, rules: HarnessSettings) -> Path | None:
    """Return the path for a module's test: beside the tests that the command names, or else the topmost.

    A harness with no tests gets none, as its owner has chosen no place for them and nothing would run them.
    """
    tests = [path.relative_to(folder) for path in folder.rglob("test_*.py") if is_test_file(path.name)]
    if not tests or any(test.name == f"test_{name}.py" for test in tests):
        return None
    named = {Path(argument) for argument in rules.tests}
    nearest = min(tests, key=lambda test: (named.isdisjoint([test, *test.parents]), len(test.parts), test))
    path = nearest.with_name(f"test_{name}.py")
    return folder / path if rules.allows_new_test(path.as_posix()) else None
