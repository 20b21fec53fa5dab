"""A ledger written record by record, whose story is known: three rounds, two promotions, one rejection."""

from ledger import records
from ledger.writer import Ledger

SEED, FIRST, REJECTED, SECOND = (letter * 40 for letter in "abcd")
SEARCH, VALIDATION = ("search-one", "search-two"), ("held-out-one", "held-out-two")
SCORES = {
    SEED: [(0, 0), (1, 1), (0, 0), (0, 0)],
    FIRST: [(1, 1), (1, 0), (1, 1), (0, 0)],
    SECOND: [(1, 1), (1, 1), (1, 1), (0, 0)],
}


def rollouts(backbone):
    for harness, scores in SCORES.items():
        for task, runs in zip(SEARCH + VALIDATION, scores, strict=True):
            for repeat, score in enumerate(runs):
                yield records.Rollout(
                    id=f"{harness[0]}-{task}-{repeat}",
                    campaign=1,
                    harness=harness,
                    backbone=backbone,
                    setting=backbone,
                    epoch=1,
                    split="search" if task in SEARCH else "validation",
                    domain="forms",
                    task_id=task,
                    draw="search",
                    repeat=repeat,
                    status="completed",
                    score=score,
                    steps=1,
                    seconds=1,
                    usage=records.Usage(dollars=0.5),
                    error=None,
                    path="gone",
                )


def finding(name, task, words):
    return records.Finding(
        id=name,
        campaign=1,
        round=1,
        harness=SEED,
        domain="forms",
        task_id=task,
        rollout=f"a-{task}-0",
        step=3,
        outcome="no_change",
        category="action_no_effect",
        dropped=None,
        **dict.fromkeys(("did", "machine", "mechanism"), words),
    )


def mode(name, round, size, words):
    return records.Mode(
        id=name,
        campaign=1,
        round=round,
        category="action_no_effect",
        label=name.title(),
        mechanism=words,
        membership_test=words,
        behavioural_target=None,
        findings=("grouped",) if (name, round) == ("loop", 1) else (),
        tasks=SEARCH[:size],
    )


def attempt(number, round, base, harness, decision, title, words):
    good = decision == "promote"
    yield records.Plan(
        attempt=number,
        campaign=1,
        round=round,
        base=base,
        title=title,
        modes=("loop",),
        mechanism=words,
        change=words,
        locations=("agent.py",),
        predictions=(records.Prediction(id="p", statement=words, tasks=SEARCH[:1]),),
    )
    yield records.Patch(attempt=number, revision=1, harness=harness, diff="")
    verdict = "supported" if good else "refuted"
    yield records.AssessmentRecord(
        attempt=number, prediction="p", task_id=SEARCH[0], verdict=verdict, reason=words
    )
    figures = {"estimate": 0.25, "low": 0.05, "high": 0.45} if good else {}
    yield records.Decision(attempt=number, decision=decision, reason=words, charged=True, **figures)


def write_story(folder, backbone="local:small", words="plain words", other_mode="stall", title=None):
    """`words` go wherever a model's text does."""
    with Ledger(folder / "state") as ledger:
        ledger.add(
            records.CampaignRecord(id=1, seed=SEED, backbone=backbone, terms="{}"),
            *rollouts(backbone),
            finding("grouped", SEARCH[0], words),
            finding("alone", SEARCH[1], words),
            *(mode("loop", round, size, words) for round, size in [(1, 2), (2, 0), (3, 1)]),
            *(mode(other_mode, round, size, words) for round, size in [(2, 2), (3, 2)]),
            *(
                records.Round(
                    campaign=1, number=number, harness=harness, epoch=1, search=0.5, validation=score
                )
                for number, harness, score in [(1, SEED, 0), (2, FIRST, 0.5), (3, SECOND, 0.5)]
            ),
            *attempt(1, 1, SEED, FIRST, "promote", title or "First", words),
            *attempt(2, 2, FIRST, REJECTED, "reject", title or "Hopeless", words),
            *attempt(3, 2, FIRST, SECOND, "promote", title or "Second", words),
        )
    return folder
