"""The Engineer's tools."""

import errno
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gaft import Ending, RunFacts
from harvest.config import Config
from harvest.formatting import counted
from harvest.gates.smoke import check_smoke
from harvest.models.prompting import clipped, fenced, quoted
from harvest.process.scratch import require_disk_space, temporary_folder
from harvest.roles.experiments import ExperimentError, Experiments, FileChanges
from harvest.roles.llm import Part, by_short_name, calls
from harvest.roles.llm.files import HarnessFiles, ToolError
from harvest.roles.llm.memory import Probe, ToolUsage
from harvest.roles.llm.replay_summary import summarise_replay
from harvest.roles.llm.trajectory_viewer import MAX_VIEWS, FrameRequest, TrajectoryViewer
from harvest.roles.prompting import mask_volatile_text
from harvest.roles.remedies import library_for
from harvest.roles.view import NOTEBOOK, Brief, TaskEvidence
from ledger.history import Attempt

KEY_IMAGES_PER_TASK = 4
FRAMES_PER_TASK = 10
MAX_IMAGES = 20
"""Past this many in one request, services limit their size."""
MAX_READ_CHARS = 250_000
"""Characters in one conversation, which must fit a context beside the brief."""
MAX_OUTPUT_CHARS = 8000
IMAGES_PER_PROBED_TASK = 2


