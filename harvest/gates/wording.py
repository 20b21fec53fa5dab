"""Puts a decision into words for people. The ledger keeps the gates' own, terser words.

A record names the rule that decided it only in its `reason`, in every release, so rules are found there.
"""

import re
from collections import Counter
from collections.abc import Iterator

from harvest.formatting import counted, points
from ledger.history import Attempt
from ledger.records import Decision

_AFRESH = "the harness was run afresh with and without it"
_LUCK = "A patch that does not help would do so well at most {risk} of the time"
_PAPER = r"Search (?P<search>\S+) and validation (?P<validation>\S+) points: "
_BOTH = "the score changed by {search} points on the search tasks and {validation} on the validation tasks"
_SAVING = r"(?P<runs>\d+) fresh pairs of runs {} that it saves (?P<what>\w+) and loses under (?P<most>\S+) "
_VARIANT = r"Variant \d+ scores (?P<score>\S+) on validation"
_RULES = {
    r"The (gain held on|mean rose, after) (?P<runs>[\d,]+) fresh .*? at risk (?P<risk>[\d.e-]+):": (
        f"it still did better when {_AFRESH}, {{runs}} each, on tasks that it changes. {_LUCK}"
    ),
    r"The gain did not hold on (?P<runs>[\d,]+) fresh": (
        f"it was not clearly better when {_AFRESH}, {{runs}} each. A gain must repeat, or it may be luck"
    ),
    r"No measurable change, after (?P<runs>\d+) fresh": (
        f"it was not clearly better when {_AFRESH}, {{runs}} each. A gain must repeat, or it may be luck"
    ),
    r"Evidence of harm on the (?P<split>\w+) split": (
        "it seems to make the {split} tasks worse{fall}. A patch must harm neither the search tasks nor the "
        "validation tasks"
    ),
    r"It changes none of (?P<count>[\d,]+) recorded": (
        "the agent acts just as before in all {count} recorded runs, so there was nothing to test"
    ),
    "No run of the predicted or the validation tasks got better": (
        "no run got better, on the tasks that it aimed at or on the validation tasks"
    ),
    "No gain over all tasks": "over all tasks, it lost as much as it won",
    "No (gain|measurable change) apart from the infeasible tasks": (
        "it gains only on tasks that cannot be done, which any agent wins by giving up more often"
    ),
    "No measurable change in a survey": "over all tasks, its gain could not be told from noise",
    "No measurable gain on the predicted": (
        "on the tasks that it aimed at, its gain could be noise. A patch must clearly help there"
    ),
    "Too small a gain to be confirmed": "the gain is too small to tell from luck in the runs allowed",
    _PAPER + "neither fell": f"{_BOTH}. One rose and neither fell, a rule that luck can meet",
    _PAPER + "a split fell": f"{_BOTH}. The rule is that neither may fall",
    _PAPER + "neither rose": f"{_BOTH}. The rule is that one must rise",
    r"It saves no (?P<what>\w+)": "it saves no {what}, which is this campaign's aim",
    r"It loses (?P<most>\S+) points or more": "it loses {most} points or more, which no saving may cost",
    _SAVING.format("show"): f"it saved {{what}} and lost under {{most}} points when {_AFRESH}, {{runs}} each",
    _SAVING.format("do not show"): (
        f"when {_AFRESH}, {{runs}} each, it did not clearly save {{what}} and lose under {{most}} points"
    ),
    r"The (?P<what>steps|cost) of a run changed by (?P<change>\S+), against a cap of (?P<cap>\S+%)": (
        "it changes the {what} of a run by {change}, and this campaign allows at most {cap}"
    ),
    "It causes faults": "it causes faults in the set-up, and so gets second tries that flatter its score",
    "The plan predicts nothing": "its plan made no prediction, and a patch must come with one",
    _VARIANT + r"(\.|, and leads)": "it scores {score} on the validation tasks, and is now the best variant",
    _VARIANT + "(, no more|, and is kept)": (
        "it scores {score} on the validation tasks, and the best variant scores at least as much"
    ),
}
_UNTRIED = {
    r"L0: Attempt (\d+) was this very harness\.": r"it is the same patch as attempt \1.",
    r"L0: It (repeats attempt \d+, which a reviewer turned down\.)": r"it \1",
    "L0: ": "the patch breaks a rule on what may be changed. ",
    "L1: ": "the patched harness does not start, or fails its own tests. ",
    r"\S+ could never be decided, as the actions and screens of its tasks show no (\w+)\..*": (
        r"its prediction could never come true, as the tasks that it names do not show the signal \1."
    ),
}
_OPENINGS = {"promoted": "Promoted", "rejected": "Rejected", "kept": "Kept to build on, but not promoted"}


