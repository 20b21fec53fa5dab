"""Harvest as its users get it. `nox -s install` runs these."""

import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.request
import zipfile

import pytest

from harvest.cli import cli
from support.campaigns import configure, make_campaign
from support.github import git, publish

pytestmark = pytest.mark.slow

PACKAGES = ("gaft", "harnesses", "harvest", "harvest_core", "ledger", "splits")
OLDEST, NEWEST = os.environ.get("HARVEST_TEST_OLDEST"), os.environ.get("HARVEST_TEST_NEWEST")
# What a campaign on an environment and a model of one's own can do, in order.
NEEDS_NO_EXTRA = [
    "-C mine doctor",
    "-C mine run",
    "-C mine status",
    "-C mine modes",
    "-C mine sql 'FROM attempts' --out attempts.parquet",
    "-C mine correct note 'Read the labels.'",
    "-C mine report",
    "-C mine export --out data",
    "-C mine pr --no-push",
    "-C mine try --harness harness",
    "-C mine replay --harness harness",
    "-C mine test",
    "-C mine compare",
    "inspect mine/state/rollouts/search",
    "diagnose mine/state/rollouts/search --out diagnosis",
    "-C diagnosis sql 'FROM findings'",
    "-C diagnosis report",
    "-C mine clean",
    "split mine/split/search.json --sizes 2,1,1 --out again",
    "init web --quick",
    "init office --example desktop",
    "init seeing --harness vision",
    "init brought --harness mine/harness --backbone anthropic:claude-sonnet-5",
]
NEEDS_AN_EXTRA = {
    "doctor": "browser",
    "demo --quick --out demo": "demo",
    "-C web run": "local|browser",
    "-C office run": "local|desktop",
    "tasks check": "desktop",
    "judge mine/state/rollouts/search --model local:any": "local",
    "-C spread run": "ray",
    "-C mine train --base local:any --out trained": "train",
}


def test_the_wheel_holds_every_tracked_file_of_the_packages_and_no_other(shelf, wheel):
    tracked = subprocess.check_output(["git", "-C", shelf / "clone", "ls-files", *PACKAGES], text=True)
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
        metadata = archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA")))
    assert names == set(tracked.splitlines())
    assert b"Requires-Dist: harvest" not in metadata, "an installer might ask an index for it"


def test_without_extras_each_command_works_or_says_what_to_install(shelf, wheel, person):
    user = person("base", OLDEST, ordinary=True)
    # uv lowers only what it is asked for directly, and not what a wheel requires.
    user.install("--resolution=lowest-direct", "-r", shelf / "clone/pyproject.toml", wheel)
    bound = re.search(r'"click>=(.*)"', (shelf / "clone/pyproject.toml").read_text())[1]
    assert f"click=={bound}" in user.run("uv", "pip", "freeze", "-p", "venv").stdout
    (user.home / "lent").mkdir()
    shutil.copytree(shelf / "clone/tests/support", user.home / "lent/support")
    mine = make_campaign(user.home / "mine", search={"repeats": 1})
    publish(mine, user.home / "remote.git")
    git(mine, "config", "user.name", "A user")
    git(mine, "config", "user.email", "user@example.com")
    configure(shutil.copytree(mine, user.home / "spread"), rollouts={"executor": "ray"})
    for name in ("lent", "mine", "remote.git", "spread"):
        user.own(user.home / name)

    def harvest(line, *codes):
        return user.run("harvest", *shlex.split(line), codes=codes, PYTHONPATH=str(user.home / "lent"))

    for line in NEEDS_NO_EXTRA:
        harvest(line, 3 if " try " in line else 0)
    advice = {}
    for line, extra in NEEDS_AN_EXTRA.items():
        said = harvest(line, 1)
        advice[line] = re.search(rf"the `(?:{extra})` extra\. Run: (.*)", said.stdout + said.stderr)
        assert advice[line], f"{line}\n{said.stdout}{said.stderr}"
    user.run("sh", "-c", advice["doctor"][1])
    harvest("doctor", 0)
    harvest("-C mine set-aside --since 2020-01-01T00:00Z --until 2020-01-02T00:00Z --yes", 0, 2)
    view(user, "mine")
    view(user, "diagnosis")
    tried = {"set-aside", "view"} | {
        re.sub(r"^-C \S+ ", "", line).split()[0] for line in (*NEEDS_NO_EXTRA, *NEEDS_AN_EXTRA)
    }
    assert tried == set(cli.commands)


def test_the_examples_from_a_wheel_on_the_oldest_python_as_an_ordinary_user(shelf, wheel, person):
    user = person("oldest", OLDEST, ordinary=True)
    user.install("-c", shelf / "clone/constraints.txt", f"{wheel}[demo]")
    assert user.run("id", "-u").stdout.strip() != "0"
    demonstrate(user)


def test_the_examples_from_a_git_url_on_the_newest_python(shelf, person):
    user = person("newest", NEWEST)
    user.install(f"harvest-gui[demo] @ git+{(shelf / 'clone').as_uri()}")
    demonstrate(user)


def demonstrate(user):
    status = json.loads(
        user.run("harvest", "demo", "--quick", "--out", "demo", "--json", codes=(0, 3)).stdout
    )
    assert status["attempts"] and status["test"]["seed"] > 0
    assert (user.home / "demo/report.html").stat().st_size
    query = "SELECT status, count(*) AS runs FROM rollouts GROUP BY ALL"
    rows = json.loads(user.run("harvest", "-C", "demo", "sql", query, "--json").stdout)
    print(
        user.run("python", "-V").stdout,
        rows,
        status["test"],
        user.run("uv", "pip", "freeze", "-p", "venv").stdout,
    )
    assert [row["status"] for row in rows] == ["completed"]
    view(user, "demo")
    user.run("harvest", "init", "web", "--example", "web", "--quick")
    status = json.loads(user.run("harvest", "-C", "web", "run", "--json", codes=(0, 3)).stdout)
    assert status["attempts"] and status["crashed"] == 0
    view(user, "web")


def view(user, folder):
    with user.start("harvest", "-C", folder, "view", "--json") as server:
        try:
            with urllib.request.urlopen(json.loads(server.stdout.readline())["url"]) as page:
                assert b"<h1" in page.read()
        finally:
            server.terminate()
