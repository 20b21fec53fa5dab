"""Real campaigns on simulated episodes, whose true scores are known, and whose set-up can break.

A harness is a list of patches. An episode's outcome depends only on the world's seed, the harness, the task,
the draw and the repeat, so a campaign that sets aside every spoiled run ends exactly as an unbroken one.
"""

import io
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean
from unittest import mock

from gaft import Exchange
from harvest.campaign.compare import CompareOptions, compare
from harvest.campaign.sealed import run_sealed_test
from harvest.campaign.search import search
from harvest.campaign.session import open_session
from harvest.campaign.set_aside import Period, set_aside_period
from harvest.errors import InputError, OutageError
from harvest.progress import Progress
from harvest.records import Element, Observation, StepResult, Task
from harvest.rollout.jobs import JobResult, fault_result
from harvest.rollout.recording import Recording
from harvest.rollout.replay.offline import Replayed, Replayer
from harvest.rollout.store import Store, files_in
from ledger.records import CONTROL, Assessment, CheckResult, Prediction, Proposal, Rollout, SealOpening, now
from splits import Sizes, Suite, stratified_split, write_split
from support.campaigns import configure
from support.world import png

MAX_STEPS, SHORT_STEPS = 4, 3
CAUSES = {
    "crash": "KeyError: 'choices'",
    "refusal": "not a multimodal model",
    "empty replies": "last reply was empty",
    "blank screen": "the screen was blank",
    "holding page": "holding page",
    "early stop": "Out of credit",
    "dead verifier": "Check the verifier",
    "dead domain": "Check the verifier",
    "blank domain": "the screen was blank",
    "lost environment": "The machine is gone",
}
"""Each kind of breakage, and the words with which a warning names it."""
MAX_PAUSES = 6
frame = cache(lambda *shades: png(shades))


@dataclass
class Breakage:
    """It spoils `length` episodes from number `onset` on. Whoever sees a pause mends it."""

    kind: str
    onset: int
    length: float
    domain: str = "d0"
    mended: bool = False
    times: list = field(default_factory=list)
    """When each episode that it touched began and ended."""

    def touches(self, number, task):
        in_scope = "domain" not in self.kind or task.domain == self.domain
        return in_scope and not self.mended and self.onset <= number < self.onset + self.length


@dataclass
class World:
    """`patches` are what the Engineer tries in turn: "good", "idle", "harmful" or "crashing"."""

    seed: int = 0
    domains: int = 3
    tasks_per_domain: int = 4
    """In each split."""
    solved: float = 0.5
    flaky: float = 0.2
    guessing: float = 0.0
    """The share of domains in which the agent passes every task by chance."""
    crash_rate: float = 0.0
    patches: tuple[str, ...] = ("idle", "good")
    breakage: Breakage | None = None
    played: Counter = field(default_factory=Counter)
    stage: str = "baseline"
    spoiled: set[str] = field(default_factory=set)
    """The rollouts that would have passed but for the breakage."""

    @classmethod
    def random(cls, seed, guessing=0.0):
        rng = random.Random(f"world {seed}")
        domains, each = rng.choice([(2, 6), (3, 4), (4, 3), (6, 2)])
        patches = (rng.choice(["idle", "harmful", "crashing"]), rng.choice(["good", "good", "idle"]))
        shares = rng.uniform(0.2, 0.7), rng.uniform(0, 0.4), guessing, rng.choice([0, 0, 0.03])
        return cls(seed, domains, each, *shares, patches)

    def draw(self, *what):
        return random.Random(repr((self.seed, what)))

    def rate(self, patches, task, max_steps=MAX_STEPS):
        """The chance that a harness passes a task."""
        rng, domain = self.draw(task), self.draw(task.partition("-")[0])
        ease = domain.uniform(0.5, 1.3)
        rate = (
            rng.uniform(0.2, 0.8) if rng.random() < self.flaky else float(rng.random() < self.solved * ease)
        )
        if domain.random() < self.guessing:
            rate = domain.uniform(0.2, 0.6)
        for patch in (patch for patch in patches if self.is_affected(patch, task)):
            rate = {"good": max(rate, 0.95), "idle": rate}.get(patch.split()[0], 0.0)
        needs_all_steps = self.draw(task, "steps").random() < 0.3
        return 0.0 if needs_all_steps and max_steps < MAX_STEPS else rate * (1 - self.crash_rate)

    def is_affected(self, patch, task):
        crashes_everywhere = patch.startswith("crashing") and self.seed % 2 == 0
        return crashes_everywhere or self.draw(patch, task).random() < 0.6

    def true_score(self, patches, tasks, max_steps=MAX_STEPS):
        return fmean(self.rate(patches, task, max_steps) for task in tasks)


world = World()
"""The one in which the plug-ins below play."""


def patches_in(source):
    return tuple(line.removeprefix("# ") for line in source.splitlines() if line.startswith("# "))


