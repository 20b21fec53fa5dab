import io
import json
import re
import resource
import shutil
import subprocess
import sys
from functools import partial

import pytest

from harvest import Campaign
from harvest.campaign.clean import clean_campaign
from harvest.campaign.export import export_runs
from harvest.campaign.imported.results import find_results
from harvest.campaign.session import open_session
from harvest.errors import InputError
from harvest.progress import Progress
from harvest.rollout.cleanup import was_cleaned
from ledger.records import Decision, Epoch, Patch, Plan, Rollout
from ledger.trials import Variant
from ledger.writer import Ledger
from support.campaigns import harvest, session
from support.version1 import unpack

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    return unpack(tmp_path)


def test_it_frees_what_it_foresaw_and_keeps_the_report_and_every_score(folder):
    def seen():
        campaign.report(folder / "report.html")
        logs = [
            path for path in folder.glob("state/rollouts/**/*") if path.suffix in (".txt", ".jsonl", ".json")
        ]
        # The viewer's data also holds runs that nothing cites, whose frames may go.
        page = re.sub(r"(?s)<script.*?</script>", "", (folder / "report.html").read_text())
        paths = {run["id"]: run["path"] for run in campaign.sql("SELECT id, path FROM rollouts")}
        cited = [paths[name] for name in re.findall(r"(?:#run|beside)=(\w+)", page)]
        assert cited and not any(was_cleaned(folder / "state" / path) for path in cited)
        return campaign.status(), page, {path: path.read_bytes() for path in logs}

    campaign = Campaign(folder)
    before, foreseen = seen(), json.loads(harvest(folder, "clean", "--dry-run", "--json").stdout)
    assert not list(folder.rglob("frames-cleaned"))
    done = clean_campaign(folder, dry_run=False)
    assert done.model_dump() | {"dry_run": True} == foreseen
    assert (done.rollouts, done.kept) == (26, 38) and done.freed_bytes > 0
    assert seen() == before

    runs = campaign.sql(
        "SELECT standing, split, domain, path FROM rollouts JOIN harnesses h ON h.id = harness"
    )
    for run in runs:
        uncited = (run["standing"], run["split"], run["domain"]) == ("rejected", "search", "press")
        assert bool(list((folder / "state" / run["path"]).glob("*.png"))) != (
            uncited or run["split"] == "validation"
        )
    assert "nothing to free" in harvest(folder, "clean").stdout


def test_the_next_night_and_a_try_pay_for_nothing_again_and_miss_no_frame(folder):
    campaign = Campaign(folder, log=(log := io.StringIO()))
    clean_campaign(folder, dry_run=False)
    night = campaign.run(new=True)
    assert (night.promoted, night.rollouts) == (True, 0)
    with session(folder) as opened:
        opened.workspace.write_out(night.harness, folder.parent / "merged")
    assert campaign.try_harness(folder.parent / "merged", against=folder / "harness").decision == "promote"
    assert campaign.status().rollouts == 0 and "harvest clean" not in log.getvalue()


def test_whatever_meets_a_cleaned_run_says_so(folder):
    clean_campaign(folder, dry_run=False)
    made = export_runs(folder, folder / "export", screens=4, judged=False)
    assert made.left_out == {"whose frames `harvest clean` removed": 2}
    (warning,) = find_results([folder / "state/rollouts"], None, None, Progress(io.StringIO())).warnings
    assert "`harvest clean` removed the frames of 26 runs" in warning

    with open_session(folder, Progress(log := io.StringIO())) as opened:
        rejected, (press, switch, *_) = opened.history().attempts[0].patch.harness, opened.tasks.search
        assert len(opened.evidence.search_view(rejected).tasks) == 4
        runs = [opened.runs(each, [press, switch], "search", "") for each in (opened.campaign.seed, rejected)]
        compared = opened.evidence.before_and_after([press, switch], *runs)
    assert [len(compared[task.id].after) for task in (press, switch)] == [0, 2]
    assert log.getvalue().count("`harvest clean` removed the frames of 2 runs") == 2


def test_a_validation_run_is_kept_once_the_split_makes_its_task_a_search_task(folder):
    search, validation = (folder / "split" / f"{name}.json" for name in ("search", "validation"))
    tasks = search.read_text()
    search.write_text(validation.read_text())
    validation.write_text(tasks)
    assert clean_campaign(folder, dry_run=True).rollouts == 10


def test_a_rejected_harness_keeps_its_runs_while_it_may_yet_lead_and_a_past_epoch_does_not(folder):
    def spare_after(*records):
        with Ledger(folder / "state") as ledger:
            ledger.add(*records)
        return clean_campaign(folder, dry_run=True).rollouts

    with Ledger(folder / "state") as ledger:
        plan, patch, epoch = (ledger.read(kind)[0] for kind in (Plan, Patch, Epoch))
        tested = ledger.last(Rollout, split="test")
    assert spare_after(*(each.model_copy(update={"attempt": 3}) for each in (plan, patch))) == 24
    assert spare_after(Decision(attempt=3, decision="reject", reason="", charged=True)) == 26
    assert spare_after(Variant(campaign=1, number=2, harness=patch.harness, parents=(1,), attempt=1)) == 24
    assert spare_after(epoch.model_copy(update={"number": 2})) == 24  # the first may yet go on
    assert (
        spare_after(tested.model_copy(update={"id": "new", "epoch": 2})) == 30
    )  # each harness's two runs of `press`


def test_a_run_that_the_ledger_has_yet_to_adopt_is_kept(folder):
    stored = min(folder.glob("state/rollouts/validation/**/rollout.json")).parent
    orphan = shutil.copytree(stored, stored.with_name("unreported"))
    clean_campaign(folder, dry_run=False)
    assert was_cleaned(stored) and not was_cleaned(orphan) and list(orphan.glob("*.png"))


def test_it_knows_what_a_killed_campaign_never_published_and_needs_no_room(folder):
    script = """
import os, pathlib, sys
from ledger.records import Plan, Patch
from ledger.writer import Ledger
ledger = Ledger(pathlib.Path(sys.argv[1]))
ledger.publish = lambda: None
ledger.add(*(ledger.read(kind)[0].model_copy(update={"attempt": 3}) for kind in (Plan, Patch)))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, folder / "state"], check=True)
    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (0, 0))
    done = harvest(folder, "clean", "--json", preexec_fn=no_room, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert json.loads(done.stdout)["rollouts"] == 24


def test_it_is_refused_beside_a_running_campaign_and_where_there_is_none(folder, tmp_path):
    with Ledger(folder / "state"):
        refused = harvest(folder, "clean")
        assert clean_campaign(folder, dry_run=True).rollouts == 26
    assert (refused.returncode, "Another Harvest" in refused.stderr) == (1, True)
    assert not list(folder.rglob("frames-cleaned"))
    with pytest.raises(InputError, match="no ledger"):
        clean_campaign(tmp_path, dry_run=False)
    assert not (tmp_path / "state").exists()
