"""What the viewer's script is told about runs. It is the same whether it is served or embedded."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, TypedDict
from urllib.parse import quote

from gaft import EndedBy, Run, RunFacts, RunStatus, SignalKind, Step
from gaft.actions import same_actions
from gaft.endings import find_ending, find_stop
from gaft.exchanges import reply_text, request_text
from gaft.facts import first_diverging_step
from gaft.images import MAX_REGIONS
from gaft.languages.idioms import essential_code
from gaft.pixels import read_frame
from harvest.report.library import ENDINGS, HarnessName, RunLibrary, frames_of, read_size
from ledger.listing import ListedRun
from ledger.records import BRANCH_DRAW, Finding
from ledger.replays import PAIRS_DRAW, PROBE_DRAW

SENT_IMAGE = re.compile(r"sent-[0-9a-f]{16}\.(?:png|jpg)")
"""The name under which a rollout stores a picture that only its model saw."""
_PURPOSES = {PAIRS_DRAW: "confirmation", PROBE_DRAW: "probe", BRANCH_DRAW: "branch"}
_ENDERS = {EndedBy.model_server: "The model server failed", EndedBy.runner: "The runner ended it"}


class Row(NamedTuple):
    """A run in the index. `task`, `harness` and `conditions` are positions, as there may be many rows."""

    id: str
    task: int
    harness: int
    conditions: int
    purpose: str
    status: str
    score: float | None
    judged: bool
    steps: int
    source: str | None


class TaskData(TypedDict):
    id: str
    domain: str
    instruction: str | None


class HarnessData(TypedDict):
    id: str
    name: str
    base: str | None


class Tag(TypedDict):
    """A mode or a signal, with the runs whose findings name it."""

    id: str
    label: str
    runs: list[str]


class Index(TypedDict):
    imported: bool
    total: int
    tasks: list[TaskData]
    harnesses: list[HarnessData]
    modes: list[Tag]
    signals: list[Tag]


class FrameData(TypedDict):
    url: str
    width: int
    height: int


class StepData(TypedDict):
    action: str
    logged: str | None
    """The action as it was logged, if that says more."""
    targets: list[str]
    words: str
    notes: list[tuple[str, str]]
    before: FrameData | None
    after: FrameData | None
    points: list[tuple[int, int]]
    calls: int


class FindingData(TypedDict):
    id: str
    step: int
    status: str
    did: str
    machine: str
    mechanism: str
    instead: str | None


class RunData(TypedDict):
    steps: list[StepData]
    ending: str
    notes: list[tuple[str, str]]
    findings: list[FindingData]


class EffectData(TypedDict):
    summary: str
    changed: bool | None
    boxes: list[tuple[int, int, int, int]]


class FactsData(TypedDict):
    effects: list[EffectData]
    signals: list[tuple[str, int, str]]
    """The kind, step and detail of each occurrence."""


class CallData(TypedDict):
    route: str
    request: str
    reply: str
    images: list[tuple[str, str]]
    """The name and URL of each picture in the request."""


def describe_index(library: RunLibrary, runs: list[ListedRun]) -> tuple[Index, list[Row]]:
    """List these runs, with what they can be filtered by."""
    examples = {run.task_id: run for run in runs}
    tasks, harnesses, conditions = (
        {name: position for position, name in enumerate(dict.fromkeys(names))}
        for names in (examples, (run.harness for run in runs), (run.conditions for run in runs))
    )
    purposes = {draw: _purpose(draw) for draw in {run.draw for run in runs}}
    rows = [
        Row(r.id, tasks[r.task_id], harnesses[r.harness], conditions[r.conditions], purposes[r.draw],
            r.status, r.score, r.judged, r.steps, r.source)
        for r in runs
    ]  # fmt: skip
    names = {each: library.harnesses.get(each, HarnessName(f"Harness {each[:8]}")) for each in harnesses}
    index = Index(
        imported=library.is_imported,
        total=len(library.listed),
        tasks=[
            TaskData(id=task, domain=run.domain, instruction=library.instruction(run.id))
            for task, run in examples.items()
        ],
        harnesses=[HarnessData(id=each, name=name.name, base=name.base) for each, name in names.items()],
        modes=_mode_tags(library),
        signals=_signal_tags(library),
    )
    return index, rows


def describe_run(library: RunLibrary, run_id: str) -> RunData | None:
    """Describe a run without decoding a frame. Return None if its files are gone."""
    if (run := library.run(run_id)) is None:
        return None
    frames = {
        path: FrameData(url=frame_url(library, run_id, number), width=size.width, height=size.height)
        for number, path in enumerate(frames_of(run))
        if (size := read_size(path))
    }
    stop = find_stop(run)
    notes = {"Answer": run.answer, "Reason": None if run.error else stop.reason, "Error": run.error}
    if stop.by is EndedBy.unknown and run.steps and run.max_steps is None and run.score is not None:
        notes["Reason"] = "Its log gives no step limit. `harvest diagnose --max-steps N` supplies one."
    return RunData(
        steps=[_describe_step(step, frames) for step in run.steps],
        ending=_describe_ending(run),
        notes=[(name, text) for name, text in notes.items() if text],
        findings=[_describe_finding(finding) for finding in library.findings.get(run_id, ())],
    )


def describe_facts(facts: RunFacts) -> FactsData:
    effects = [
        EffectData(
            summary=step.change.summary if step.change else step.effect,
            changed=step.changed,
            boxes=[(r.x, r.y, r.width, r.height) for r in step.change.regions[:MAX_REGIONS]]
            if step.change
            else [],
        )
        for step in facts.steps
    ]
    return FactsData(effects=effects, signals=[(s.kind.value, s.step, s.detail) for s in facts.signals])


def describe_calls(library: RunLibrary, run_id: str, step: int) -> list[CallData]:
    """Describe the model calls that led to a step."""
    if (run := library.run(run_id)) is None or not 1 <= step <= len(run.steps):
        return []
    frames = {path.name: number for number, path in enumerate(frames_of(run))}
    calls = []
    for exchange in run.steps[step - 1].exchanges:
        request = request_text(exchange)
        sent: dict[str, int | str] = {name: number for name, number in frames.items() if name in request}
        sent |= {name: name for name in SENT_IMAGE.findall(request)}
        images = [(name, frame_url(library, run_id, sent[name])) for name in sorted(sent, key=request.index)]
        calls.append(
            CallData(route=exchange.route, request=request, reply=reply_text(exchange), images=images)
        )
    return calls


def find_parting(first: Run, second: Run) -> int | None:
    """Return the first step at which two runs do not do the same, counting one that only one of them has."""
    if (step := first_diverging_step(first, second)) is None:
        return 1 if len(first.steps) != len(second.steps) else None
    return step + same_actions(first.steps[step - 1].actions, second.steps[step - 1].actions)


def frame_url(library: RunLibrary, run_id: str, frame: int | str) -> str:
    """Return the URL of a frame, given its place in `frames_of` or its name as a `SENT_IMAGE`."""
    return f"frames/{quote(run_id, safe='')}/{frame}?v={library.stamp}"


def load_frame(library: RunLibrary, run_id: str, frame: str) -> bytes | None:
    """Return the image that the last part of a `frame_url` names. No other name leads to a file."""
    if (run := library.run(run_id)) is None:
        return None
    if SENT_IMAGE.fullmatch(frame):
        return read_frame(run.path / frame)
    return read_frame({str(number): path for number, path in enumerate(frames_of(run))}.get(frame))


def _describe_ending(run: Run) -> str:
    if not run.steps_known:
        return "Its steps could not be read."
    after = f" after step {len(run.steps)}" if run.steps else ""
    if run.status is RunStatus.unfinished:
        return f"Its log stops{after}: it was interrupted, or is still going."
    return f"{_ENDERS.get(find_stop(run).by, ENDINGS[find_ending(run)])}{after}."


def _describe_step(step: Step, frames: dict[Path, FrameData]) -> StepData:
    action = essential_code(step)
    notes = {"Refused": step.error, "The environment said": step.feedback, "Address": step.url}
    notes |= {name.replace("_", " ").capitalize(): text for name, text in step.notes.items()}
    return StepData(
        action=action,
        logged=None if step.source.strip() == action else step.source,
        targets=[str(each.element) for each in step.actions if each.element and each.element.role],
        words=step.text.strip(),
        notes=[(name, text) for name, text in notes.items() if text],
        before=frames.get(step.before) if step.before else None,
        after=frames.get(step.after) if step.after else None,
        points=[(point.x, point.y) for point in step.points],
        calls=len(step.exchanges),
    )


def _describe_finding(finding: Finding) -> FindingData:
    return FindingData(
        id=finding.id,
        step=finding.step,
        status=finding.status,
        did=finding.did,
        machine=finding.machine,
        mechanism=finding.mechanism,
        instead=finding.counterfactual,
    )


def _purpose(draw: str) -> str:
    return next((purpose for start, purpose in _PURPOSES.items() if draw.startswith(start)), "")


def _mode_tags(library: RunLibrary) -> list[Tag]:
    run_of = {finding.id: run for run, findings in library.findings.items() for finding in findings}
    members: dict[str, set[str]] = defaultdict(set)
    for mode in library.modes:
        members[mode.id] |= {run_of[name] for name in mode.findings if name in run_of}
    labels = {mode.id: mode.label for mode in library.modes}
    return [Tag(id=mode, label=labels[mode], runs=sorted(runs)) for mode, runs in members.items()]


def _signal_tags(library: RunLibrary) -> list[Tag]:
    members = defaultdict(set)
    for run, findings in library.findings.items():
        for finding in findings:
            for signal in (finding.signal, *(claim.signal for claim in finding.claims)):
                members[signal].add(run)
    return [Tag(id=kind.value, label=kind.description, runs=sorted(members[kind])) for kind in SignalKind]
