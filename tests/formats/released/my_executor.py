# Written against the first release, 0.1.0. Never update it to newer names: mend Harvest instead.
"""An executor that spoils its first job, and gives the rest to the local one."""

from seen import SEEN, see

from harvest.config.rollouts import RolloutSettings
from harvest.progress import Progress
from harvest.rollout.executors.local import LocalExecutor
from harvest.rollout.jobs import Job, Outcome, Setup, spoiled
from harvest.rollout.store import Store


class Flaky:
    def __init__(self, setup: Setup, settings: RolloutSettings, progress: Progress):
        see("setup", setup, "environment.max_steps backbone.model harness.entry sandbox.allow_unconfined")
        see("setup", setup, "deadline_seconds fingerprint state.name")
        progress.note(f"Flaky has {settings.workers} worker.")
        self.excuse, self.store = settings.options["excuse"], Store(setup.state)
        self.local = LocalExecutor(setup, RolloutSettings(workers=settings.workers), progress)

    def run(self, jobs: list[Job]):
        if jobs and not SEEN["job"]:
            job, *jobs = jobs
            see("job", job, "probe task.domain task.spec key.split key.repeat harness_folder.name")
            outcome = spoiled(job, self.excuse, source="environment", echo=False)
            see("spoiled", outcome, "rollout echo fault.source fault.reason")
            yield outcome
        for outcome in self.local.run(jobs):
            if rollout := outcome.rollout:
                see("rollout", self.store.find(rollout), "split status score steps usage.calls error")
            yield Outcome(rollout=rollout, fault=outcome.fault, echo=outcome.echo)

    def close(self):
        self.local.close()
        SEEN["closed"].append(True)
