"""A small campaign, written the way a real one is."""

import contextlib
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest

from harvest.records import Observation, StepResult
from harvest.report import write_report
from harvest.report.server import ViewServer
from harvest.rollout.recording import Recording
from harvest.rollout.store import Store
from ledger import records
from ledger.comparisons import ArmComparison, ArmResult, Difference
from ledger.trials import TrialRuns
from ledger.writer import Ledger

SEED, PATCHED = "a" * 40, "b" * 40
TASKS = ("search-one", "search-two", "search-three", "search-four")
# Chromium logs this when a locator looks at the page beneath the viewer.
HINT = "Rendering was performed in a subtree hidden"
DIFF = """\
diff --git a/agent.py b/agent.py
--- a/agent.py
+++ b/agent.py
@@ -1,2 +1,2 @@
 import os
-old = 1
+new = "{}"
"""


class Story:
    """`words` go wherever a task's or a model's text does. Held-out frames have a size of their own."""

    def __init__(self, ledger: Ledger, state: Path) -> None:
        self.ledger, self.state = ledger, state
        self.words, self.size, self.campaign = "plain words", (200, 150), 1
        ledger.add(records.CampaignRecord(id=1, seed=SEED, backbone="local:tiny", terms="{}"))

    def frame(self, name, split):
        width, height = self.size if split == "search" else (77, 77)
        coarse = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 255, (6, 8, 3), np.uint8)
        smoothing = cv2.INTER_CUBIC if width > 1000 else cv2.INTER_NEAREST
        return cv2.imencode(".png", cv2.resize(coarse, (width, height), interpolation=smoothing))[1].tobytes()

    def run(self, harness, task, score, split="search", steps=1, repeat=0, draw="search"):
        name = f"{harness[0]}-{task}-{repeat}"
        rollout = records.Rollout(
            id=name,
            campaign=1,
            harness=harness,
            backbone="local:tiny",
            setting="s",
            epoch=1,
            split=split,
            domain="forms",
            task_id=task,
            repeat=repeat,
            status="completed",
            score=score,
            steps=steps,
            seconds=1,
            error=None,
            draw="test" if split == "test" else draw,
            usage=records.Usage(),
            path=f"rollouts/{harness[0]}-{repeat}/forms/{task}",
        )
        instruction = f"Do a {split} chore: {self.words}"
        recording = Recording(Store(self.state), Observation(instruction, self.frame("start", split)))
        for step in range(1, steps + 1):
            seen = StepResult(Observation(instruction, self.frame(f"step {step}", split)))
            recording.add(step, f"repeat {repeat}: {self.words}", "pyautogui.click(20, 20)", seen, [])
        recording.finish(rollout)
        self.ledger.add(rollout)
        return rollout

    def finding(self, rollout, round, **changes):
        stated = {
            "id": f"f-{rollout.id}",
            "campaign": self.campaign,
            "round": round,
            "domain": "forms",
            "harness": rollout.harness,
            "rollout": rollout.id,
            "task_id": rollout.task_id,
            "step": 1,
            "outcome": "no_change",
            "signal": "repeat",
            "explains": "symptom",
            "category": "action_no_effect",
            "dropped": None,
            **{key: f"{key}: {self.words}" for key in ("did", "machine", "mechanism")},
        }
        return records.Finding(**stated | changes)

    def round(self, number, harness, findings, search=0.25, others=()):
        place = {"campaign": self.campaign, "round": number}
        tasks = tuple(dict.fromkeys(finding.task_id for finding in findings))
        mode = records.Mode(
            **place,
            id="loop",
            category="action_no_effect",
            label=f"Loops: {self.words}",
            mechanism=self.words,
            membership_test=self.words,
            behavioural_target=None,
            findings=tuple(finding.id for finding in findings),
            tasks=tasks,
        )
        scored = records.Round(
            campaign=self.campaign, number=number, harness=harness, epoch=1, search=search, validation=0.5
        )
        analyses = [records.Analysis(**place, task_id=task) for task in TASKS]
        self.ledger.add(*findings, *others, *analyses, mode, scored)

    def plan(self, attempt, round, base):
        prediction = records.Prediction(
            id="P1",
            statement=f"Fewer loops: {self.words}",
            tasks=TASKS,
            check=records.SignalCheck(fewer="repeat"),
        )
        self.ledger.add(
            records.Plan(
                attempt=attempt,
                campaign=1,
                round=round,
                base=base,
                modes=("loop",),
                **{key: f"{key} {attempt}: {self.words}" for key in ("title", "mechanism", "change")},
                locations=("agent.py",),
                predictions=(prediction,),
            )
        )

    def decide(self, attempt, harness, gate, passed, quoted, **figures):
        decision = "promote" if passed else "reject"
        self.ledger.add(
            records.Patch(attempt=attempt, revision=1, harness=harness, diff=DIFF.format(quoted)),
            records.CheckRecord(attempt=attempt, revision=1, gate=gate, passed=passed, reason=quoted),
            records.Decision(attempt=attempt, decision=decision, reason=quoted, charged=passed, **figures),
        )

    def search(self):
        """Two rounds: one promotion, then a patch rejected for naming a validation task."""
        held_out = self.run(SEED, "hidden-validation", 0, "validation")
        self.run(SEED, "hidden-test", 0, "test")
        self.run(SEED, TASKS[1], 0)
        failed = [self.run(SEED, task, 0, steps=10, repeat=1) for task in TASKS]
        self.round(1, SEED, [self.finding(rollout, 1) for rollout in failed])
        self.plan(1, 1, SEED)
        after = [self.run(PATCHED, task, float(task == TASKS[1])) for task in TASKS]
        for task, verdict in zip(TASKS, ["supported", "supported", "supported", "refuted"], strict=True):
            self.ledger.add(
                records.AssessmentRecord(
                    attempt=1, prediction="P1", task_id=task, verdict=verdict, reason=self.words
                )
            )
        self.ledger.add(TrialRuns(attempt=1, rollouts=tuple(run.id for run in (held_out, *failed, *after))))
        self.decide(
            1, PATCHED, "utility", True, self.words, estimate=0.25, steps_change=-0.9, cost_change=0.042
        )
        unknown = self.finding(after[2], 2, outcome="unknown", explains="unknown", signal=None)
        refused = self.finding(after[3], 2, dropped="It is false.", did="a refused account")
        self.round(2, PATCHED, [self.finding(after[0], 2)], search=0.75, others=(unknown, refused))
        self.plan(2, 2, PATCHED)
        self.decide(2, "c" * 40, "L0", False, f"if task == {held_out.task_id}")
        self.ledger.add(records.Stop(campaign=1, reason="no_ideas", selected=PATCHED))

    def test(self, low=0.081, earlier_openings=0):
        self.ledger.add(
            records.SealedResult(
                campaign=1,
                opening=1,
                earlier_openings=earlier_openings,
                tasks=80,
                domains=40,
                seed=0.39,
                selected=0.58,
                gain=0.19,
                low=low,
                high=0.3,
            )
        )

    def compare(self):
        def arm(number, harness, score):
            counts = dict.fromkeys(("rollouts", "reused", "crashes", "faults", "unresolved"), 0)
            usage = {"pass_k": 0.2, "flaky": 0.1, "steps": 4, "tokens": 900, "dollars": 0.02, "domains": ()}
            setup = {
                "backbone": f"local:{self.words}",
                "harness": harness,
                "version": harness,
                "max_steps": 9,
            }
            return ArmResult(
                arm=number, score=score, interval=(score - 0.1, score + 0.1), **counts | usage | setup
            )

        gain = Difference(arm=2, against=1, difference=0.2, interval=(0.05, 0.35), p=0.01, established=True)
        sizes = {"tasks": 80, "domains": 40, "repeats": 3, "tasks_left_out": 0, "earlier_openings": 1}
        rows = arm(1, "seed", 0.4), arm(2, "selected", 0.6)
        self.ledger.add(
            ArmComparison(
                campaign=1, source="sealed", opening=2, allowed=(), rows=rows, differences=(gain,), **sizes
            )
        )

    def report(self) -> Path:
        out = self.state.parent / "pages" / "report.html"
        write_report(self.ledger, self.state, out)
        return out


@pytest.fixture
def story(tmp_path):
    with Ledger(tmp_path / "state") as ledger:
        yield Story(ledger, tmp_path / "state")


@pytest.fixture
def serve(browser):
    """Opens a state folder in `harvest view`, at an address. Any error in the page fails the test."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on(
        "console",
        lambda message: message.text.startswith((HINT, "Failed to load")) or trouble.append(message.text),
    )
    with contextlib.ExitStack() as servers:

        def show(state, address="", forms=None):
            page.goto(servers.enter_context(ViewServer(state, forms=forms)).url + address)
            return page

        yield show
        page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    from harvest.envs.browser.chromium import find_chromium

    program = find_chromium()
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def view(browser):
    """Opens a report with everything unfolded. Any error, or request for another file, fails the test."""
    page, trouble = browser.new_page(offline=True), []
    page.on("console", lambda message: message.text.startswith(HINT) or trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("request", lambda request: request.url.endswith("/report.html") or trouble.append(request.url))

    def show(path):
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        return page

    yield show
    page.close()
    assert [entry for entry in trouble if not entry.startswith("data:")] == []
