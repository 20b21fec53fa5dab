"""Carries out the Engineer's calls on one copy of the harness."""

import errno
import re
import shutil
import tempfile
from pathlib import Path

from harvest.config import Config
from harvest.gates.smoke import check_smoke
from harvest.models.prompting import clipped, fenced
from harvest.process.scratch import require_disk_space, temporary_folder
from harvest.roles.llm import calls
from harvest.roles.llm.base import Part
from harvest.roles.llm.files import Files, ToolError
from harvest.roles.llm.trajectory_viewer import MAX_VIEWS, TrajectoryViewer
from harvest.roles.remedies import library_for
from harvest.roles.view import Brief

IMAGES_A_TASK = 4
SMALL_FRAMES_A_TASK = 10
MAX_IMAGES = 20
"""Past this many in one request, services limit their size."""
MAX_READING = 250_000
"""Characters in one conversation, which must fit a context beside the brief."""
MAX_OUTPUT_CHARS = 8000
_PASSING = (
    (re.compile(r"\b(in|took) \d+(\.\d+)? ?(s|ms|seconds)\b"), r"\1 some time"),
    (re.compile(r"\b0x[0-9a-f]{6,}\b"), "0x..."),
    (re.compile(rf"{re.escape(tempfile.gettempdir())}/[^/\s]+(/harness)?"), "."),
)


class Tools:
    def __init__(self, folder: Path, brief: Brief, config: Config) -> None:
        self.files, self._brief, self._config = Files(folder, brief.rules), brief, config
        self._images_left, self._reading_left = MAX_IMAGES, MAX_READING

    def run(self, call: calls.Reading | calls.Writing) -> list[Part]:
        """Raises Refusal."""
        try:
            if isinstance(call, calls.Writing):
                self._write(call)
                return ["Done."]
            if self._reading_left <= 0 and not isinstance(call, calls.RunTests):
                raise ToolError("There is no room to read more. Go on with what you have seen.")
            parts: list[Part] = (
                self._show(call) if isinstance(call, calls.ShowRuns) else [fenced(self._read(call))]
            )
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no doing of the Engineer's
                raise
            raise ToolError(f"{error.strerror}.") from error
        self._reading_left -= sum(len(part) for part in parts if isinstance(part, str))
        return parts

    def _read(self, call: calls.ListFiles | calls.ReadFile | calls.SearchFiles | calls.RunTests) -> str:
        match call:
            case calls.ListFiles():
                return self.files.listing(call.path)
            case calls.ReadFile():
                return self.files.page(call.path, call.first_line)
            case calls.SearchFiles():
                return self.files.search(call.text)
            case calls.RunTests():
                return self._test()

    def _write(self, call: calls.Writing) -> None:
        match call:
            case calls.Edit():
                self.files.edit(call.path, call.old, call.new)
            case calls.Create():
                self.files.write(call.path, call.text)
            case calls.Delete():
                self.files.delete(call.path)
            case calls.ApplyRemedy():
                self._apply(call.name)

    def _apply(self, name: str) -> None:
        rules, library = self._brief.rules, library_for(self._brief.view.environment)
        if name not in library:
            raise ToolError(f"There is no remedy {name}. There are {', '.join(library)}.")
        if misfit := library[name].misfit(self.files.root, rules):
            raise ToolError(misfit)
        self.files.require_editable(*library[name].touches(self.files.root, rules))
        library[name].apply(self.files.root, rules)

    def _test(self) -> str:
        """In a further copy, so that nothing the tests write ends up in the patch."""
        with temporary_folder() as temporary:
            copy = shutil.copytree(self.files.root, Path(temporary) / "harness", symlinks=True)
            ruling = check_smoke(copy, self._config)
        if not ruling.passed:
            require_disk_space()
            raise ToolError(clipped(steady(ruling.reason), MAX_OUTPUT_CHARS))
        return ruling.reason

    def _show(self, call: calls.ShowRuns) -> list[Part]:
        task = next((task for task in self._brief.view.tasks if task.card.id == call.task), None)
        if task is None:
            raise ToolError(f"{call.task} is not a search task.")
        exhibit = TrajectoryViewer({f"R{number}": run for number, run in enumerate(task.facts.runs, start=1)})
        if not call.views:
            parts = exhibit.overview(
                min(IMAGES_A_TASK, self._images_left), min(SMALL_FRAMES_A_TASK, self._images_left)
            )
            parts += exhibit.first_elements()
        elif (
            sum(view.show not in ("text", "elements") for view in call.views[:MAX_VIEWS]) > self._images_left
        ):
            raise ToolError(f"Only {self._images_left} more pictures can be shown.")
        else:
            parts = [part for view in call.views[:MAX_VIEWS] for part in exhibit.show(view)]
        self._images_left -= sum(not isinstance(part, str) for part in parts)
        return parts


def steady(output: str) -> str:
    """Without what differs between two runs of the same tests, so that a resume finds its stored replies."""
    for pattern, replacement in _PASSING:
        output = pattern.sub(replacement, output)
    return output
