"""`tasks generate`: writes proved task files, by a model, from a demonstration or from passing runs."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harvest.campaign.generate.application import Application, blank_task
from harvest.campaign.generate.documents import Document, TaskError
from harvest.campaign.generate.explorer import Explorer, Goal, StopReason
from harvest.campaign.generate.journal import Journal
from harvest.campaign.generate.recorded import Recording, starting_state, task_from_recording
from harvest.campaign.generate.review import Outcome, Reviewer
from harvest.config import FILE_NAME, STATE_FOLDER, Price, read_config
from harvest.config.types import anchor
from harvest.envs.desktop.taskfile import SHIPPED
from harvest.errors import BudgetError, InputError
from harvest.models.registry import StandaloneModel
from harvest.progress import note
from harvest.records import digest
from harvest_core.files import write_atomically
from ledger.calls import read_known_dollars
from ledger.writer import Ledger

ROLE = "generator"
LEDGER_CAMPAIGN = 1


@dataclass(frozen=True)
class Generation:
    """All that was proposed for the output folder, in earlier commands too if a model did it."""

    out: Path
    outcomes: Sequence[Outcome]
    stop_reason: StopReason | None = None
    turns: int = 0
    dollars: float = 0
    runs_left_out: Mapping[str, int] = field(default_factory=dict)


class TaskGenerator:
    """Generates tasks for a campaign's environment. `out` defaults to the campaign's folder of tasks."""

    def __init__(self, campaign: Path, out: Path | None) -> None:
        self._campaign, self._settings = campaign, read_config(campaign).environment
        if (kind := self._settings.kind) not in ("web", "desktop"):
            raise InputError(
                f'{FILE_NAME} has [environment] kind = "{kind}", and tasks are generated for web or desktop. '
                "Make a campaign with `harvest init DIR --tasks EMPTY_DIR`, or with --example desktop."
            )
        named = self._settings.options.get("tasks")
        own = Path(os.path.normpath(anchor(str(named or "tasks"), campaign)))
        self._tasks = SHIPPED if kind == "desktop" and not named else own
        self._out = Path(os.path.normpath(anchor(str(out), campaign))) if out else own
        if self._out.exists() and not self._out.is_dir():
            raise InputError(f"{self._out} is a file, and is left as it is. Give --out a folder.")
        if self._out == Path(os.path.normpath(campaign.absolute())):
            raise InputError(f"{self._out} is the campaign's folder. Give --out a folder for tasks alone.")
        self._state = campaign / STATE_FOLDER / "generation"

    def with_model(self, spec: str, goal: Goal, dollars: float, price: Price | None) -> Generation:
        """Resume the exploration for this output folder and subject, or begin it."""
        state = self._state / digest(os.path.relpath(self._out, self._campaign), goal.about)[:12]
        model = StandaloneModel(spec, self._campaign, state, dollars, price, check_provider=True)
        with self._open() as (application, reviewer), Ledger(state) as ledger:
            journal = Journal(state)
            try:
                with model.open_registry(ledger, LEDGER_CAMPAIGN) as models:
                    reason = Explorer(application, reviewer, journal, goal).run(models.structured(spec, ROLE))
            except BudgetError as error:
                note(str(error))
                reason = "budget"
            spent = read_known_dollars(ledger, LEDGER_CAMPAIGN)
        return Generation(self._out, journal.outcomes, reason, len(journal.content.turns), spent)

    def from_demonstration(self, request: str, start_file: Path | None, port: int) -> Generation:
        from harvest.campaign.generate.demonstration import record_demonstration

        with self._open() as (application, reviewer):
            start = _read_start(application, start_file)
            if other := reviewer.duplicate_of({application.REQUEST: request}):
                raise InputError(f"{other} asks for the same. Add a row to its parameters, or reword yours.")
            steps = record_demonstration(application, request, start, port)
            note("Recorded. Now a check is proposed and proved.")
            recording = Recording(application.mask(request), steps, start, "Made from a demonstration")
            return Generation(self._out, self._make_tasks([recording], application, reviewer))

    def from_runs(self, source: Path, start_file: Path | None) -> Generation:
        from harvest.campaign.generate.runs import recordings_of_runs

        with self._open() as (application, reviewer):
            start = _read_start(application, start_file)
            recordings, left_out = recordings_of_runs(source, self._campaign, self._tasks, application, start)
            return Generation(
                self._out, self._make_tasks(recordings, application, reviewer), runs_left_out=left_out
            )

    def _make_tasks(
        self, recordings: Iterable[Recording], application: Application, reviewer: Reviewer
    ) -> list[Outcome]:
        outcomes = []
        for recording in recordings:
            outcomes.append(outcome := task_from_recording(recording, application, reviewer))
            reviewer.write(outcome)
            outcome.announce()
            if outcome.text and not outcome.file:  # a person's work is not thrown away
                draft = self._state / "drafts" / f"{outcome.name}-{digest(outcome.text)[:6]}.toml"
                if not draft.exists():
                    write_atomically(draft, outcome.text.encode())
                note(f"         To finish it by hand, start from {draft}")
        return outcomes

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Application, Reviewer]]:
        from harvest.campaign.generate.desktop import DesktopApplication
        from harvest.campaign.generate.web import WebApplication

        options, is_web = self._settings.options, self._settings.kind == "web"
        application: Application = (
            WebApplication(options, self._campaign) if is_web else DesktopApplication(options)
        )
        with contextlib.closing(application):
            yield application, Reviewer(application, self._out, [self._tasks])


def _read_start(application: Application, path: Path | None) -> Document:
    if path is None:
        return {}
    if not (start := starting_state(application, path)):
        raise InputError(
            f"{path} sets no starting state. Give it one of {', '.join(application.START_KEYS)}."
        )
    try:
        application.validate(blank_task(application) | start)
    except TaskError as error:
        raise InputError(f"{path}: {error}") from None
    return start
