import pytest

from harvest.config import HarnessSettings
from harvest.gates.static import LeakPatterns, check_static
from harvest.workspace import Workspace

RULES = HarnessSettings(read_only=("engine.py", "tests/*", "vendor/*"), tests=("-m", "unittest"))
GIVEAWAYS = LeakPatterns(
    ["rename-sheet-17"],
    ["Please rename the second sheet to Totals and then save the file as a copy.", "Press OK."],
)
SEED = {
    "agent.py": "x = 1\n",
    "engine.py": "y = 1\n",
    "old.py": "# rename-sheet-17\n",
    "HARNESS.md": "Card\n",
    "tests/test_agent.py": "pass\n",
}


def rule_on(tmp_path, files):
    workspace, folder = Workspace(tmp_path / "state" / "store"), tmp_path / "harness"
    folder.mkdir()
    versions = []
    for edits in (SEED, {"HARNESS.md": "New card\n"} | files):
        for name, content in edits.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                (folder / name).unlink()
            elif content == "link":
                (folder / name).symlink_to("agent.py")
            else:
                (folder / name).write_text(content)
        versions.append(workspace.freeze(folder, "A version"))
    return check_static(workspace, *versions, RULES, GIVEAWAYS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, "changes nothing that runs"),
        ({"agent.py": "x = 2\n", "HARNESS.md": "Card\n"}, "Harness Card"),
        ({"engine.py": "y = 2\n"}, "engine.py is not editable"),
        ({"engine.py": None}, "engine.py is not editable"),
        ({"tests/test_new.py": "pass\n"}, "changes nothing that runs"),
        ({"tests/test_agent.py": "x = 1\n"}, "test_agent.py is not editable"),
        ({"tests/__init__.py": "pass\n"}, "__init__.py is not editable"),
        ({"vendor/test_new.py": "pass\n"}, "test_new.py is not editable"),
        ({"agent.py": "x = 2\n", "tests/more/test_agent.py": "pass\n"}, "could hide it"),
        ({"agent.py": "x = 2\n", "tests/test_new.py": "# rename-sheet-17\n"}, "names a task"),
        ({"conftest.py": "pass\n"}, "how the existing tests run"),
        ({"unittest.py": "pass\n"}, "how the existing tests run"),
        ({"requirements.txt": "other\n"}, "requirements.txt is not editable"),
        ({f"part{n}.py": "pass\n" for n in range(8)}, "9 files"),
        ({"long.py": "pass\n" * 799}, "801 lines"),
        ({"agent.py": "def (\n"}, "not valid Python"),
        ({"other.py": "link"}, "not a plain text file"),
        ({"other.py": "\0binary"}, "not a plain text file"),
        ({"agent.py": "if task == 'Rename-Sheet-17': pass\n"}, "names a task"),
        ({"agent.py": "x = '0d8b7de3-e8de-4d86-b9fd-dd2dce58a217'\n"}, "names a task"),
        ({"agent.py": "x = ('the second sheet to Totals '\n 'and then SAVE')\n"}, "copies words"),
    ],
)
def test_rejects(tmp_path, files, reason):
    ruling = rule_on(tmp_path, files)
    assert (ruling.passed, reason in ruling.reason) == (False, True), ruling.reason


@pytest.mark.parametrize(
    "files",
    [
        {f"part{n}.py": "pass\n" for n in range(7)},
        {"long.py": "pass\n" * 798},
        {"agent.py": "HINT = 'Press OK, and save the file.'\n"},
        {"old.py": "# rename-sheet-17\nz = 1\n"},
        {"old.py": None},
    ],
)
def test_accepts(tmp_path, files):
    assert rule_on(tmp_path, files).passed
