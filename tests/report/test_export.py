import json
import os
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from harvest.cli import cli
from ledger.reader import open_snapshot
from ledger.records import Analysis, Rollout
from ledger.writer import Ledger
from splits import Split, Suite, open_seal, read_split, write_split
from support.campaigns import make_campaign, session

pytestmark = pytest.mark.slow

# Its first action is refused, and its second hits nothing.
AGENT = """
    class Agent:
        def __init__(self, *_, **__):
            pass

        def reset(self):
            self.plan = None

        def predict(self, instruction, obs):
            if self.plan is None:
                switch = [("The lamp \\u2028", "pyautogui.click(5, 5)")]
                self.plan = [("Look", "pyautogui.scroll(1)"), ("Miss", "pyautogui.click(5, 50)")]
                self.plan += switch * ("lamp" in instruction)
                self.plan += [("Now Go", "pyautogui.click(5, 25)")]
            said, action = self.plan.pop(0)
            return said, [action]
"""


def play(folder, **options):
    with session(folder, **options) as opened:
        for split, tasks in (("search", opened.tasks.search), ("validation", opened.tasks.validation)):
            opened.runs(opened.campaign.seed, tasks, split, split)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = make_campaign(
        tmp_path_factory.mktemp("export"), AGENT, environment={"kind": "support.panels.Fickle"}
    )
    play(folder)
    return folder


@pytest.fixture
def folder(played, tmp_path):
    return shutil.copytree(played, tmp_path / "campaign")


def export(folder, *options, out="data"):
    return CliRunner().invoke(cli, ["-C", str(folder), "export", "--out", str(out), "--json", *options])


def rows(folder, table):
    return [json.loads(line) for line in (folder / "data" / f"{table}.jsonl").read_text().splitlines()]


def tasks_in(folder):
    tables = [rows(folder, table) for table in ("train", "groups", "grounding")]
    return {row["provenance"]["task_id"] for table in tables for row in table}


def ids(suite):
    return {task for _, task in suite}


def stored(folder):
    with open_snapshot(folder / "state") as reader:
        return {rollout.id: rollout for rollout in reader.read(Rollout)}


def test_successes_become_chats_whose_images_precede_their_actions(folder):
    assert export(folder, "--screens", "3").exit_code == 0
    rollouts, train = stored(folder), rows(folder, "train")
    assert all(rollouts[row["provenance"]["rollout"]].score == 1 for row in train)
    assert [row["provenance"]["domain"] for row in train].count("press") == 1  # its two runs are the same
    first, second = [row for row in train if row["provenance"]["domain"] == "switch"]
    assert [message["role"] for message in first["messages"]] == ["user", "assistant"] * 3
    assert first["executed"] == [False, True, True]
    assert (second["segment"], second["segments"]) == (2, 2)
    asked, answer = (message["content"][-1]["text"] for message in second["messages"])
    assert asked.startswith("Task: Turn the") and asked.endswith("click(5, 50)\npyautogui.click(5, 5)\n```")
    assert answer == "Now Go\n```python\npyautogui.click(5, 25)\n```"
    run = folder / "state" / rollouts[first["provenance"]["rollout"]].path
    assert (folder / "data" / second["images"][0]).read_bytes() == next(run.glob("step_3_*")).read_bytes()
    assert first["provenance"]["verified"] and first["provenance"]["scored_by"] == "verifier"


def test_groups_hold_the_runs_of_a_task_whose_scores_differ(folder):
    export(folder)
    groups = rows(folder, "groups")
    assert len(groups) == 6 and len({row["group"] for row in groups}) == 3
    assert {(r["reward"], r["advantage"], r["normalised_advantage"], r["group_size"]) for r in groups} == {
        (1, 0.5, 1, 2),
        (0, -0.5, -1, 2),
    }


def test_grounding_takes_clicks_with_an_effect_in_the_environments_words_or_else_a_successs(folder):
    export(folder)
    pairs = {
        (r["messages"][0]["content"][1]["text"], *r["point"], *r["box"]) for r in rows(folder, "grounding")
    }
    assert ('Click the button "Go".', 5, 25, 0, 20, 80, 40) in pairs
    assert {pair[1:3] for pair in pairs} == {(5, 5), (5, 25)}

    for observed in folder.glob("state/rollouts/**/observed.json.gz"):
        observed.unlink()
    export(folder)
    pairs = rows(folder, "grounding")
    assert {(row["described_by"], row["provenance"]["score"]) for row in pairs} == {("harness", 1)}
    assert "Now Go" in {row["messages"][0]["content"][1]["text"] for row in pairs}


