"""What a reviewer gets with a remedy: a test, the harness's types, true comments, and the risks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harvest.config import HarnessSettings
from harvest.examples import seed_harness
from harvest.roles.remedies import LIBRARY, applicable_remedies, outdated
from harvest.roles.remedies.for_frameworks import FOR_FRAMEWORKS
from harvest.roles.remedies.remedy import After, OnReset

SEEDS = ("ranker", "web", "desktop", "vision")
RULES = seed_harness("web").settings
PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
# What a remedy's code shows it to do, and the words that would then be untrue.
UNTRUE = {
    "remembers nothing": lambda remedy: any(isinstance(edit, OnReset) for edit in remedy.edits),
    "what its model ranks first": lambda remedy: After("scores", "") in without_statements(remedy),
    "not look at the screenshot|screenshot is not used": lambda remedy: '["screenshot"]' in code_of(remedy),
    ", and nothing else": lambda remedy: re.search(r'get\("(error|elements)"', code_of(remedy)),
    "asks the model once": lambda remedy: re.search(
        r"(?s)= predict\(.*= predict\(|complete\(", code_of(remedy)
    ),
    "only the standard library|Earlier screenshots are not": lambda remedy: "PIL" in code_of(remedy),
    "What the model is shown": lambda remedy: After("messages", "") in without_statements(remedy),
    "It is not told whether": lambda remedy: re.search("Your last action.*(refused|tried)", code_of(remedy)),
    "does not check that it is": lambda remedy: remedy.name == "open_parts",
}


def code_of(remedy):
    return remedy.module.read_text() + repr(remedy.edits)


def without_statements(remedy):
    return [After(edit.variable, "") for edit in remedy.edits if isinstance(edit, After)]


def copy(name, folder):
    return shutil.copytree(seed_harness(name).root, folder, ignore=shutil.ignore_patterns("__pycache__"))


def fitting(seed):
    return [each for each in LIBRARY.values() if each.seed in ("", seed) and each not in FOR_FRAMEWORKS]


def passing_l1(seed):
    """The seeds' own tests expect DONE at once, and the web seed's give no screenshot."""
    return [
        each
        for each in fitting(seed)
        if not (seed in ("web", "desktop") and each.name == "second_look")
        and not (seed == "web" and '["screenshot"]' in code_of(each))
    ]


def patched(seed, folder, remedies):
    copy(seed, folder)
    for remedy in remedies:
        remedy.apply(folder, RULES)
    return folder


def run(folder, *arguments):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-B", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def prose(folder):
    names = [name for name in ("HARNESS.md", "agent.py", "prompt.py") if (folder / name).exists()]
    return " ".join(" ".join((folder / name).read_text() for name in names).split())


def test_each_has_a_test_and_says_what_it_could_break():
    for remedy in LIBRARY.values():
        assert "def test_" in (remedy.module.parent / "tests" / f"test_{remedy.name}.py").read_text()
        assert remedy.risks and all(risk.endswith(".") for risk in remedy.risks), remedy.name
        assert remedy.seed in ("", "vision") or "Any" not in remedy.module.read_text(), remedy.name


def test_each_rewrite_has_its_sentence_in_some_seed():
    for rewrite in (each for name, group in vars(outdated).items() if name.isupper() for each in group):
        files = (seed_harness(seed).root / (rewrite.file or RULES.card) for seed in SEEDS)
        assert any(file.exists() and rewrite.old in file.read_text() for file in files), rewrite


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_remedy_leaves_a_sentence_that_it_makes_untrue(tmp_path, seed):
    for remedy in fitting(seed):
        text = prose(patched(seed, tmp_path / remedy.name, [remedy]))
        left = [words for words, applies in UNTRUE.items() if applies(remedy) and re.search(words, text)]
        assert not left, remedy.name


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_their_tests_pass_together_and_each_fails_on_the_seed(tmp_path, seed):
    folder = patched(seed, tmp_path / "patched", passing_l1(seed))
    code, output = run(folder, *RULES.tests)
    assert code == 0, output
    unpatched = copy(seed, tmp_path / "seed")
    shutil.copytree(folder / "tests", unpatched / "tests", dirs_exist_ok=True)
    _, output = run(unpatched, *RULES.tests)
    for remedy in passing_l1(seed):
        # A seed's own remedies are tested through the agent, so it is an assertion that fails.
        assert re.search(rf"{'FAIL' if remedy.seed else 'ERROR'}: .*test_{remedy.name}\b", output), (
            remedy.name
        )


@pytest.mark.heavy
@pytest.mark.parametrize("seed", SEEDS)
def test_each_passes_its_tests_alone_and_in_the_other_order(tmp_path, seed):
    for number, remedies in enumerate([*([each] for each in passing_l1(seed)), passing_l1(seed)[::-1]]):
        code, output = run(patched(seed, tmp_path / str(number), remedies), *RULES.tests)
        assert code == 0, output


@pytest.mark.heavy
@pytest.mark.parametrize("seed", SEEDS)
def test_a_patched_seed_passes_ruff_and_strict_mypy(tmp_path, seed):
    folder = patched(seed, tmp_path / "harness", fitting(seed))
    assert set(applicable_remedies(seed_harness(seed).root, RULES)) == {each.name for each in fitting(seed)}
    (folder / "ruff.toml").write_text(f'extend = "{PYPROJECT}"\nsrc = ["."]\nlint.extend-ignore = ["PT"]\n')
    mypy = ("mypy", "--config-file", PYPROJECT, "--cache-dir", tmp_path / "cache", *folder.glob("*.py"))
    for command in (("ruff", "check"), ("ruff", "format", "--diff"), mypy):
        code, output = run(folder, "-m", *command)
        assert code == 0, output


@pytest.mark.slow
def test_the_tests_of_the_remedies_for_frameworks_need_no_framework():
    names = [f"tests/test_{remedy.name}.py" for remedy in FOR_FRAMEWORKS]
    code, output = run(FOR_FRAMEWORKS[0].module.parent, "-S", "-m", "unittest", *names)
    assert code == 0, output


AGENT = "class Agent:\n    def reset(self): pass\n    def predict(self, instruction, obs): return '', []\n"


@pytest.mark.parametrize(
    ("existing", "settings", "expected"),
    [
        ([], {}, None),
        (["tests/test_a.py"], {"read_only": ("tests/*",)}, "tests/test_settle.py"),
        (["test_a.py"], {"read_only": ("test_a.py",)}, "test_settle.py"),
        (["a/test_a.py", "z/z/test_z.py"], {"tests": ("-m", "pytest", "z")}, "z/z/test_settle.py"),
        (["vendor/tests/test_a.py"], {"read_only": ("vendor/*",)}, None),
        (["tests/test_a.py"], {"editable": ("bot/*",)}, None),
    ],
)
def test_the_test_goes_beside_the_harnesss_own_if_it_has_any(tmp_path, existing, settings, expected):
    for name in ("bot/main.py", *existing):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(AGENT)
    LIBRARY["settle"].apply(tmp_path, HarnessSettings(entry="bot.main:Agent", **settings))
    assert list(tmp_path.rglob("test_settle.py")) == ([tmp_path / expected] if expected else [])
    if expected:
        assert "from bot.settle import settling" in (tmp_path / expected).read_text()


def test_a_remedy_does_not_fit_a_harness_that_lacks_its_types(tmp_path):
    folder = copy("web", tmp_path / "harness")
    (folder / "page.py").write_text((folder / "page.py").read_text().replace("Control", "Widget"))
    assert "no page.py that defines `Control`" in LIBRARY["matching_fields"].why_not_applicable(folder, RULES)
