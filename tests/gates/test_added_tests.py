"""L0 and L1 on a patch that adds tests."""

import pytest

from harvest.campaign.patches import check_without_rollouts
from harvest.config import BackboneSettings, Config, HarnessSettings
from harvest.gates.static import LeakPatterns
from harvest.roles.llm.files import HarnessFiles, ToolError
from harvest.workspace import Workspace

DISCOVER = ("-m", "unittest", "discover", "-s", "tests")
AGENT = "A, B = {}\nclass Agent:\n    def reset(self): pass\n    def predict(self, instruction, obs): pass\n"
TEST = "import agent, unittest\nclass Test(unittest.TestCase):\n    def test(self): assert agent.{}\n"
SEED = {"agent.py": AGENT.format("1, 0"), "tests/test_a.py": TEST.format("A")}
GOOD = {"agent.py": AGENT.format("1, 1"), "tests/test_b.py": TEST.format("B")}
SWITCH_OFF = {"tests/test_0.py": "import test_a\ntest_a.Test.test = lambda self: None\n"}


def write(folder, files):
    (folder / "tests").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def check_last(tmp_path, command, *patches):
    workspace, folder, versions = Workspace(tmp_path / "store"), tmp_path / "harness", [None]
    for files in (SEED, *patches):
        write(folder, files)
        versions.append(workspace.freeze(folder, "A version", versions[-1]))
    rules = HarnessSettings(read_only=("tests/*",), tests=command)
    config = Config(backbone=BackboneSettings(model="local:none"), harness=rules)
    return check_without_rollouts(workspace, config, *versions[-2:], LeakPatterns([], []), needs_card=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "patch", "l0", "l1"),
    [
        (
            DISCOVER,
            GOOD,
            "It adds tests/test_b.py.",
            "The new tests ran, and at least one fails without the patch.",
        ),
        (
            ("-m", "unittest", "tests/test_a.py"),
            GOOD,
            "test_b.py",
            "ran, and at least one fails without the patch.",
        ),
        (DISCOVER, GOOD | {"tests/test_b.py": TEST.format("A")}, "test_b.py", "show nothing"),
        (DISCOVER, {"agent.py": GOOD["agent.py"]}, "It adds no test.", "its tests pass."),
        ((), GOOD, "test_b.py", "no test ran."),
    ],
)
def test_the_record_says_whether_a_patch_added_tests_and_they_ran(tmp_path, command, patch, l0, l1):
    static, smoke = check_last(tmp_path, command, patch)
    assert static.passed and l0 in static.reason
    assert smoke.passed and l1 in smoke.reason


@pytest.mark.slow
@pytest.mark.parametrize("earlier", [False, True])
def test_an_added_test_cannot_switch_off_an_older_one(tmp_path, earlier):
    breaks = {"agent.py": AGENT.format("0, 0")}
    _, smoke = check_last(tmp_path, DISCOVER, *([SWITCH_OFF, breaks] if earlier else [SWITCH_OFF | breaks]))
    assert not smoke.passed and smoke.reason.startswith("Without tests/test_0.py: The harness's tests fail")


def test_a_model_may_add_a_test_and_edit_it_in_a_repair_but_no_older_one(tmp_path):
    write(tmp_path, SEED)
    rules = HarnessSettings(read_only=("tests/*",))
    (files := HarnessFiles(tmp_path, rules)).write("tests/test_b.py", "old")
    repair = HarnessFiles(tmp_path, rules, files.new_tests())
    repair.edit("tests/test_b.py", "old", "new")
    assert repair.editable_content()["tests/test_b.py"] == b"new"
    for name in ("tests/test_a.py", "tests/conftest.py"):
        with pytest.raises(ToolError, match="not editable"):
            repair.write(name, "")
    assert not HarnessFiles(tmp_path, rules).is_editable("tests/test_b.py")