def test_no_task_that_any_split_holds_out_is_exported(folder):
    old, sealed = read_split(folder / "split"), open_seal(folder / "split")
    export(folder)
    assert tasks_in(folder) == ids(old.search)

    def resplit(*parts):
        shutil.rmtree(folder / "split")
        suites = [Suite.of({d: [t for e, t in part if e == d] for d, _ in part}) for part in parts]
        write_split(Split(*suites), folder / "split")

    # One search task goes to validation, where its runs are reused, one under the seal, and a sealed one in.
    validated, hidden, *kept = old.search
    freed, *still_sealed = sealed
    resplit([*kept, freed], [*old.validation, validated], [*still_sealed, hidden])
    export(folder)
    assert tasks_in(folder) == ids(kept)
    play(folder, new=True)
    assert {run.split for run in stored(folder).values() if run.task_id == validated[1]} == {"search"}

    resplit(list(old.search), list(old.validation), list(sealed))
    with Ledger(folder / "state") as ledger:
        ledger.add(*(Analysis(campaign=2, round=1, task_id=task) for task in ids(kept)))
    assert export(folder).exit_code == 0
    assert tasks_in(folder) == ids(kept)


def test_judged_runs_come_only_on_request_and_are_marked(folder):
    judged = [run.model_copy(update={"id": f"j{run.id}", "judge": "abc"}) for run in stored(folder).values()]
    with Ledger(folder / "state") as ledger:
        ledger.add(*judged)
    made = json.loads(export(folder).stdout)
    assert made["judged_runs"] == 0 and list(made["left_out"].values()) == [8]
    assert all(row["provenance"]["verified"] for row in rows(folder, "train"))
    assert json.loads(export(folder, "--judged").stdout)["judged_runs"] > 0
    marks = {(r["provenance"]["verified"], r["provenance"]["scored_by"]) for r in rows(folder, "train")}
    assert marks == {(True, "verifier"), (False, "judge:abc")}


def test_damaged_runs_and_those_that_ran_scripts_are_counted_and_left_out(folder):
    runs = [run for run in stored(folder).values() if run.split == "search" and run.domain != "press"]
    gone, torn, scripted = (folder / "state" / run.path for run in runs if run.score == 1)
    shutil.rmtree(gone)
    (torn / "step_0.png").write_bytes(b"\x89PNG")
    log = scripted / "traj.jsonl"
    log.write_text(log.read_text().replace('"reward"', '"scripts": [{"script": "ls"}], "reward"', 1))
    made = json.loads(export(folder).stdout)
    assert sorted(made["left_out"].values()) == [1, 2] and (made["train"], made["groups"]) == (1, 0)
    assert "groups" not in (folder / "data" / "README.md").read_text()


def test_only_an_export_is_replaced_and_a_failed_one_replaces_nothing(folder):
    refused = export(folder, out="harness")
    assert refused.exit_code == 2 and "new or empty folder" in refused.stderr
    (folder / "notes.txt").write_text("Mine.")
    assert "is a file" in export(folder, out="notes.txt").stderr
    assert (folder / "notes.txt").read_text() == "Mine."
    export(folder)
    before = rows(folder, "train")
    shutil.rmtree(folder / "state" / "rollouts")
    empty = export(folder)
    assert empty.exit_code == 2 and "8 whose files are missing" in empty.stderr
    assert rows(folder, "train") == before and not list(folder.glob(".data*"))


@pytest.mark.skipif("HARVEST_TEST_TRAINING" not in os.environ, reason="opt in with `nox -s export`")
def test_the_manuals_training_step_lowers_the_loss(folder, monkeypatch):
    """HARVEST_TEST_TRAINING is `panel`, or a campaign of your own."""
    import datasets

    chosen = os.environ["HARVEST_TEST_TRAINING"]
    source = folder if chosen == "panel" else Path(chosen)
    made = json.loads(export(source, out=folder / "data").stdout)
    assert tasks_in(folder) <= ids(read_split(source / "split").search)
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "cache")
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    with names["torch"].no_grad():
        after = names["model"](**names["batch"], labels=names["labels"]).loss.item()
    print(f"loss {names['loss'].item():.3f} -> {after:.3f}")
    assert after < names["loss"].item()
    for table in ("train", "groups", "grounding"):
        loaded = datasets.load_dataset("data", table, split="train")
        assert len(loaded) == made[table]
        for row in loaded:
            assert names["processor"].apply_chat_template(row["messages"]).count("<image>") == len(
                row["images"]
            )


def test_what_a_killed_export_left_is_cleared_and_nothing_else(folder):
    for path in (".data-0123abcd/new/images", ".data-89abcdef/mine", ".data-notes/new"):
        (folder / path).mkdir(parents=True)
    assert export(folder).exit_code == 0
    assert sorted(path.name for path in folder.glob(".data-*")) == [".data-89abcdef", ".data-notes"]
