"""`doctor`: checks the set-up, and names the fix for each thing that is wrong."""

import contextlib
import importlib.metadata
import importlib.util
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gaft import read_run
from harvest.budget import Budget
from harvest.campaign.seed import freeze_seed, require_valid_seed
from harvest.campaign.strategies import open_strategy
from harvest.campaign.tasks import load_tasks
from harvest.config import FILE_NAME, Config, EnvironmentSettings, read_config
from harvest.envs import open_environment
from harvest.errors import HarvestError
from harvest.models import open_model
from harvest.models.chat import StructuredModel
from harvest.models.engines.advice import describe_fastest_engine
from harvest.models.prices import price_of, require_price
from harvest.models.registry import ModelRegistry
from harvest.process.scratch import temporary_folder
from harvest.progress import Progress
from harvest.roles import open_roles
from harvest.roles.remedies import describe_fit, library_for
from harvest.rollout.assembly import check_executor, open_runner, preflight
from harvest.rollout.health.model_check import check_unless_it_just_answered
from harvest.rollout.judging import load_judge
from harvest.rollout.runner import RolloutRequest
from harvest.sandbox import Sandbox, require_sandbox, why_no_sandbox
from harvest.workspace import Workspace
from ledger.records import Fault
from ledger.writer import Ledger
from splits import read_split

_OWN_ENVIRONMENT = "Install Harvest in a virtual environment of its own."


@dataclass(frozen=True)
class SetupCheck:
    name: str
    ok: bool
    detail: str


def check_setup(folder: Path, *, episode: bool = True) -> Iterator[SetupCheck]:
    """Check the installation and the folder's campaign. With `episode`, also play one task."""
    yield _run_check("packages", _check_packages)
    yield _run_check("opencv", _check_opencv)
    yield _run_check("git", _check_git)
    yield _run_check("engine", describe_fastest_engine)
    if not (folder / FILE_NAME).exists():
        yield _run_check("sandbox", lambda: _check_sandbox(None))
        yield _run_check("browser", lambda: open_environment(EnvironmentSettings()).fingerprint())
        yield SetupCheck("campaign", True, f"There is no {FILE_NAME}, so only the installation was checked.")
        return
    yield (result := _run_check("config", lambda: f"{FILE_NAME}, format {read_config(folder).format}"))
    if result.ok:
        config, passed = read_config(folder), True
        for result in _campaign_checks(folder, config):
            passed &= result.ok
            yield result
        if passed and episode:
            yield _run_check("models", lambda: _ask_models(folder, config))
            yield _run_check("episode", lambda: play_episode(folder, config))


def _campaign_checks(folder: Path, config: Config) -> Iterator[SetupCheck]:
    yield _run_check("sandbox", lambda: _check_sandbox(config))
    yield _run_check("harness", lambda: _check_harness(folder, config))
    remedies = library_for(config.environment.kind)
    yield _run_check("remedies", lambda: describe_fit(folder / config.harness.path, config.harness, remedies))
    yield _run_check("backbone", lambda: _check_model(config.backbone.model, folder, config))
    if grounding := config.backbone.grounding:
        yield _run_check("grounding", lambda: _check_model(grounding.model, folder, config))
    yield _run_check("environment", lambda: _check_environment(folder, config))
    yield _run_check("executor", lambda: check_executor(config))
    yield _run_check("roles", lambda: _check_roles(folder, config))
    if config.judge.model:
        yield _run_check("judge", lambda: _check_judge(folder, config))


def _run_check(name: str, check: Callable[[], str]) -> SetupCheck:
    """Run a check, which returns a description of what it found or raises HarvestError."""
    try:
        return SetupCheck(name, True, check())
    except HarvestError as error:
        return SetupCheck(name, False, str(error))


def _check_packages() -> str:
    """Check that no other distribution shadows one of Harvest's packages, whose names are common words."""
    root, owners = Path(__file__).resolve().parents[2], importlib.metadata.packages_distributions()
    for name in ("harvest", "harvest_core", "gaft", "splits", "ledger", "harnesses"):
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None or Path(spec.origin).resolve().parents[1] != root:
            raise HarvestError(
                f"`{name}` is shadowed by {spec.origin if spec else 'nothing'}. {_OWN_ENVIRONMENT}"
            )
        if others := set(owners.get(name, [])) - {"harvest-gui"}:
            raise HarvestError(f"{', '.join(others)} also installs `{name}`. {_OWN_ENVIRONMENT}")
    return "no other package shadows Harvest's"


def _check_opencv() -> str:
    builds = sorted(set(importlib.metadata.packages_distributions().get("cv2", [])))
    if len(builds) != 1:
        found = " and ".join(builds) or "nothing"
        raise HarvestError(
            f"cv2 comes from {found}. Uninstall them all, then install opencv-python-headless."
        )
    return builds[0]


def _check_git() -> str:
    with temporary_folder() as temporary:
        Workspace(Path(temporary) / "store")
    return "works"