class Tasks:
    """An environment that only has tasks, as the executor plays them."""

    def __init__(self, options):
        pass

    def fingerprint(self):
        return "1"

    def load_task(self, domain, task_id):
        return Task(task_id, domain, task_id)

    def close(self):
        pass


class Executor:
    """Makes up each episode, and stores it as a worker would."""

    def __init__(self, setup, settings, progress):
        self.store, self.max_steps = Store(setup.state), setup.environment.max_steps

    def run(self, jobs):
        for job in jobs:
            breakage, number = world.breakage, world.played.total()
            kind = breakage.kind if breakage and breakage.touches(number, job.task) else None
            world.played["control" if job.key.draw == CONTROL else world.stage] += 1
            if kind == "lost environment":
                yield fault_result(job, CAUSES[kind])
            else:
                began, rollout = now(), None if job.probe else self.play(job, kind)
                if kind:
                    breakage.times += [began, now()]
                yield JobResult(rollout=rollout)

    def close(self):
        pass

    def play(self, job, kind):
        key, patches = job.key, patches_in((job.harness_folder / "agent.py").read_text())
        began, rng = now(), world.draw(patches, key.task_id, key.draw, key.repeat)
        chance = world.rate(patches, key.task_id, self.max_steps)
        if job.source and not job.source.score:  # the rest of the chance was in the runs that passed
            before = world.rate(patches[:-1], key.task_id)
            chance = (chance - before) / (1 - before) if before < 1 else chance
        passed = rng.random() < chance
        if passed and kind:
            world.spoiled.add(key.id)
        steps, error, shade = rng.randint(1, self.max_steps), None, world.draw(key.task_id).randint(20, 230)
        if any(patch.startswith("crashing") and world.is_affected(patch, key.task_id) for patch in patches):
            steps, error = 0, "NameError: name 'retry' is not defined"
        elif not passed and rng.random() < 2 * world.crash_rate:
            error = f"ValueError: no element {rng.randrange(99)}"
        elif kind in ("crash", "refusal"):
            steps, error = 0, CAUSES[kind] if kind == "crash" else f"BadRequestError: 400 {CAUSES[kind]}"
        steps = 1 if kind == "early stop" and not error else steps

        def screen(step):
            if kind in ("blank screen", "blank domain"):
                return Observation(key.task_id, frame(0, 0))
            if kind == "holding page":
                heading = Element("heading", "503 Service Unavailable", 0, 0, 80, 20, True, True)
                return Observation(key.task_id, frame(250, 90), (heading,))
            return Observation(key.task_id, frame(shade, 40 * step))

        recording = Recording(self.store, screen(0))
        for step in range(1, steps + 1):
            text = {"empty replies": "", "early stop": CAUSES["early stop"]}.get(kind, f"{shade}, {step}")
            exchanges = [Exchange("/v1/chat/completions", "{}", text=text)]
            recording.add(step, text, "WAIT", StepResult(screen(step)), [], exchanges, ())
        rollout = Rollout(
            **key.model_dump(),
            status="crashed" if error else "completed",
            score=float(passed and not kind),
            steps=steps,
            seconds=(now() - began).total_seconds(),
            usage={},
            error=error,
            path=self.store.place_for(key),
            source=job.source and job.source.id,
        )
        recording.finish(rollout)
        recording.discard()
        return rollout


def replay(replayer, jobs, folder_of, advance):
    """Stand in for `Replayer.replay`. A patch that does no harm changes only runs that failed."""
    store, found = Store(replayer.setup.state), []
    for job in jobs:
        source, patch = job.source, patches_in((job.harness_folder / "agent.py").read_text())[-1]
        harms = patch.split()[0] in ("harmful", "crashing")
        changed = world.is_affected(patch, source.task_id) and (harms or not source.score)
        if not changed:
            copy = source.model_copy(update=job.key.model_dump() | {"source": source.id, "live": False})
            store.take_in(copy.model_copy(update={"recorded_at": now()}), files_in(store.state / source.path))
        found.append(Replayed("changed" if changed else "unchanged"))
    return found


class Roles:
    """All four. The Engineer tries the world's patches, and predicts a change where the agent fails."""

    def analyse(self, view, task):
        return []

    def cluster(self, findings, earlier):
        return []

    def plan(self, brief, folder):
        world.stage = "trials"
        if (number := len(brief.attempts)) >= len(world.patches):
            return None
        tasks = [task.card.id for task in brief.view.tasks]
        failing = [task for task in tasks if world.rate((), task) < 0.5] or tasks
        prediction = Prediction(id="p1", statement="It passes.", tasks=tuple(failing))
        title = f"{world.patches[number]} {number}"
        return Proposal(
            title=title,
            modes=(),
            mechanism="m",
            change="c",
            locations=("agent.py",),
            predictions=(prediction,),
        )

    def patch(self, brief, plan, folder, failure):
        for name in ("agent.py", "HARNESS.md"):
            with (folder / name).open("a") as file:
                file.write(f"# {plan.title}\n")

    def assess(self, prediction, comparison):
        return Assessment(verdict="supported", reason="It did.")


