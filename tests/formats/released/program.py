# Written against the first release, 0.1.0. Never update it to newer names: mend Harvest instead.
"""Runs a campaign in this file's folder, reads the stored one named by the argument, and prints JSON."""

import io
import json
import shutil
import sys
from pathlib import Path

from seen import SEEN, read

import gaft
from harvest import Campaign, HarvestError, InputError, SealedStatus, Status, Tried
from splits import Sizes, Suite, read_split, stratified_split, write_split

HERE = Path(__file__).parent


def error_of(call, *arguments):
    try:
        call(*arguments)
    except InputError as error:
        return ["input", str(error)]
    except HarvestError as error:
        return ["other", str(error)]


def read_status(status: Status):
    assert isinstance(status, Status)
    attempt = "attempt round title decision reason search_change validation_change stage estimate low high"
    return read(status, "campaign backbone seed harness promoted stop_reason rollouts faults judged") | {
        "rounds": [read(each, "round harness search validation") for each in status.rounds],
        "attempts": [read(each, f"{attempt} steps_change cost_change") for each in status.attempts],
        "costs": [
            read(each, "role model calls input_tokens output_tokens dollars")
            for each in status.spending.costs
        ],
        "test": status.test and read_sealed(status.test),
    }


def read_sealed(result: SealedStatus):
    assert isinstance(result, SealedStatus)
    return read(result, "seed selected gain interval tasks domains earlier_openings unresolved judged")


def look_at(campaign: Campaign):
    campaign.report(out=campaign.folder / "report.html")
    return {
        "status": read_status(campaign.status()),
        "modes": campaign.sql(query="SELECT label, max(tasks) AS tasks FROM modes GROUP BY label"),
        "report": (campaign.folder / "report.html").read_text(encoding="utf-8"),
    }


def run_campaign():
    (HERE / "building.txt").write_text("the tower")
    suite = Suite.of({"lift": [f"ride-{number}" for number in range(5)]})
    write_split(stratified_split(suite, Sizes(search=2, validation=1, test=2), seed=0), HERE / "split")
    agent = shutil.copytree(HERE / "harness", HERE / "edited") / "agent.py"
    agent.write_text(agent.read_text().replace("CHOOSE = max", "CHOOSE = min"))
    agent.with_name("HARNESS.md").write_text("Edited by hand.\n")

    campaign = Campaign(HERE, log=(log := io.StringIO()))
    saw = {"sealed tasks": read_split(HERE / "split").seal.count, "before": read_status(campaign.status())}
    saw["interrupted"] = error_of(lambda: campaign.run(gate="paper", new=False, nightly=False))
    tried = campaign.try_harness(HERE / "edited", against=HERE / "harness")
    assert isinstance(tried, Tried) and tried.incumbent != tried.candidate
    saw["tried"] = read(tried, "decision reason rollouts estimate interval search_change validation_change")
    saw["tried"] |= read(tried, "steps_change cost_change judged") | {"gates": [g.gate for g in tried.gates]}
    saw["stopped"] = read_status(campaign.stop())
    saw["resumed"] = read_status(campaign.run())
    saw["sealed"] = read_sealed(campaign.test())
    saw["bad query"] = error_of(campaign.sql, "SELECT * FROM nowhere")
    saw["errors"] = campaign.sql("SELECT model, error FROM records.calls WHERE error IS NOT NULL")
    return saw | look_at(campaign) | {"log": log.getvalue()}


def read_facts(facts: gaft.RunFacts):
    first = facts.steps[0]
    kinds = {facts: gaft.RunFacts, facts.run: gaft.Run, first: gaft.StepFacts, first.step: gaft.Step}
    assert all(isinstance(record, kind) for record, kind in kinds.items())
    assert facts.run.status is gaft.RunStatus.scored and facts.ending in list(gaft.Ending)
    change = gaft.compare_frames(first.step.before, first.step.after, point=first.step.point)
    return {
        "run": read(facts.run, "domain instruction status score max_steps feasible error episode warnings"),
        "step": read(first.step, "number turn text source code done error")
        | read(first, "changed off_screen"),
        "change": read(change, "changed fraction near_action scroll resized")
        | {"regions": len(change.regions)},
        "ending": facts.ending,
        "signals": [[signal.step, signal.kind] for signal in facts.signals if signal.detail],
        "repeats": facts.count(gaft.SignalKind.repeat),
        "drawn": gaft.draw_step(first, "after", max_width=1280, region=None)[1:4].decode(),
    }


def analyse_runs():
    batch = gaft.find_runs(HERE / "state" / "rollouts", tasks=None, max_steps=3)
    runs = [run for run in batch.runs if run.task_id == batch.runs[0].task_id]
    failed, passed = (choose(runs, key=lambda run: run.score) for choose in (min, max))
    task = gaft.analyse_task(list(gaft.analyse_all([failed, passed], cache=HERE / "facts")))
    click = gaft.Action(kind=gaft.ActionKind.click, point=gaft.Point(x=3, y=4))
    return {
        "found": [len(batch.runs), *batch.warnings],
        "failed": read_facts(task.runs[0]),
        "passed": read_facts(gaft.analyse(gaft.read_run(passed.path, max_steps=3, feasible=True))),
        "divergences": [read(each, "run reference step") for each in task.divergences],
        "parsed": [action == click for action in gaft.parse_actions("pyautogui.click(3, 4); print(1)")],
    }


if __name__ == "__main__":
    saw = {"campaign": run_campaign(), "gaft": analyse_runs(), "stored": look_at(Campaign(sys.argv[1]))}
    print(json.dumps(saw | {"plug-ins": SEEN}))