class EngineerTools:
    """Carries out tool calls on one copy of the harness, within one conversation's limits on reading."""

    def __init__(
        self, folder: Path, brief: Brief, config: Config, experiments: Experiments | None, usage: ToolUsage
    ) -> None:
        self.files = HarnessFiles(folder, brief.rules, usage.new_tests)
        self._brief, self._config = brief, config
        self._experiments, self.usage = experiments, usage
        self._original = self.files.editable_content()

    def run(self, call: calls.ReadCall | calls.WriteCall | calls.RestoreDraft) -> list[Part]:
        """Carry out a call, and return what the model is shown. Raises ToolError if the call is refused."""
        try:
            if isinstance(call, calls.WriteCall | calls.RestoreDraft):
                self._run_write_call(call)
                self.usage.new_tests = self.files.new_tests()
                return ["Done."]
            if self.usage.chars >= MAX_READ_CHARS and not isinstance(call, calls.RunTests):
                raise ToolError("There is no room to read more. Go on with what you have seen.")
            parts = self._run_read_call(call)
        except ExperimentError as error:
            raise ToolError(clipped(mask_volatile_text(str(error)), MAX_OUTPUT_CHARS)) from error
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # a full disk is not the Engineer's mistake
                raise
            raise ToolError(f"{error.strerror}.") from error
        self.usage.chars += sum(len(part) for part in parts if isinstance(part, str))
        return parts

    def edits(self) -> FileChanges:
        """Return what the calls so far have changed."""
        now, before = self.files.editable_content(), self._original
        names = sorted((now.keys() | before.keys()) - {NOTEBOOK})
        return {name: now.get(name) for name in names if now.get(name) != before.get(name)}

    def _run_read_call(self, call: calls.ReadCall) -> list[Part]:
        match call:
            case calls.ListFiles():
                return [fenced(self.files.list_files(call.path))]
            case calls.ReadFile():
                return [fenced(self.files.read_page(call.path, call.first_line))]
            case calls.SearchFiles():
                return [fenced(self.files.search(call.text))]
            case calls.RunTests():
                return [fenced(self._run_tests())]
            case calls.ShowRuns():
                return self._show_runs(self._search_task(call.task), call.views)
            case calls.ShowPatchedRuns():
                return self._show_patched_runs(call)
            case calls.ReplayDraft():
                found = self._require_experiments().replay(self._brief, self.files.root)
                summary = summarise_replay(found, scores_hidden=self._brief.scores_hidden)
                return [fenced(mask_volatile_text(summary))]
            case calls.ProbeDraft():
                return self._probe(call.tasks)

    def _run_write_call(self, call: calls.WriteCall | calls.RestoreDraft) -> None:
        match call:
            case calls.EditFile():
                self.files.edit(call.path, call.old, call.new)
            case calls.CreateFile():
                self.files.write(call.path, call.text)
            case calls.DeleteFile():
                self.files.delete(call.path)
            case calls.ApplyRemedy():
                self._apply_remedy(call.name)
            case calls.RestoreDraft():
                self._restore(call.attempt)

    def _restore(self, number: int | None) -> None:
        changes: FileChanges = {name: self._original.get(name) for name in self.edits()}
        if number is not None:
            if (attempt := self._attempt(number)).plan.base != self._brief.view.harness:
                raise ToolError(f"Attempt {number} patched another harness. Make its change by edits.")
            changes |= self._require_experiments().changes_of(attempt)
        self.files.apply(changes)

    def _apply_remedy(self, name: str) -> None:
        rules, library = self._brief.rules, library_for(self._brief.view.environment)
        if name not in library:
            raise ToolError(f"There is no remedy {name}. There are {', '.join(library)}.")
        if reason := library[name].why_not_applicable(self.files.root, rules):
            raise ToolError(f"{name} does not fit this harness: {reason}.")
        self.files.require_editable(*library[name].files_to_write(self.files.root, rules))
        library[name].apply(self.files.root, rules)

    def _run_tests(self) -> str:
        """Run gate L1 in a further copy, so that nothing the tests write ends up in the patch."""
        with temporary_folder() as temporary:
            copy = shutil.copytree(self.files.root, Path(temporary) / "harness", symlinks=True)
            result = check_smoke(copy, self._config, self.files.new_tests())
        if not result.passed:
            require_disk_space()
            raise ToolError(clipped(mask_volatile_text(result.reason), MAX_OUTPUT_CHARS))
        return result.reason

    def _probe(self, tasks: Sequence[str]) -> list[Part]:
        experiments, probes = self._require_experiments(), self.usage.probes
        if not 0 < len(tasks) <= (left := max(0, self._config.search.probes - len(probes))):
            raise ToolError(f"That asks for {counted(len(tasks), 'probe')}, with {left} left.")
        earlier = [probe.task for probe in probes]
        runs = [(task, [*earlier, *tasks[:n]].count(task)) for n, task in enumerate(tasks)]
        played = experiments.probe(self._brief, self.files.root, runs)
        probes += [Probe(task, run.id if run else None) for task, run in zip(tasks, played, strict=True)]
        parts: list[Part] = []
        for task in experiments.read(self._brief, [run.id for run in played if run]):
            every = [probe.rollout for probe in probes if probe.task == task.card.id and probe.rollout]
            names = {
                name: task.runs[run] for name, run in by_short_name("R", every).items() if run in task.runs
            }
            images = min(IMAGES_PER_PROBED_TASK, MAX_IMAGES - self.usage.images)
            shown = TrajectoryViewer(names).overview(images, images)
            parts += [f"Task {quoted(task.card.id)}:", *self._count_images(shown), *_tracebacks(names)]
        if lost := played.count(None):
            parts.append(f"Faults of the environment left {counted(lost, 'run')} without a result.")
        return [*parts, f"Probes left: {left - len(tasks)}."]

    def _show_patched_runs(self, call: calls.ShowPatchedRuns) -> list[Part]:
        experiments = self._require_experiments()
        if call.attempt is None:
            ids = [probe.rollout for probe in self.usage.probes if probe.task == call.task and probe.rollout]
        else:
            runs = experiments.trial_runs(self._attempt(call.attempt))
            ids = [run.id for run in runs if run.task_id == call.task]
        if not (found := experiments.read(self._brief, ids)):
            raise ToolError(
                f"There are no such runs of {call.task}, or they are as they were without the patch."
            )
        return self._show_runs(found[0], call.views)

    def _show_runs(self, task: TaskEvidence, wanted: Sequence[FrameRequest]) -> list[Part]:
        viewer = TrajectoryViewer(by_short_name("R", task.facts.runs))
        views, left = wanted[:MAX_VIEWS], MAX_IMAGES - self.usage.images
        if sum(view.show not in ("text", "elements", "exchanges") for view in views) > left:
            raise ToolError(f"Only {left} more pictures can be shown.")
        if views:
            return self._count_images([part for view in views for part in viewer.show_view(view)])
        parts = viewer.overview(min(KEY_IMAGES_PER_TASK, left), min(FRAMES_PER_TASK, left))
        return [*self._count_images(parts), *_tracebacks(viewer.runs), *viewer.first_screen_elements()]

    def _count_images(self, parts: list[Part]) -> list[Part]:
        self.usage.images += sum(not isinstance(part, str) for part in parts)
        return parts

    def _search_task(self, name: str) -> TaskEvidence:
        if task := next((task for task in self._brief.view.tasks if task.card.id == name), None):
            return task
        raise ToolError(f"{name} is not a search task.")

    def _attempt(self, number: int) -> Attempt:
        if attempt := next((a for a in self._brief.attempts if a.plan.attempt == number and a.patch), None):
            return attempt
        raise ToolError(f"There is no earlier attempt {number} with a patch.")

    def _require_experiments(self) -> Experiments:
        if self._experiments is None:
            raise ToolError("This search offers no such tool.")
        return self._experiments


def _tracebacks(runs: Mapping[str, RunFacts]) -> list[Part]:
    """Show each distinct error once, since a run's record has only its last line."""
    crashed = {facts.run.error: name for name, facts in runs.items() if facts.ending is Ending.crashed}
    return [
        part
        for error, name in crashed.items()
        for part in (
            f"Run {name} crashed:",
            fenced(clipped(mask_volatile_text(error or ""), MAX_OUTPUT_CHARS)),
        )
    ]
