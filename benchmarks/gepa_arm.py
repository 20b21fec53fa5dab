"""GEPA's own search, with Harvest's remedies in place of a language model. Used by real_search.py."""

import random
from collections import Counter

import gepa

from gaft import analyse, read_run
from harvest.roles.remedies import LIBRARY
from harvest.rollout.runner import RolloutRequest


class Adapter:
    """A candidate is a list of remedies, applied in order to the seed harness."""

    propose_new_texts = None

    def __init__(self, session, seed):
        self.session, self.rng = session, random.Random(seed)
        self.built, self.repeats, self.tried = {"": session.campaign.seed}, Counter(), Counter()

    def harness(self, candidate):
        remedies, workspace = candidate["remedies"], self.session.workspace
        if remedies not in self.built:
            earlier, _, last = remedies.rpartition(" ")
            parent = self.harness({"remedies": earlier})
            with workspace.copy_of(parent) as folder:
                LIBRARY[last].apply(folder, self.session.config.harness)
                self.built[remedies] = workspace.freeze(folder, LIBRARY[last].title, parent=parent)
        return self.built[remedies]

    def evaluate(self, batch, candidate, capture_traces=False):
        """Every evaluation is a new run, as it is by default in GEPA."""
        harness, requests = self.harness(candidate), []
        for task in batch:
            split = "search" if task in self.session.tasks.search else "validation"
            requests.append(RolloutRequest(harness, task, split, self.repeats[harness, task.id]))
            self.repeats[harness, task.id] += 1
        rollouts = self.session.runner.run(requests, "GEPA")
        scores = [rollout.score if rollout else 0.0 for rollout in rollouts]
        return gepa.EvaluationBatch(scores, scores, rollouts if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        state, steps = self.session.state, self.session.config.environment.max_steps
        failed = [rollout for rollout in eval_batch.trajectories if rollout and rollout.score < 1]
        facts = [analyse(read_run(state / rollout.path, max_steps=steps)) for rollout in failed]
        return {"remedies": [{"signals": {signal.kind for signal in run.signals}} for run in facts]}

    def propose(self, candidate, reflective_dataset, components_to_update):
        """The remedy that answers most of the minibatch's failures, then the least tried on this parent."""
        remedies, failures = candidate["remedies"], reflective_dataset["remedies"]
        with self.session.workspace.copy_of(self.harness(candidate)) as folder:
            fitting = [
                r
                for r in LIBRARY.values()
                if r.why_not_applicable(folder, self.session.config.harness) is None
            ]
        if not fitting:
            return candidate

        def rank(remedy):
            answered = sum(not failure["signals"].isdisjoint(remedy.signals) for failure in failures)
            return -answered, self.tried[remedies, remedy.name], self.rng.random()

        chosen = min(fitting, key=rank).name
        self.tried[remedies, chosen] += 1
        return {"remedies": f"{remedies} {chosen}".strip()}


class Quiet:
    def log(self, message):
        pass


def search_with_gepa(session, budget, seed):
    """The selected harness. It is deterministic given the scores, so a resume replays stored rollouts."""
    adapter = Adapter(session, seed)
    result = gepa.optimize(
        seed_candidate={"remedies": ""},
        trainset=list(session.tasks.search),
        valset=list(session.tasks.validation),
        adapter=adapter,
        custom_candidate_proposer=adapter.propose,
        max_metric_calls=budget,
        logger=Quiet(),
        seed=seed,
    )
    return adapter.harness(result.best_candidate)
