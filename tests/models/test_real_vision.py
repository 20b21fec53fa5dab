"""SmolVLM-256M drives the vision harness in Chromium. `nox -s vision` runs this."""

import json
import os
import re

import pytest

from gaft import read_run
from harvest.examples import browser_example, with_vision_harness
from harvest.models import open_model
from harvest.scaffold import write_campaign
from support.campaigns import session

pytestmark = pytest.mark.skipif("HARVEST_TEST_VISION" not in os.environ, reason="opt in with `nox -s vision`")


def with_one_tile(name, folder):
    """The model as published cuts a screenshot into 13 tiles, which takes a CPU too long."""
    folder.mkdir()
    for file in open_model(f"local:{name}")._folder.iterdir():
        if file.name == "preprocessor_config.json":
            settings = json.loads(file.read_text()) | {"do_image_splitting": False}
            (folder / file.name).write_text(json.dumps(settings))
        else:
            (folder / file.name).symlink_to(file)


def test_smolvlm_plays_concurrent_episodes(tmp_path):
    write_campaign(tmp_path, with_vision_harness(browser_example(1, quick=True), "local:smolvlm"))
    with_one_tile("HuggingFaceTB/SmolVLM-256M-Instruct", tmp_path / "smolvlm")
    settings = (tmp_path / "harvest.toml").read_text()
    for key, value in {"max_tokens": 24, "max_steps": 2, "repeats": 1}.items():
        settings = re.sub(rf"(?m)^{key} = .*", f"{key} = {value}", settings)
    (tmp_path / "harvest.toml").write_text(settings)

    with session(tmp_path) as opened:
        rollouts = [
            runs[0] for runs in opened.runs(opened.campaign.seed, opened.tasks.search[:3], "search", "")
        ]
    runs = [read_run(tmp_path / "state" / rollout.path) for rollout in rollouts]
    for rollout, run in zip(rollouts, runs, strict=True):
        print(rollout.score, rollout.usage, run.instruction, [(s.text, s.actions) for s in run.steps])
        assert rollout.status == "completed" and rollout.usage.calls >= 1
        assert rollout.usage.output_tokens > 0 and run.steps[0].text.strip()
    assert len({run.steps[0].text for run in runs}) > 1