def _check_sandbox(config: Config | None) -> str:
    if config is not None:
        require_sandbox(config)
        Sandbox(config.sandbox, config.harness.python)
    if (reason := why_no_sandbox()) is None:
        return "bubblewrap confines harnesses and their tests"
    allowed = config is not None and config.sandbox.allow_unconfined
    return f"NONE, so harnesses can reach your files and the network. {reason} " + (
        "[sandbox] allow_unconfined lets model-written code run all the same."
        if allowed
        else "Model-written code will not run without [sandbox] allow_unconfined = true."
    )


def _check_harness(folder: Path, config: Config) -> str:
    with temporary_folder() as temporary:
        workspace = Workspace(Path(temporary) / "store")
        require_valid_seed(workspace, freeze_seed(workspace, folder, config), config)
    return f"{config.harness.entry} starts" + (", and its tests pass" if config.harness.tests else "")


def _check_model(spec: str, folder: Path, config: Config) -> str:
    require_price(spec, price_of(spec, config.prices, config.models), config.budget)
    return f"{spec}, identified as {open_model(spec, config.models.get(spec), folder).fingerprint()}"


def _check_roles(folder: Path, config: Config) -> str:
    """Open the strategy and the roles as a campaign would, and ask them nothing."""
    open_strategy(config.search)
    with scratch_campaign(folder, config) as (models, _, _):
        roles = open_roles(config, models.structured, folder)
    return ", ".join(type(role).__name__ for role in vars(roles).values())


def _ask_models(folder: Path, config: Config) -> str:
    """Send one small request to each model that the episode does not call."""
    with scratch_campaign(folder, config) as (models, ledger, _):
        wanted = [(str(spec), "judge") for spec in config.judge.specs]
        if config.rollouts.executor == "command":
            wanted += [(spec, "backbone") for spec in config.backbone.specs]

        def open_role_model(spec: str, role: str) -> StructuredModel:
            wanted.append((spec, role))
            return models.structured(spec, role)

        open_roles(config, open_role_model, folder)
        for spec, role in wanted:
            check_unless_it_just_answered(models.client(spec), role, ledger)
    return ", ".join(dict.fromkeys(spec for spec, _ in wanted)) or "there is none besides the backbone"


def _check_judge(folder: Path, config: Config) -> str:
    with scratch_campaign(folder, config) as (models, ledger, _):
        scorer = load_judge(config.judge, models, ledger)
    assert scorer is not None
    return f"{config.judge.model} catches at least {scorer.accuracy.low:.0%} of failed runs"


def _check_environment(folder: Path, config: Config) -> str:
    split = read_split(folder / config.tasks.split)
    search, validation = load_tasks(config, split.search), load_tasks(config, split.validation)
    with contextlib.closing(open_environment(config.environment)) as environment:
        if config.rollouts.executor != "command":  # which leaves the machines to its runner
            preflight(config, folder)
            environment.reset(search[0])
        sizes = f"{len(search)} search, {len(validation)} validation and {split.seal.count} sealed tasks"
        return f"{environment.fingerprint()}; {sizes}"


@contextlib.contextmanager
def scratch_campaign(folder: Path, config: Config) -> Iterator[tuple[ModelRegistry, Ledger, Path]]:
    """Yield the campaign's models on a temporary ledger, with that ledger and its state folder."""
    with temporary_folder() as temporary, Ledger(state := Path(temporary)) as ledger:
        budget = Budget(ledger, 0, config.budget)
        with contextlib.closing(
            ModelRegistry(budget, ledger, folder, config.models, config.prices)
        ) as models:
            yield models, ledger, state


def play_episode(folder: Path, config: Config) -> str:
    """Play a search task, and say how it went. Raises HarvestError if the harness could not really play."""
    if config.rollouts.executor == "command":
        return "not played, as your own runner has the machines"
    if any(spec.provider == "handoff" for spec in config.backbone.specs):
        return "not played, as somebody would have to answer for the backbone"
    tasks = load_tasks(config, read_split(folder / config.tasks.split).search)
    task = min(tasks, key=lambda each: (each.judged, not each.feasible))
    with scratch_campaign(folder, config) as (models, ledger, state):
        workspace = Workspace(state / "store")
        with open_runner(config, models, ledger, state, workspace, Progress(io.StringIO())) as runner:
            seed = freeze_seed(workspace, folder, config)
            (rollout,) = runner.run([RolloutRequest(seed, task, "search", 0)], "")
        if rollout is None:
            fault = ledger.last(Fault)
            raise HarvestError(f"{task.id} could not be played: {fault.reason if fault else 'no reason'}")
        if rollout.error:
            raise HarvestError(
                f"The harness {rollout.status.replace('_', ' ')} on {task.id}:\n{rollout.error}"
            )
        steps = read_run(state / rollout.path).steps
        refusals = [each.error for step in steps for each in step.exchanges if each.error]
    if refusals and not rollout.usage.calls:
        raise HarvestError(f"Every model call of the harness was refused. The last: {refusals[-1]}")
    if steps and all(step.error for step in steps):
        raise HarvestError(f"Every action of the harness was refused. The last: {steps[-1].error}")
    cost = f", for ${rollout.usage.dollars:.2f}" if rollout.usage.dollars else ""
    counts = f"steps: {rollout.steps}, model calls: {rollout.usage.calls}"
    return f"{task.id} scored {rollout.score:g}; {counts}{cost}"
