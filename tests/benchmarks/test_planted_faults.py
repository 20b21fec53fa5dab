"""Each planted fault fits the healthy harness, and changes what it asks or does."""

import json
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "planted_faults"
REPLIES = [
    json.dumps({"action": "type", "control": 1, "text": "Ann"}),
    'After {"action": "wait"} the form is complete. {"action": "click", "x": 500, "y": 500}',
    json.dumps({"action": "click", "x": 100, "y": 100}),
    json.dumps({"action": "answer", "text": "It is saved."}),
]


def observation(step):
    box = {"x": 10, "y": 10, "width": 80, "height": 20, "value": ""}
    return {
        "url": f"http://127.0.0.1/page{step}",
        "tab": 0,
        "viewport": [800, 600],
        "elements": [{"role": "textbox", "name": f"Field {step}.{n}", **box} for n in range(100)],
        "element_ids": [str(n + 1) for n in range(100)],
        "error": "The page has no element 1." if step == 1 else None,
    }


def outputs(load_agent, harness):
    """Return every request and action of a harness, given the same pages and replies."""
    seen, replies = [], iter(REPLIES)

    def complete(messages):
        seen.append(messages)
        return next(replies)

    agent = load_agent(harness, complete)
    for step in range(len(REPLIES)):
        seen.append(agent.predict("Enter the name Ann.", observation(step))[1])
    return json.dumps(seen)


@pytest.mark.slow
def test_each_fault_changes_the_output_in_its_own_way(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(BENCHMARK)
    from layout import CASES
    from truth import load_agent

    from faults import FAULTS, copy_healthy

    assert list(FAULTS) == CASES
    healthy = outputs(load_agent, copy_healthy(tmp_path / "healthy"))
    assert outputs(load_agent, copy_healthy(tmp_path / "again")) == healthy
    seen = {healthy}
    for case, fault in FAULTS.items():
        fault.plant(harness := copy_healthy(tmp_path / case))
        seen.add(outputs(load_agent, harness))
    assert len(seen) == 1 + len(CASES)
