"""The guides' commands, run in order. The panel stands in for a browser, and for every campaign named."""

import contextlib
import re
import shlex
import shutil
import tomllib

import pytest
from click.testing import CliRunner

from harvest.cli import cli
from splits import read_split
from support.campaigns import make_campaign
from support.docs import blocks, commands
from support.github import git, publish, serve_github

pytestmark = pytest.mark.slow

SMALL = {"repeats": 1, "rounds": 1}
# A model or a browser. Other tests run these, and test_reference.py parses them.
OUT_OF_REACH = re.compile(r"\b(anthropic|openai|local):|^demo ")


def follow(page, folder, after=lambda arguments: None, **variables):
    """Gives what each command printed."""
    printed = []
    for arguments in commands(page):
        if not OUT_OF_REACH.search(shlex.join(arguments)):
            with contextlib.chdir(folder):
                variables["ANTHROPIC_API_KEY"] = None
                done = CliRunner().invoke(cli, arguments, env=variables, catch_exceptions=False)
            assert done.exit_code in (0, 3), f"harvest {shlex.join(arguments)}\n{done.output}"
            printed.append(done.stdout)
            after(arguments)
    assert printed
    return "\n".join(printed)


def edit(harness, copy):
    shutil.copytree(harness, copy)
    (copy / "agent.py").write_text((copy / "agent.py").read_text() + "\nUNUSED = 1\n")


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = make_campaign(tmp_path_factory.mktemp("searched"), search=SMALL)
    assert CliRunner().invoke(cli, ["-C", str(folder), "run"], catch_exceptions=False).exit_code == 0
    return folder


@pytest.fixture
def here(searched, tmp_path, monkeypatch):
    """A campaign's folder, with more of them in it under the names that the guides use."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("here", "here/demo", "here/opus", "here/sonnet", "here/campaign"):
        shutil.copytree(searched, tmp_path / name)
    return tmp_path / "here"


def test_the_readme(here, searched):
    def onto_the_panel(arguments):
        if arguments[0] == "init":
            shutil.rmtree(here / arguments[1])
            shutil.copytree(searched, here / arguments[1])

    shutil.copytree(searched / "state/rollouts/search", here / "results")
    assert "promote" in follow("README.md", here, onto_the_panel)


@pytest.mark.parametrize("page", ["export", "judged-tasks", "ledger", "money", "queries"])
def test_reading_a_campaign(here, page):
    assert follow(f"docs/{page}.md", here).strip()


def test_diagnosing(here, searched):
    for name in ("results", "before", "after"):
        shutil.copytree(searched / "state/rollouts/search", here / name)
    (tasks := here / "OSWorld/evaluation_examples").mkdir(parents=True)
    (tasks / "press-1000.json").write_text('{"id": "press-1000", "instruction": "Press Go."}')
    follow("docs/diagnose.md", here)
    assert (here / "diagnosis/report.html").stat().st_size


def test_splitting(tmp_path):
    (tmp_path / "SUITE.json").write_text(str({"web": [f"task-{n}" for n in range(361)]}).replace("'", '"'))
    follow("docs/splits.md", tmp_path)
    assert read_split(tmp_path / "DIR").seal.count == 201


def test_comparing(here):
    shutil.copytree(here / "harness", here.parent / "other-campaign")
    (here / "more-tasks.json").write_text('{"press": ["press-7"], "switch": ["switch-7"]}')
    assert "Paired differences" in follow("docs/compare.md", here)


def test_trying_an_edit(here, searched):
    shutil.copytree(searched, here / "mine")
    edit(searched / "harness", here / "my-branch/harness")
    assert "Decision: reject" in follow("docs/gates.md", here)
    edit(searched / "harness", here / "my-edit")
    assert "The edit changes 3 of 4 search runs" in follow("docs/replay.md", here)


def test_proposing(here, searched):
    publish(here / "campaign", remote := here / "remote.git")
    edit(searched / "harness", here.parent / "my-branch/campaign/harness")
    with serve_github(remote) as github:
        assert "Decision: reject" in follow("docs/pull-requests.md", here, **github.variables)
    assert "harvest/patches" in git(remote, "branch")


def test_breeding(tmp_path):
    settings = tomllib.loads(blocks("docs/population.md", "toml")[0])["search"]
    make_campaign(tmp_path, search=settings | SMALL | {"children": 1})
    assert "parents" in follow("docs/population.md", tmp_path)
