"""Checks the set-up, and names the fix for each thing that is wrong."""

import contextlib
import importlib.metadata
import importlib.util
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harvest.budget import Budget
from harvest.campaign.first_episode import play_episode
from harvest.campaign.session import freeze_seed, load_tasks, require_valid_seed
from harvest.config import FILE_NAME, Config, EnvironmentSettings, read_config
from harvest.envs import open_environment
from harvest.errors import HarvestError
from harvest.models import open_model
from harvest.models.prices import price_of, require_price
from harvest.models.registry import ModelRegistry
from harvest.roles import open_roles
from harvest.roles.remedies import library_for
from harvest.roles.remedies.fit import describe_fit
from harvest.rollout.assembly import check_executor, preflight
from harvest.rollout.campaign_judge import load_judge
from harvest.sandbox import Sandbox, require_sandbox, why_no_sandbox
from harvest.workspace import Workspace
from ledger.writer import Ledger
from splits import read_split

_OWN_ENVIRONMENT = "Install Harvest in a virtual environment of its own."


@dataclass(frozen=True)
class SetupCheck:
    name: str
    ok: bool
    detail: str


def check_setup(folder: Path, *, episode: bool = True) -> Iterator[SetupCheck]:
    yield _check("packages", _packages)
    yield _check("opencv", _opencv)
    yield _check("git", _git)
    if not (folder / FILE_NAME).exists():
        yield _check("sandbox", lambda: _sandbox(None))
        yield _check("browser", lambda: open_environment(EnvironmentSettings()).fingerprint())
        yield SetupCheck(
            "campaign", True, f"There is no {FILE_NAME} here, so only the installation was checked."
        )
        return
    yield (checkup := _check("config", lambda: f"{FILE_NAME}, format {read_config(folder).format}"))
    if checkup.ok:
        config, passed = read_config(folder), True
        for checkup in _campaign_checks(folder, config):
            passed &= checkup.ok
            yield checkup
        if passed and episode:
            yield _check("episode", lambda: play_episode(folder, config))


def _campaign_checks(folder: Path, config: Config) -> Iterator[SetupCheck]:
    yield _check("sandbox", lambda: _sandbox(config))
    yield _check("harness", lambda: _harness(folder, config))
    yield _check("remedies", lambda: _remedies(folder, config))
    yield _check("backbone", lambda: _model(config.backbone.model, folder, config))
    if grounding := config.backbone.grounding:
        yield _check("grounding", lambda: _model(grounding.model, folder, config))
    yield _check("environment", lambda: _environment(folder, config))
    yield _check("executor", lambda: check_executor(config))
    yield _check("roles", lambda: _roles(folder, config))
    if config.judge.model:
        yield _check("judge", lambda: _judge(folder, config))


def _check(name: str, look: Callable[[], str]) -> SetupCheck:
    try:
        return SetupCheck(name, True, look())
    except HarvestError as error:
        return SetupCheck(name, False, str(error))


def _packages() -> str:
    """Our package names are common words, which other distributions use too."""
    root = Path(__file__).resolve().parents[2]
    for name in ("harvest_core", "gaft", "splits", "ledger", "harnesses"):
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None or Path(spec.origin).resolve().parents[1] != root:
            raise HarvestError(
                f"`{name}` is shadowed by {spec.origin if spec else 'nothing'}. {_OWN_ENVIRONMENT}"
            )
    owners = importlib.metadata.packages_distributions()
    for name in ("harvest", "gaft", "splits", "ledger", "harnesses"):
        if others := set(owners.get(name, [])) - {"harvest-gui"}:
            raise HarvestError(f"{', '.join(others)} also installs `{name}`. {_OWN_ENVIRONMENT}")
    return "no other package shadows Harvest's"


def _opencv() -> str:
    builds = sorted(set(importlib.metadata.packages_distributions().get("cv2", [])))
    if len(builds) != 1:
        found = " and ".join(builds) or "nothing"
        raise HarvestError(
            f"cv2 comes from {found}. Uninstall them all, then install opencv-python-headless."
        )
    return builds[0]


def _git() -> str:
    with tempfile.TemporaryDirectory(prefix="harvest-") as temporary:
        Workspace(Path(temporary) / "store")
    return "works"


def _sandbox(config: Config | None) -> str:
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


def _harness(folder: Path, config: Config) -> str:
    with tempfile.TemporaryDirectory(prefix="harvest-") as temporary:
        workspace = Workspace(Path(temporary) / "store")
        require_valid_seed(workspace, freeze_seed(workspace, folder, config), config)
    return f"{config.harness.entry} starts" + (", and its tests pass" if config.harness.tests else "")


def _remedies(folder: Path, config: Config) -> str:
    return describe_fit(folder / config.harness.path, config.harness, library_for(config.environment.kind))


def _model(spec: str, folder: Path, config: Config) -> str:
    require_price(spec, price_of(spec, config.prices, config.models), config.budget)
    return f"{spec} at {open_model(spec, config.models.get(spec), folder).fingerprint()}"


def _roles(folder: Path, config: Config) -> str:
    """They are opened as a campaign would open them, and asked nothing."""
    with tempfile.TemporaryDirectory(prefix="harvest-") as temporary, Ledger(Path(temporary)) as ledger:
        models = ModelRegistry(Budget(ledger, 0, config.budget), ledger, folder, config.models, config.prices)
        roles = open_roles(config, models.structured, folder)
    return ", ".join(type(role).__name__ for role in vars(roles).values())


def _judge(folder: Path, config: Config) -> str:
    with tempfile.TemporaryDirectory(prefix="harvest-") as temporary, Ledger(Path(temporary)) as ledger:
        models = ModelRegistry(Budget(ledger, 0, config.budget), ledger, folder, config.models, config.prices)
        scorer = load_judge(config.judge, models, ledger)
    assert scorer is not None
    return f"{config.judge.model} catches at least {scorer.accuracy.low:.0%} of failed runs"


def _environment(folder: Path, config: Config) -> str:
    split = read_split(folder / config.tasks.split)
    search, validation = load_tasks(config, split.search), load_tasks(config, split.validation)
    with contextlib.closing(open_environment(config.environment)) as environment:
        if config.rollouts.executor != "command":  # which leaves the machines to its runner
            preflight(config, folder)
            environment.reset(search[0])
        sizes = f"{len(search)} search, {len(validation)} validation and {split.seal.count} sealed tasks"
        return f"{environment.fingerprint()}; {sizes}"
