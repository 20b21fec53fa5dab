"""The `harvest` command, which gets SIGKILL at a chosen moment of a chosen stage.

Usage: victim.py LOG AIM ARGUMENTS..., where AIM is an `Aim` in JSON, or null to time the stages and live.
Nothing in Harvest is replaced: the functions that begin and end a stage are only observed.
"""

import contextlib
import functools
import json
import os
import pkgutil
import signal
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

# A stage lasts from the call of the first function to the return of the last. In a campaign's order.
STAGES = {
    "start-up": ("api:Campaign.run", "campaign.session:Session.open_roles"),
    "baseline": ("campaign.evidence:Evidence.search_view",),
    "analysis": ("campaign.diagnosis:analyse_failures",),
    "clustering": ("campaign.diagnosis:find_modes", "campaign.steps:SearchSteps.diagnose"),
    "plan": ("campaign.patches:PatchWriter.register_plan",),
    "patch": ("roles.llm.engineer:ModelEngineer.patch", "workspace:Workspace.diff"),
    "L0 and L1": ("campaign.patches:PatchWriter._first_failure",),
    "screen": ("gates.staged:_screen_predicted_tasks",),
    "behaviour": ("campaign.trial:PlannedTrial.check_behaviour",),
    "confirmation": ("gates.staged:_confirm_on_fresh_runs",),
    "decision": ("campaign.steps:SearchSteps.record", "campaign.steps:SearchSteps.gate"),
    "publishing": ("campaign.session:Ledger.publish",),
    "sealed test": ("campaign.sealed:run_sealed_test",),
}


@dataclass(frozen=True)
class Aim:
    stage: str
    seconds: float
    """After the stage begins. If it is over sooner, the kill comes at its end."""
    workers_too: bool


class Watch:
    def __init__(self, log, aim):
        self.log, self.aim, self.began, self.lock = log, aim, {}, threading.RLock()
        self.visits = Counter()

    def begin(self, stage):
        if stage not in self.began:
            self.began[stage] = time.monotonic()
            if self.aim and self.aim.stage == stage:
                threading.Timer(self.aim.seconds, self.kill, ["within"]).start()

    def end(self, stage):
        with self.lock:  # so that no stage ends between a kill's note and the kill
            if stage in self.began and not self.visits[stage]:
                if self.aim and self.aim.stage == stage:
                    self.kill("at its end")
                self.visits[stage] += 1
                self.note(stage=stage, seconds=time.monotonic() - self.began[stage])

    def kill(self, when):
        with self.lock:
            # Workers are only frozen, for the caller to kill, or their death might be noticed before ours.
            frozen = list(freeze_workers()) if self.aim.workers_too else []
            self.note(killed=self.aim.stage, when=when, frozen=frozen)
            os.kill(os.getpid(), signal.SIGKILL)

    def note(self, **facts):
        with self.log.open("a") as file:
            file.write(json.dumps(facts) + "\n")


def freeze_workers():
    """Stops this process's own, and gives their ids."""
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            ours = int((entry / "stat").read_text().rpartition(")")[2].split()[1]) == os.getpid()
            if ours and b"harvest.rollout.worker" in (entry / "cmdline").read_bytes():
                os.kill(int(entry.name), signal.SIGSTOP)
                yield int(entry.name)


def observe(name, before=lambda: None, after=lambda: None):
    module, _, path = f"harvest.{name}".partition(":")
    owner_name, _, attribute = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owner_name}")
    function = getattr(owner, attribute)

    @functools.wraps(function)
    def observed(*arguments, **options):
        before()
        result = function(*arguments, **options)
        after()
        return result

    for holder in (owner, *(m for key, m in list(sys.modules.items()) if key.startswith("harvest."))):
        if vars(holder).get(attribute) is function:
            setattr(holder, attribute, observed)


def main():
    from harvest import cli

    log, aim, *sys.argv[1:] = sys.argv[1:]
    watch = Watch(Path(log), json.loads(aim, object_hook=lambda fields: Aim(**fields)))
    for stage, functions in STAGES.items():
        observe(functions[0], before=functools.partial(watch.begin, stage))
        observe(functions[-1], after=functools.partial(watch.end, stage))
    cli.main()


if __name__ == "__main__":
    main()
