"""Says what lies in folders whose layout no reader knows."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from gaft.readers import files
from gaft.readers.timeline import task_folder
from gaft.run import Run

WHAT_IS_READ = (
    "Harvest reads, at any depth: OSWorld's traj.jsonl, CoAct's folders, trajectory.jsonl, OSReward's "
    "traces, browser-use's saved history, AgentLab's and BrowserGym's summary_info.json, WebVoyager's "
    "interact_messages.json, Online-Mind2Web's result.json, cua's turn folders, Inspect's logs, ATIF, and "
    "lists of Anthropic or OpenAI messages whose actions are tool calls, or stand in a code block or after "
    '"Action:". '
    "Record any other run with gaft.RunWriter; `python -m pydoc gaft.RunWriter` shows how."
)
MAX_FILES_COUNTED = 10_000
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".7z")


def describe_contents(paths: Sequence[Path]) -> str:
    """Say in a sentence or two which kinds of files are there. Of a log it gives keys, and never values."""
    found = list(islice((file for path in paths for file in files.files_under(path)), MAX_FILES_COUNTED))
    if not found:
        return "There are no files."
    by_suffix = Counter(file.suffix.lower() for file in found)
    examples = {file.suffix.lower(): file for file in reversed(found)}
    kinds = [
        f"{count:,} {suffix or 'without a suffix'} ({examples[suffix].name}{', …' * (count > 1)})"
        for suffix, count in by_suffix.most_common(6)
    ]
    text = f"Files found: {', '.join(kinds)}."
    if (log := examples.get(".jsonl") or examples.get(".json")) and (keys := _keys_in(log)):
        text += f" {log.name} has the keys {', '.join(key[:30] for key in keys[:8])}."
    if archive := next((file for file in found if file.name.endswith(_ARCHIVES)), None):
        text += f" Unpack {archive.name} first, if the runs are in it."
    return files.logged_text(text)


def warn_of_unread(folders: Sequence[Path], runs: Sequence[Run]) -> list[str]:
    """Return a warning about those of the folders that none of the runs came from."""
    if not folders:
        return []
    used = {frame.parent for run in runs for step in run.steps if (frame := step.before or step.after)}
    own = {task_folder(run.path) for run in runs}
    if not (left := [each for each in folders if each not in used and own.isdisjoint(each.parents)]):
        return []
    others = f" (like {len(left) - 1:,} more)" if left[1:] else ""
    return [f"{left[0]}{others}: not read, as its layout is unknown. {describe_contents(left[:1])}"]


def _keys_in(log: Path) -> list[str]:
    document = files.read_json_lines(log, []) if log.suffix == ".jsonl" else files.read_json(log, [])
    return list(next(iter(files.as_objects(document)), {}))
