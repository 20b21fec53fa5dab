"""An open campaign: its settings, tasks, ledger and runner, for as long as one command works on it."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.budget import Budget
from harvest.campaign.files import campaign_files
from harvest.campaign.frozen_config import changed_settings, frozen_config, require_same_config, stored_config
from harvest.config import HARNESS_STORE, STATE_FOLDER, Config, read_config
from harvest.envs import masker_for, open_environment
from harvest.errors import InputError
from harvest.gates.smoke import check_smoke
from harvest.masking import Masker
from harvest.models.chat import StructuredModel
from harvest.models.registry import ModelRegistry
from harvest.progress import Progress
from harvest.records import Task
from harvest.roles import Roles, open_roles
from harvest.rollout.assembly import open_runner
from harvest.rollout.campaign_judge import assign_judge, task_matches
from harvest.rollout.runner import RolloutRequest, Runner
from harvest.sandbox import require_sandbox
from harvest.validation import closest_match
from harvest.workspace import Workspace
from harvest_core.files import MAX_BYTES
from ledger.history import History, read_history
from ledger.records import CampaignRecord, Decision, Plan, Rollout, SplitName, Stop
from ledger.writer import Ledger
from splits import OpenSplit, Suite, read_split


@dataclass(frozen=True)
class Session:
    folder: Path
    config: Config
    campaign: CampaignRecord
    split: OpenSplit
    search: tuple[Task, ...]
    validation: tuple[Task, ...]
    ledger: Ledger
    workspace: Workspace
    runner: Runner
    progress: Progress
    models: ModelRegistry

    @property
    def state(self) -> Path:
        return self.folder / STATE_FOLDER

    def history(self) -> History:
        return read_history(self.ledger, self.campaign)

    def runs(
        self, harness: str, tasks: Sequence[Task], split: SplitName, label: str
    ) -> list[list[Rollout | None]]:
        """K runs of each task. A search goes through `Baselines`, which reuses those of a trial."""
        repeats, draw = self.config.search.repeats, "test" if split == "test" else "search"
        requests = [
            RolloutRequest(harness, task, split, repeat, draw) for task in tasks for repeat in range(repeats)
        ]
        rollouts = self.runner.run(requests, label)
        return [rollouts[start : start + repeats] for start in range(0, len(rollouts), repeats)]


@contextlib.contextmanager
def open_session(
    folder: Path,
    progress: Progress,
    *,
    new: bool = False,
    config: Config | None = None,
    own_budget: bool = False,
) -> Iterator[Session]:
    """Resume the ledger's last campaign, or begin one if there is none or `new` is set."""
    config, state = config or read_config(folder), folder / STATE_FOLDER
    split = read_split(folder / config.tasks.split)
    search, validation = load_tasks(config, split.search), load_tasks(config, split.validation)
    for pattern in config.judge.tasks:
        if not any(task_matches(task, pattern) for task in (*search, *validation)):
            raise InputError(
                f"[judge] tasks has {pattern!r}, which matches no search or validation task. "
                f"Write it as DOMAIN/TASK, such as '{search[0].domain}/*'."
            )
    with progress.activate(), Ledger(state) as ledger:
        _keep_out_of_git(state)
        workspace = Workspace(state / HARNESS_STORE)
        last, terms = ledger.last(CampaignRecord), frozen_config(config, split)
        seed = freeze_seed(workspace, folder, config)
        # Repeating an interrupted `run --new` resumes it.
        begun = (
            last
            and last.seed == seed
            and not changed_settings(stored_config(last), terms)
            and not ledger.count(Stop, campaign=last.id)
        )
        if last is None or (new and not begun):
            require_valid_seed(workspace, seed, config)
            number = last.id + 1 if last else 1
            campaign = CampaignRecord(
                id=number, seed=seed, backbone=config.backbone.model, terms=json.dumps(terms)
            )
        else:
            require_same_config(campaign := last, terms)
            if seed != campaign.seed:
                progress.note(
                    f"{config.harness.path} has changed since campaign {campaign.id} began, which goes on "
                    "from its own copy. `harvest run --new` starts from the folder as it is."
                )
        budget = Budget(ledger, campaign.id, config.budget, count_from_zero=own_budget)
        models = ModelRegistry(budget, ledger, folder, config.models, config.prices)
        with open_runner(config, models, ledger, state, workspace, progress) as runner:
            if campaign is not last:  # only now, so that a wrong setting can still be corrected
                ledger.add(campaign)
                ledger.publish()
            with budget.track_time():
                yield Session(
                    folder,
                    config,
                    campaign,
                    split,
                    search,
                    validation,
                    ledger,
                    workspace,
                    runner,
                    progress,
                    models,
                )