def explain_decision(attempt: Attempt) -> str:
    """Say what was decided about an attempt and by which rule, in sentences that need no manual.

    It may quote an error or a plan, so it needs escaping and redacting as they do.
    """
    if (decision := attempt.decision) is None:
        return "Not decided yet: " + (
            "the patch is being tested." if attempt.patch else "it has no patch so far."
        )
    if not decision.charged:
        return f"Rejected before any run: {_why_untried(decision.reason)}"
    reason, crashed, crash = decision.reason.partition(" The candidate crashed in ")
    opening = "Promoted" if attempt.promoted else _OPENINGS[attempt.outcome]
    if not attempt.promoted and round(decision.estimate or 0, 3) > 0:
        opening += (
            f", although it gained {100 * (decision.estimate or 0):.1f} points{tasks_measured(decision)}"
        )
    if not (grounds := [*_rules_applied(reason, decision), *_predictions_checked(attempt)]):
        return f"{opening}: {decision.reason}"  # a user's own strategy wrote it
    sentences = [f"{opening}: {grounds[0]}.", *(f"{each[0].upper()}{each[1:]}." for each in grounds[1:])]
    return " ".join([*sentences, *([f"It crashed in {crash}"] if crashed else [])])


def describe_change(decision: Decision) -> str:
    """Give the change in score that a trial measured, with its interval. Empty if it measured none."""
    if decision.estimate is None:
        return ""
    text = f"{points(decision.estimate)} points{tasks_measured(decision)}"
    if decision.low is None or decision.high is None or decision.stage == "replay":
        return text
    level = "90%" if decision.stage else "95%"
    return f"{text} ({level} interval {points(decision.low)} to {points(decision.high)})"


def tasks_measured(decision: Decision) -> str:
    """Name the tasks that a decision's estimate is of, as words to append. Empty if it is of all."""
    if decision.stage == "predicted":
        return " on the tasks that it aimed at"
    only_validation = decision.search_change is None and decision.validation_change is not None
    return " on the validation tasks" if only_validation else ""


def _why_untried(reason: str) -> str:
    for pattern, words in _UNTRIED.items():
        if found := re.match(pattern, reason, re.DOTALL):
            return found.expand(words) + reason[found.end() :]
    return reason


def _rules_applied(reason: str, decision: Decision) -> Iterator[str]:
    for pattern, words in _RULES.items():
        for found in re.finditer(pattern, reason):
            figures = found.groupdict()
            if "runs" in figures:
                figures["runs"] = counted(int(figures["runs"].replace(",", "")), "time")
            if "risk" in figures:
                figures["risk"] = f"{100 * float(figures['risk']):g}%"
            if "split" in figures:
                change = decision.search_change if found["split"] == "search" else decision.validation_change
                figures["fall"] = f" ({points(change)} points)" if change and change < 0 else ""
            yield words.format(**figures)


def _predictions_checked(attempt: Attempt) -> Iterator[str]:
    """Say how the predictions fared, if they had a part in the decision."""
    passed = next((gate.passed for gate in attempt.gates if gate.gate == "behaviour"), None)
    if passed is None or passed != attempt.promoted or not attempt.plan.predictions:
        return
    if passed:
        held = {each.task_id for each in attempt.verdicts if each.verdict == "supported"}
        named = {task for prediction in attempt.plan.predictions for task in prediction.tasks}
        yield f"the agent behaved as predicted on {len(held)} of {counted(len(named), 'task')}"
        return
    for prediction in attempt.plan.predictions:
        count = Counter(each.verdict for each in attempt.verdicts if each.prediction == prediction.id)
        if count["refuted"] > count["supported"]:
            yield (
                f'its prediction, "{prediction.statement.rstrip(".")}", failed on '
                f"{counted(count['refuted'], 'task')} and held on {count['supported'] or 'none'}. "
                "A prediction must hold at least as often as it fails, or the gain may have another cause"
            )
            return
    yield "what it predicted was seen on no task. A patch must work as its plan says, or the gain may be luck"
