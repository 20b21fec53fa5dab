"""The Engineer's tools."""

import errno
import re
import shutil
import tempfile
from pathlib import Path

from harvest.config import Config
from harvest.gates.smoke import check_smoke
from harvest.models.prompting import clipped, fenced
from harvest.process.scratch import require_disk_space, temporary_folder
from harvest.roles.llm import Part, by_short_name, calls
from harvest.roles.llm.files import HarnessFiles, ToolError
from harvest.roles.llm.trajectory_viewer import MAX_VIEWS, TrajectoryViewer
from harvest.roles.remedies import library_for
from harvest.roles.view import Brief

KEY_IMAGES_PER_TASK = 4
FRAMES_PER_TASK = 10
MAX_IMAGES = 20
"""Past this many in one request, services limit their size."""
MAX_READ_CHARS = 250_000
"""Characters in one conversation, which must fit a context beside the brief."""
MAX_OUTPUT_CHARS = 8000
_VOLATILE = (
    (re.compile(r"\b(in|took) \d+(\.\d+)? ?(s|ms|seconds)\b"), r"\1 some time"),
    (re.compile(r"\b0x[0-9a-f]{6,}\b"), "0x..."),
    (re.compile(rf"{re.escape(tempfile.gettempdir())}/[^/\s]+(/harness)?"), "."),
)


class EngineerTools:
    """Carries out tool calls on one copy of the harness, within one conversation's limits on reading."""

    def __init__(self, folder: Path, brief: Brief, config: Config) -> None:
        self.files, self._brief, self._config = HarnessFiles(folder, brief.rules), brief, config
        self._images_left, self._chars_left = MAX_IMAGES, MAX_READ_CHARS

    def run(self, call: calls.ReadCall | calls.WriteCall) -> list[Part]:
        """Carry out a call, and return what the model is shown. Raises ToolError if the call is refused."""
        try:
            if isinstance(call, calls.WriteCall):
                self._run_write_call(call)
                return ["Done."]
            if self._chars_left <= 0 and not isinstance(call, calls.RunTests):
                raise ToolError("There is no room to read more. Go on with what you have seen.")
            parts = self._run_read_call(call)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # a full disk is not the Engineer's mistake
                raise
            raise ToolError(f"{error.strerror}.") from error
        self._chars_left -= sum(len(part) for part in parts if isinstance(part, str))
        return parts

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
                return self._show_runs(call)

    def _run_write_call(self, call: calls.WriteCall) -> None:
        match call:
            case calls.EditFile():
                self.files.edit(call.path, call.old, call.new)
            case calls.CreateFile():
                self.files.write(call.path, call.text)
            case calls.DeleteFile():
                self.files.delete(call.path)
            case calls.ApplyRemedy():
                self._apply_remedy(call.name)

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
            result = check_smoke(copy, self._config)
        if not result.passed:
            require_disk_space()
            raise ToolError(clipped(mask_volatile_text(result.reason), MAX_OUTPUT_CHARS))
        return result.reason

    def _show_runs(self, call: calls.ShowRuns) -> list[Part]:
        task = next((task for task in self._brief.view.tasks if task.card.id == call.task), None)
        if task is None:
            raise ToolError(f"{call.task} is not a search task.")
        viewer = TrajectoryViewer(by_short_name("R", task.facts.runs))
        views, left = call.views[:MAX_VIEWS], self._images_left
        if sum(view.show not in ("text", "elements") for view in views) > left:
            raise ToolError(f"Only {left} more pictures can be shown.")
        if views:
            parts = [part for view in views for part in viewer.show_view(view)]
        else:
            parts = viewer.overview(min(KEY_IMAGES_PER_TASK, left), min(FRAMES_PER_TASK, left))
            parts += viewer.first_screen_elements()
        self._images_left -= sum(not isinstance(part, str) for part in parts)
        return parts


def mask_volatile_text(output: str) -> str:
    """Replace timings, addresses and temporary paths, so that a resumed run finds its stored replies."""
    for pattern, replacement in _VOLATILE:
        output = pattern.sub(replacement, output)
    return output
