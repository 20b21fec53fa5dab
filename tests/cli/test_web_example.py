"""`init` for a web application: Roundup with the shipped tasks, or the user's with their own."""

import json
import re

import pytest

from harvest.config import read_config
from harvest.envs.web.environment import WebEnvironment
from splits import read_split
from support.campaigns import harvest
from support.web import OPTIONS, PASSWORD, toml, write_shop

pytestmark = pytest.mark.slow


@pytest.mark.heavy
def test_the_example_has_enough_tasks_and_a_sample_is_proved(tmp_path):
    assert harvest(tmp_path, "init", "mine", "--example", "web").returncode == 0
    folder = tmp_path / "mine"
    tasks = WebEnvironment(read_config(folder).environment.options, folder).tasks.values()
    split = read_split(folder / "split")
    assert (len(split.search.domains), len(split.search), split.seal.count, len(tasks)) == (20, 20, 60, 100)
    assert sum(task.file.instruction.endswith("?") for task in tasks) == 20
    assert sum(not task.file.feasible for task in tasks) == 10

    sample = ("create-issue-1", "attach-file-2", "ask-city-3", "missing-priority-4")
    checked = harvest(folder, "tasks", "check", "--workers=1", *(f"--only={name}" for name in sample))
    assert "4 of 4 verifiers are proved" in checked.stdout, checked.stdout + checked.stderr


@pytest.mark.heavy
def test_a_campaign_on_the_users_own_application(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    made = harvest(write_shop(tmp_path), "init", "mine", "--tasks", "tasks")
    assert "describe the application under [environment.options]" in made.stderr
    assert "environment.options.url: Field required" in harvest(tmp_path / "mine", "run").stderr

    settings, options = tmp_path / "mine/harvest.toml", OPTIONS | {"app": "../shop"}
    lines = "".join(f"{key} = {toml(value)}\n" for key, value in options.items())
    text = settings.read_text().replace('tasks = "../tasks"\n', f'tasks = "../tasks"\n{lines}')
    text = re.sub(r'"local:.*"', '"support.world.SharedWords:none"', text).replace("dollars = ", "# ")
    text = text.replace("max_steps = 15", "max_steps = 2")
    settings.write_text(re.sub(r"(?m)^(repeats|rounds|attempts|workers) = \d+", r"\1 = 1", text))
    assert harvest(settings.parent, "run").returncode in (0, 3)
    tested = json.loads(harvest(settings.parent, "test", "--json").stdout)
    assert tested["tasks"] == 2
    found = json.loads(harvest(settings.parent, "inspect", "state/rollouts/search", "--json").stdout)["runs"]
    assert all(run["steps"][0]["url"].startswith("http://127.0.0.1:") and "answer" in run for run in found)

    again = harvest(tmp_path, "split", "tasks", "--sizes", "2,2,2", "--out", "other", "--json")
    assert [row["domain"] for row in json.loads(again.stdout)["domains"]] == ["add", "ask"]
