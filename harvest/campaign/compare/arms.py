"""The arms of a comparison, and the refusal of those that differ in more than was asked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.campaign.files import campaign_files
from harvest.campaign.frozen_config import SCORE_SETTINGS, changed_settings, stored_config
from harvest.campaign.session import Session
from harvest.config import FILE_NAME, HARNESS_STORE, STATE_FOLDER, Config, ModelSpec
from harvest.errors import InputError
from harvest.process.scratch import temporary_folder
from harvest.records import Task
from harvest.workspace import Workspace
from ledger.reader import LedgerReader, open_snapshot
from ledger.records import CampaignRecord, Rollout, Stop

SEEN_TASKS = "seen-tasks"


@dataclass(frozen=True)
class ComparedHarness:
    name: str
    version: str
    differences: tuple[tuple[str, str], ...] = ()
    """How the campaign that made it differed from this one: a key for --allow, and the words."""


@dataclass(frozen=True)
class Arm:
    backbone: str
    harness: ComparedHarness
    max_steps: int

    @property
    def factors(self) -> tuple[str, str, int]:
        return self.backbone, self.harness.version, self.max_steps

    def settings(self, config: Config) -> Config:
        backbone = config.backbone.model_copy(update={"model": ModelSpec(self.backbone)})
        environment = config.environment.model_copy(update={"max_steps": self.max_steps})
        return config.model_copy(update={"backbone": backbone, "environment": environment})


def find_harnesses(session: Session, names: Sequence[str], tasks: Sequence[Task]) -> list[ComparedHarness]:
    """Names of the same content make one contender, so that no harness is compared with itself."""
    stop = session.history().stop
    names = names or (["seed", "selected"] if stop and stop.selected != session.campaign.seed else ["seed"])
    found: dict[str, ComparedHarness] = {}
    for name in dict.fromkeys(names):
        contender = _find(session, name, tasks)
        if (first := found.setdefault(contender.version, contender)) is not contender:
            session.progress.note(f"The harness {name} is the same as {first.name}, so it runs once.")
    return list(found.values())


def require_allowed_differences(
    contenders: Sequence[ComparedHarness], allowed: Collection[str]
) -> tuple[str, ...]:
    """The differences, in words, provided that every one is allowed."""
    found = [(key, f"{each.name}: {words}") for each in contenders for key, words in each.differences]
    if refused := [(key, words) for key, words in found if key not in allowed]:
        flags = " ".join(dict.fromkeys(f"--allow {key}" for key, _ in refused))
        raise InputError(
            "These arms would differ in more than backbone, harness and steps:\n"
            + "".join(f"  {words}\n" for _, words in refused)
            + f"To run them under this campaign's settings, and say so in the result, add {flags}."
        )
    return tuple(words for _, words in found)


def _find(session: Session, name: str, tasks: Sequence[Task]) -> ComparedHarness:
    if name == "seed":
        return ComparedHarness(name, session.campaign.seed)
    kind, _, number = name.partition(":")
    if name == "selected" or (kind == "selected" and number.isdecimal()):
        campaign = session.ledger.last(CampaignRecord, id=int(number or session.campaign.id))
        return _selected(session, name, session.ledger, campaign, tasks)
    folder = session.folder / name
    if (folder / FILE_NAME).is_file():
        if folder.resolve() == session.folder.resolve():
            return _selected(session, name, session.ledger, session.campaign, tasks)
        return _import(session, name, folder / STATE_FOLDER, tasks)
    if not name or not folder.is_dir():
        raise InputError(
            f"--harness {name!r} is not seed, selected, selected:N, or the folder of a campaign or harness."
        )
    module = folder / session.config.harness.entry_file
    if not module.is_file() and not module.with_suffix("").is_dir():
        raise InputError(f"{name} has no {module.name}, which [harness] entry names. Give another folder.")
    private = campaign_files(session.folder, session.config)
    return ComparedHarness(name, session.workspace.freeze(folder, "Compared harness", leave_out=private))


def _import(session: Session, name: str, state: Path, tasks: Sequence[Task]) -> ComparedHarness:
    if not (state / HARNESS_STORE).is_dir():
        raise InputError(f"No campaign has run in {name}. Run it, or give its harness's folder.")
    with open_snapshot(state) as reader:
        theirs = _selected(session, name, reader, reader.last(CampaignRecord), tasks)
    with temporary_folder() as copy:
        Workspace(state / HARNESS_STORE).write_out(theirs.version, Path(copy))
        return ComparedHarness(
            name, session.workspace.freeze(Path(copy), "Compared harness"), theirs.differences
        )


def _selected(
    session: Session, name: str, reader: LedgerReader, campaign: CampaignRecord | None, tasks: Sequence[Task]
) -> ComparedHarness:
    if campaign is None:
        raise InputError(f"--harness {name} names no campaign. Check its number or folder.")
    if (stop := reader.last(Stop, campaign=campaign.id)) is None:
        raise InputError(f"--harness {name}: that campaign has selected none. Finish it with `harvest run`.")
    ours, theirs = stored_config(session.campaign), stored_config(campaign)
    # Another backbone is what transfer means, so it needs no announcing.
    differences = [
        (key, f"selected with {key} = {theirs[key]!r}, and runs here with {ours[key]!r}")
        for key in sorted(changed_settings(theirs, ours, SCORE_SETTINGS - {"backbone.model"}))
    ]
    runs = reader.read(Rollout, task_id=[task.id for task in tasks], split=["search", "validation"])
    if seen := {run.task_id for run in runs if run.campaign <= campaign.id}:
        differences.append((SEEN_TASKS, f"its search ran {len(seen)} of these {len(tasks)} tasks"))
    return ComparedHarness(name, stop.selected, tuple(differences))
