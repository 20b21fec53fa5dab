"""The planted faults. Whoever writes the roles, or answers for them, must not read this file or harness/."""

import shutil
from dataclasses import dataclass
from pathlib import Path

HEALTHY = Path(__file__).parent / "harness"


@dataclass(frozen=True)
class Fault:
    """An edit to one file of the healthy harness, and the tasks of its campaign."""

    description: str
    file: str
    old: str
    new: str
    search: tuple[str, str, str]
    """Two tasks that it breaks, and one that it does not."""
    validation: tuple[str, str]
    """One task that it breaks, and one that it does not."""

    @property
    def broken_tasks(self) -> tuple[str, ...]:
        return (*self.search[:2], self.validation[0])

    def plant(self, harness: Path) -> None:
        """Make the edit in a copy of the healthy harness."""
        source = (path := harness / self.file).read_text(encoding="utf-8")
        if source.count(self.old) != 1:
            raise ValueError(f"A fault no longer fits {self.file}. Bring faults.py up to date.")
        path.write_text(source.replace(self.old, self.new), encoding="utf-8")


def copy_healthy(folder: Path) -> Path:
    return shutil.copytree(HEALTHY, folder, ignore=shutil.ignore_patterns("__pycache__"))


_FAULTS = (
    Fault(
        "The command is taken from the first JSON object of a reply. When the model quotes its last command, "
        "that is carried out again in place of the new one.",
        "reply.py",
        "commands[-1] if",
        "commands[0] if",
        ("set-priority-1", "attach-file-3", "ask-priority-1"),
        ("assign-issue-2", "ask-status-3"),
    ),
    Fault(
        "The page is cut after 60 lines, so the model never sees the lower rows of a list and gives up.",
        "page.py",
        "MAX_LINES = 400",
        "MAX_LINES = 60",
        ("open-issue-3", "ask-status-1", "ask-status-2"),
        ("ask-city-4", "open-issue-2"),
    ),
    Fault(
        "Text is typed after a click, without clearing the field, so it is added to the old value.",
        "actions.py",
        'f"fill({target!r}, {text!r})"',
        'f"click({target!r})\\nkeyboard_type({text!r})"',
        ("rename-issue-1", "set-phone-1", "search-text-1"),
        ("rename-issue-4", "ask-priority-2"),
    ),
    Fault(
        "The browser's refusal of an action is not passed on: the model is told 'ok', and saves the form "
        "without the value.",
        "memory.py",
        'obs.get("error") or obs.get("feedback")',
        'obs.get("feedback")',
        ("mark-priority-1", "mark-status-1", "set-priority-3"),
        ("mark-priority-2", "ask-status-4"),
    ),
    Fault(
        "Clicks are scaled to a screen of 1280x720, which is larger than the real one, so they land below "
        "and to the right of their targets.",
        "actions.py",
        "width, height = page.size",
        "width, height = 1280, 720",
        ("open-issue-1", "set-priority-2", "ask-priority-3"),
        ("create-keyword-2", "ask-status-5"),
    ),
    Fault(
        "The check for being stuck compares only the kind of action, so the harness gives up at the second "
        "click or entry in a row, though the model asked for a sound action.",
        "memory.py",
        "[step.command for step in self.steps[-2:]] == [command, command]",
        'any(step.command["action"] == command["action"] for step in self.steps[-1:])',
        ("set-details-1", "open-user-2", "ask-phone-1"),
        ("open-user-4", "ask-priority-4"),
    ),
    Fault(
        "The instruction is put in lower case before the model sees it, so text is entered without capitals.",
        "prompt.py",
        "instruction.split()",
        "instruction.lower().split()",
        ("rename-issue-3", "add-note-2", "create-keyword-1"),
        ("rename-issue-5", "ask-status-1"),
    ),
    Fault(
        "A page is read once for each tab, so after a link is followed the model still sees the first page.",
        "page.py",
        'key = (obs["tab"], obs["url"], str(obs["elements"]))',
        'key = (obs["tab"], *obs["viewport"])',
        ("ask-city-1", "ask-phone-2", "ask-status-3"),
        ("ask-phone-4", "ask-priority-5"),
    ),
    Fault(
        "The word 'complete' anywhere in a reply ends the run, so DONE is sent in place of the click that "
        "would save the form.",
        "reply.py",
        "if not commands and FINISHED",
        "if FINISHED",
        ("rename-issue-2", "set-phone-2", "ask-city-2"),
        ("create-keyword-3", "ask-priority-1"),
    ),
    Fault(
        "Controls are numbered from 1 and looked up from 0, so each entry goes to the next control.",
        "page.py",
        "self.controls[number - 1] if 0 < number <= len(self.controls)",
        "self.controls[number] if 0 <= number < len(self.controls)",
        ("set-phone-3", "assign-issue-1", "open-issue-4"),
        ("set-priority-4", "ask-status-2"),
    ),
    Fault(
        "The answer is read from a key that the command does not have, so an empty message is sent.",
        "actions.py",
        "command.get('text', '')!r",
        "command.get('answer', '')!r",
        ("ask-phone-3", "ask-city-3", "open-issue-5"),
        ("ask-status-4", "open-issue-2"),
    ),
    Fault(
        "Steps on other addresses are left out of the history. After a form is saved the model does not know "
        "that it has done the task, and does it again.",
        "memory.py",
        """        for step in self.steps[-MAX_STEPS:]:
            place = "this page" if step.url == page.url else "an earlier page"
            lines.append(f"On {place}: {json.dumps(step.command)} -> {step.outcome}")
""",
        """        for step in self.steps[-MAX_STEPS:]:
            if step.url == page.url:
                lines.append(f"{json.dumps(step.command)} -> {step.outcome}")
""",
        ("add-note-1", "attach-file-1", "set-priority-5"),
        ("attach-file-2", "ask-priority-3"),
    ),
)
FAULTS = {f"case-{number:02}": fault for number, fault in enumerate(_FAULTS, 1)}