def make_simulated_campaign(folder, new_world, **search_settings):
    global world
    world, count = new_world, new_world.domains * new_world.tasks_per_domain
    names = [f"d{number}" for number in range(world.domains)]
    suite = Suite.of(
        {name: [f"{name}-{1000 + n}" for n in range(3 * world.tasks_per_domain)] for name in names}
    )
    write_split(stratified_split(suite, Sizes(count, count, count), 0), folder / "split")
    (folder / "harness").mkdir()
    (folder / "harness" / "agent.py").write_text("class Agent: ...\n")
    (folder / "harness" / "HARNESS.md").write_text("It is simulated.\n")
    configure(
        folder,
        environment={"kind": "support.breakages.Tasks", "max_steps": MAX_STEPS},
        rollouts={"executor": "support.breakages.Executor", "workers": 6},
        roles=dict.fromkeys(("analyst", "clusterer", "engineer", "validator"), "support.breakages.Roles"),
        search={"rounds": 1} | search_settings,
    )
    return folder


@contextmanager
def simulated_session(folder, log, **options):
    """Open the campaign. A simulated harness never starts, so it passes L1, and a probe need not wait."""
    passes = mock.Mock(return_value=CheckResult(gate="L1", passed=True, reason="Simulated."))
    with (
        mock.patch("harvest.campaign.seed.check_smoke", passes),
        mock.patch("harvest.campaign.patches.check_patched", passes),
        mock.patch("harvest.rollout.runner.PROBE_PAUSES_SECONDS", (0, 0, 0)),
        mock.patch.object(Replayer, "replay", replay),
        open_session(folder, Progress(log), **options) as session,
    ):
        yield session


@dataclass(frozen=True)
class Figure:
    """A reported change in score, and the true one."""

    name: str
    verdict: int
    """1 for a gain and -1 for a loss, where the interval or the gate says so; or else 0."""
    value: float
    true: float = field(compare=False)
    interval: tuple[float, float] | None = None
    """None for a gate's decision."""

    @property
    def is_false(self):
        """Whether the decision is wrong, or the interval misses the truth."""
        if self.interval is None:
            return self.verdict != (self.true > 0)
        return not self.interval[0] - 1e-9 <= self.true <= self.interval[1] + 1e-9


@dataclass
class Outcome:
    figures: list[Figure]
    pauses: int
    log: str
    spoiled: int
    """The runs that the breakage spoiled, and that still count."""


def run_campaign(folder):
    """Search, test and compare. After a pause, mend any breakage and repeat the commands."""
    log = io.StringIO()
    for pauses in range(MAX_PAUSES):
        try:
            with simulated_session(folder, log) as session:
                figures = _run_commands(session)
                spoiled = session.ledger.count(Rollout, id=list(world.spoiled))
                return Outcome(figures, pauses, log.getvalue(), spoiled)
        except OutageError as error:
            log.write(f"{error}\n")
            if world.breakage and world.breakage.onset <= world.played.total():
                world.breakage.mended = True
    return Outcome([], MAX_PAUSES, log.getvalue(), 0)


def repair(folder):
    """Mend the breakage, and tell Harvest when and where it was. Return the number of runs set aside."""
    breakage = world.breakage
    breakage.mended = True
    if not breakage.times:
        return 0
    period = Period(
        breakage.times[0], breakage.times[-1], breakage.domain if "domain" in breakage.kind else None
    )
    return set_aside_period(folder, period, breakage.kind).runs


def _run_commands(session):
    history = search(session, session.open_roles())
    world.stage = "test"
    try:
        sealed = run_sealed_test(session)
        world.stage = "compare"
        compared = compare(
            session, CompareOptions(harnesses=["selected"], max_steps=[SHORT_STEPS, MAX_STEPS])
        )
    except InputError:  # a breakage that began in the search has withdrawn its end
        assert session.history().stop is None
        return _run_commands(session)
    tasks = [task.id for task in session.tasks.all]
    test = session.ledger.last(SealOpening).tasks
    selected = patches_in(session.workspace.read(history.incumbent, "agent.py").decode())
    figures = [
        Figure(
            attempt.plan.title,
            int(attempt.promoted),
            attempt.decision.estimate,
            world.true_score((attempt.plan.title,), tasks) - world.true_score((), tasks),
        )
        for attempt in history.attempts
    ]
    gain = world.true_score(selected, test) - world.true_score((), test)
    verdict = (sealed.low > 0) - (sealed.high < 0)
    figures.append(Figure("test", verdict, sealed.gain, gain, (sealed.low, sealed.high)))
    (pair,) = compared.differences
    gain = world.true_score(selected, test) - world.true_score(selected, test, SHORT_STEPS)
    verdict = pair.established * (1 if pair.difference > 0 else -1)
    return [*figures, Figure("compare", verdict, pair.difference, gain, pair.interval)]