def roles_for(session: Session) -> Roles:
    """Open the four roles. The Engineer's and Validator's model calls are tagged with their attempt."""
    ledger = session.ledger

    def current_attempt() -> int:
        plan = ledger.last(Plan, campaign=session.campaign.id)
        undecided = plan is not None and not ledger.count(Decision, attempt=plan.attempt)
        return plan.attempt if plan and undecided else ledger.count(Plan) + 1

    def open_model(spec: str, role: str) -> StructuredModel:
        tagged = role in ("engineer", "validator")
        return session.models.structured(spec, role, current_attempt if tagged else lambda: None)

    require_sandbox(session.config)
    return open_roles(session.config, open_model, session.folder)


def load_tasks(config: Config, suite: Suite) -> tuple[Task, ...]:
    environment = open_environment(config.environment)
    return tuple(assign_judge(environment.load_task(*names), config.judge) for names in suite)


def freeze_seed(workspace: Workspace, folder: Path, config: Config) -> str:
    return workspace.freeze(
        folder / config.harness.path, "Seed harness", leave_out=campaign_files(folder, config)
    )


def require_valid_seed(workspace: Workspace, seed: str, config: Config) -> None:
    with workspace.copy_of(seed) as copy:
        _require_card(copy, config.harness.card)
        _require_no_secret(copy, masker_for(open_environment(config.environment)))
        ruling = check_smoke(copy, config)
    if not ruling.passed:
        raise InputError(f"{ruling.reason}\nMend the harness, or correct [harness] in harvest.toml.")


def _require_card(harness: Path, name: str) -> None:
    """Patches add to it and git compares it by lines, so UTF-16 will not do as it does for other files."""
    card = harness / name
    if not card.is_file():
        near = closest_match(name, (path.name for path in harness.iterdir() if path.is_file()), 0.8)
        fix = f"Rename {near}" if near else "Write a page there on its loop, actions and logs"
        raise InputError(f"The harness has no {name}. {fix}, or correct [harness] card.")
    if card.stat().st_size > MAX_BYTES:
        raise InputError(f"The harness's {name} is larger than {MAX_BYTES >> 20} MiB. Keep it to a page.")
    if re.search("[\0\udc80-\udcff]", card.read_bytes().decode(errors="surrogateescape")):
        raise InputError(f"The harness's {name} is not UTF-8 text. Save it as UTF-8.")


def _require_no_secret(harness: Path, mask: Masker) -> None:
    """Its source goes into prompts and pull requests."""
    for path in harness.rglob("*") if mask else ():
        if path.is_file() and mask.in_bytes(content := path.read_bytes()) != content:
            raise InputError(
                f"The harness's {path.relative_to(harness)} holds one of [environment.options] secrets. "
                "Write its name in braces there instead, which becomes the secret when it is typed."
            )


def _keep_out_of_git(state: Path) -> None:
    """Campaigns live in repositories, and the state holds the runs of validation and test tasks."""
    with contextlib.suppress(OSError), (state / ".gitignore").open("x") as rules:
        rules.write("*\n")
