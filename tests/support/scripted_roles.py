"""What models might say in the four roles, of the ranker on the panel."""

import json
import re

from support.scripted import call, words

ROLES = ("analyst", "clusterer", "engineer", "validator")
RANKING = "        scores = rerank("
SKIP = "        options = [o for o in options if o.action not in self.done] or options\n"
REMEMBER = "        self.done.append(best.action)\n        return best.description"
RESET = '"""Begin a new task. This agent remembers nothing between steps."""'


def analyst(conversation):
    record = words(conversation.turns[0])
    did = re.search(r"did: (.*)", record)[1]
    findings = [
        {
            "run": run,
            "also": [],
            "step": 2,
            "quotes": [{"run": run, "step": 2, "text": did}],
            "did": "Clicked the switch again.",
            "machine": "It went off.",
            "outcome": "changed_as_intended",
            "mechanism": "It has no memory of what it did.",
            "signal": None,
            "counterfactual": "Move on.",
            "reference": None,
        }
        for run in json.loads(re.search(r"failed runs are (\[.*\])", record)[1])
    ]
    return {"look": None, "findings": findings}


def clusterer(conversation):
    names = re.findall(r"^(F\d+),", words(conversation.turns[0]), re.MULTILINE)
    texts = dict.fromkeys(("label", "mechanism", "membership_test", "behavioural_target"), "No memory")
    return {"modes": [{"same_as": None, "findings": names, **texts}]}


def plan(title, tasks):
    return call(
        "register_plan",
        title=title,
        modes=["no-memory"],
        mechanism="No memory.",
        change="Remember.",
        locations=["agent.py"],
        predictions=[{"statement": "After the switch, it presses Go.", "tasks": tasks, "fewer": None}],
        invariants=[],
        remedy=None,
    )


def edit(old, new, path="agent.py"):
    return call("edit", path=path, old=old, new=new)


def validator(conversation):
    pressed = "click(40, 30)" in words(conversation.turns[0])
    citation = {"run": "new1", "step": 2, "text": "click(40, 30)" if pressed else "click(40, 10)"}
    verdict = "supported" if pressed else "refuted"
    return {"look": None, "opinion": {"citations": [citation], "reason": "As cited.", "verdict": verdict}}
