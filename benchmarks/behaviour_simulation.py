"""How often a no-op with predictions is promoted, through the real behaviour gate and the default gate.

    PYTHONPATH=tests python benchmarks/behaviour_simulation.py [--patches N] [--seed N]

The worlds and the placebo are those of replay_simulation.py. It predicts fewer refused actions on up to eight
search tasks that show them. They are in 8 of 10 failing runs and 1 of 10 passing ones, so luck in the score
is luck in behaviour too. If only that prediction stops it, it is registered again with no check, which any
change of actions passes.
"""

import argparse
import multiprocessing
import random
from pathlib import Path

import numpy as np
from gate_simulation import TASKS, N, row
from replay_simulation import DEFAULT, SETTINGS, Default

from gaft import Action, ActionKind, Point, Run, RunStatus, Step, analyse
from harvest.gates.paper import check_behaviour
from harvest.gates.replay import replay_gate
from harvest.roles.validator import BuiltinValidator, require_new_actions
from harvest.roles.view import Comparison, TaskCard
from ledger.records import AssessmentRecord, Prediction, SignalCheck
from support.simulated import Trigger, placebo_for

MAX_PREDICTED = 8


class Trials:
    """One placebo, and the actions of its runs and the incumbent's."""

    def __init__(self, setting, seed):
        rates, self.rng = setting.world.rates(np.random.default_rng(seed)), random.Random(str(seed))
        self.search, self.facts = Default(setting, rates, self.rng), {}
        triggers = {
            task: Trigger(1, rate, rate) if setting.every_prompt else placebo_for(rate, self.rng)
            for task, rate in zip(TASKS, rates.tolist(), strict=True)
        }
        self.search.runs.add_patch("placebo", "seed", triggers)

    def facts_of(self, run):
        """Two clicks at random places; the first may be refused. An unchanged run has its source's."""
        if run.source and not self.search.runs.fired[run.harness, run.source]:
            return self.facts_of(run.source)
        if run not in self.facts:
            error = "Refused." if self.rng.random() < (0.1 if run.score else 0.8) else None
            steps = []
            for n in (1, 2):
                click = Action(ActionKind.click, Point(self.rng.randrange(999), self.rng.randrange(999)))
                steps.append(Step(n, n, "", "", (click,), None, None, n == 2, error if n == 1 else None))
            self.facts[run] = analyse(
                Run(Path(), run.task_id, "", None, RunStatus.scored, None, tuple(steps), 2, True, None)
            )
        return self.facts[run]

    def predicted_tasks(self):
        baseline = self.search.baseline
        showing = (t for t in TASKS[:N] if any(self.facts_of(run).count("refused") for run in baseline[t]))
        return tuple(
            task for task, _ in zip(showing, range(self.rng.randint(1, MAX_PREDICTED)), strict=False)
        )

    def judge(self, prediction, draw_suffix=""):
        pairs = self.search.runs.pairs("seed", "placebo", self.search.baseline, draw_suffix)

        def assess(task):
            old, new = ({str(id(pair[n])): pair[n] for pair in pairs.surveyed[task]} for n in (0, 1))
            before, after = ({name: self.facts_of(run) for name, run in runs.items()} for runs in (old, new))
            solved = frozenset(name for name, run in (old | new).items() if run.score)
            comparison = Comparison(TaskCard(task, "", "", True), before, after, solved)
            found = require_new_actions(BuiltinValidator().assess(prediction, comparison), comparison)
            return AssessmentRecord(**found.model_dump(), attempt=1, prediction="P1", task_id=task)

        def behaviour():
            return check_behaviour([prediction], [assess(t) for t in prediction.tasks if t in pairs.affected])

        return replay_gate(pairs, prediction.tasks, behaviour, DEFAULT)


def one_patch(setting, seed):
    """Whether its first trial promotes it, whether it gets a second, and whether that does."""
    trials = Trials(setting, seed)
    prediction = Prediction(id="P1", statement="", tasks=trials.predicted_tasks())
    first = trials.judge(prediction.model_copy(update={"check": SignalCheck(fewer="refused")}))
    again = [check.gate for check in first.checks if not check.passed] == ["behaviour"]
    return first.promote, again, again and trials.judge(prediction, "-again").promote


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--patches", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--worlds", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--jobs", type=int, help="Processes. Default: one for each core.")
    arguments = parser.parse_args()
    row("World", "No-ops", "Promoted at once", "Second trials", "Promoted by them", "Promoted in all")
    row(*["---"] * 6)
    with multiprocessing.Pool(arguments.jobs) as pool:
        for name in arguments.worlds:
            cases = [(SETTINGS[name], [arguments.seed, n]) for n in range(arguments.patches)]
            first, again, second = np.array(pool.starmap(one_patch, cases)).sum(axis=0).tolist()
            row(name, len(cases), first, again, second, f"{(first + second) / len(cases):.1%}")


if __name__ == "__main__":
    main()
