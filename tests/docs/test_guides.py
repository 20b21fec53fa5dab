"""The guides' commands, run in order. The panel stands in for a browser, and for every campaign named."""

import contextlib
import io
import json
import re
import shlex
import shutil
import subprocess
import tomllib
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from PIL import Image

import gaft
from harvest.cli import cli
from harvest.config import read_config
from splits import read_split
from support.campaigns import make_campaign
from support.docs import blocks, commands
from support.github import git, publish, serve_github

pytestmark = pytest.mark.slow

SMALL = {"repeats": 1, "rounds": 1}
# These need a model or a browser, or never return. Other tests run them, and test_reference.py parses them.
OUT_OF_REACH = re.compile(r"\b(anthropic|openai|local):|^(-C \S+ )?(demo|doctor|train|view)\b")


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
    for name in ("here", "here/demo", "here/opus", "here/sonnet", "here/campaign", "here/mine"):
        shutil.copytree(searched, tmp_path / name)
    return tmp_path / "here"


def test_the_readme(here, searched):
    shutil.copytree(searched / "state/rollouts/search", here / "results")
    assert "promote" in follow("README.md", here).lower()
    assert (here / "diagnosis/report.html").stat().st_size


def test_the_tutorial(tmp_path, searched):
    (commit,) = re.findall(r"(?m)^git .* commit .*", "".join(blocks("docs/tutorial.md", "sh")))

    def meanwhile(arguments):
        if arguments[0] == "init":
            assert {"harvest.toml", "harness", "split"} <= {path.name for path in mine.iterdir()}
            shutil.rmtree(mine)
            shutil.copytree(searched, mine)
        elif arguments[-1] == "test":
            identity = 'git() { command git -c user.name=Ada -c user.email=ada@example.com "$@"; }; '
            subprocess.run(identity + commit, shell=True, cwd=tmp_path, check=True, capture_output=True)

    mine = tmp_path / "mine"
    assert "Sealed test" in follow("docs/tutorial.md", tmp_path, meanwhile)
    assert (mine / "report.html").stat().st_size
    assert "agent.py" in git(mine, "diff", "--name-only", "HEAD", "harvest/patches")


@pytest.mark.parametrize("page", ["models", "training", "corrections", "queries", "viewer"])
def test_reading_a_campaign(here, page):
    assert follow(f"docs/{page}.md", here).strip()


def test_reading_verdicts(here):
    (query,) = (arguments for arguments in commands("docs/judges.md") if arguments[0] == "sql")
    assert CliRunner().invoke(cli, ["-C", str(here), *query]).exit_code == 0


def test_diagnosing(tmp_path, searched, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for name in ("results", "before", "after"):
        shutil.copytree(searched / "state/rollouts/search", name)
    Image.new("RGB", (400, 400), "white").save(png := io.BytesIO(), "PNG")
    exec(blocks("docs/diagnose.md", "python")[0], {"page": SimpleNamespace(screenshot=png.getvalue)})
    unscored = gaft.RunWriter("results/shop/remove-lamp", "Remove the lamp.")
    unscored.step("FAIL")
    unscored.finish()
    (tmp_path / "scores.csv").write_text(blocks("docs/diagnose.md", "csv")[0])
    (tmp_path / "verdicts.json").write_text('{"remove-lamp": 0}')
    assert "add-desk" in follow("docs/diagnose.md", tmp_path)
    assert "Remove the lamp." in (tmp_path / "diagnosis/report.html").read_text()


@pytest.mark.parametrize("shape", range(3))
def test_each_shape_of_harness_is_adopted(tmp_path, shape):
    (agent := tmp_path / "my-agent").mkdir()
    (agent / "agent.py").write_text(blocks("docs/own-agent.md", "python")[shape])
    arguments = [word.replace("~", str(tmp_path)) for word in commands("docs/own-agent.md")[0]]
    done = CliRunner().invoke(cli, ["-C", str(tmp_path), *arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert (tmp_path / "mine/harness/HARNESS.md").exists()
    assert read_config(tmp_path / "mine").budget.dollars == 25


def test_a_campaign_on_your_own_web_tasks(tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/add-group.toml").write_text(blocks("docs/web.md", "toml")[0])
    for arguments in commands("docs/web.md"):
        if arguments[0] == "init":
            assert CliRunner().invoke(cli, ["-C", str(tmp_path), *arguments]).exit_code == 0
    assert read_split(tmp_path / "tracker/split").seal.count == 60
    assert read_split(tmp_path / "mine/split").seal.count == 1


def test_running_a_campaign(tmp_path, searched):
    shutil.copytree(searched, tmp_path / "mine")
    shutil.copytree(searched / "harness", tmp_path / "other-campaign")
    edit(searched / "harness", tmp_path / "my-edit")
    (tmp_path / "mine/more-tasks.json").write_text('{"press": ["press-7"], "switch": ["switch-7"]}')
    (tmp_path / "SUITE.json").write_text(str({"web": [f"task-{n}" for n in range(361)]}).replace("'", '"'))
    printed = follow("docs/campaigns.md", tmp_path)
    for said in ("The edit changes 3 of 4 search runs", "Decision: reject", "Paired differences"):
        assert said in printed
    assert read_split(tmp_path / "split").seal.count == 201


def test_proposing(here, searched):
    publish(here / "campaign", remote := here / "remote.git")
    edit(searched / "harness", here.parent / "my-branch/campaign/harness")
    with serve_github(remote) as github:
        assert "Decision: reject" in follow("docs/pull-requests.md", here, **github.variables)
    assert "harvest/patches" in git(remote, "branch")


def test_breeding(tmp_path):
    settings = tomllib.loads(blocks("docs/campaigns.md", "toml")[1])["search"]
    make_campaign(tmp_path, search=settings | SMALL | {"children": 1})
    (query,) = (arguments[-1] for arguments in commands("docs/campaigns.md") if "variants" in arguments[-1])
    for arguments in (["run"], ["sql", query, "--json"]):
        done = CliRunner().invoke(cli, ["-C", str(tmp_path), *arguments], catch_exceptions=False)
    assert len(json.loads(done.stdout)) == 2
