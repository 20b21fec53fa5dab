"""The types of the Python API's arguments, and the checks that click makes for the commands."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, get_args

from harvest.errors import InputError
from harvest.records import GateName

if TYPE_CHECKING:
    from harvest.campaign.compare.plan import CompareOptions
    from harvest.campaign.pull_request import PullRequestOptions
    from harvest.campaign.train import TrainOptions

Gate = GateName
PathArgument = str | PathLike[str]
TrainingMethod = Literal["sft", "grpo", "head", "judge"]
BRANCH, REMOTE, MAX_LOOKS = "harvest/patches", "origin", 50
"""The defaults of `pull_request`."""
_T = TypeVar("_T")


class Arms(TypedDict, total=False):
    """The options of `compare`. Those left out are taken from the campaign."""

    backbones: Sequence[str]
    harnesses: Sequence[str]
    """Each is `seed`, `selected`, `selected:N`, or a folder that counts from the campaign's."""
    max_steps: Sequence[int]
    repeats: int | None
    suite: PathArgument | None
    allowed: Sequence[str]


class PullRequest(TypedDict, total=False):
    """The options of `pull_request`, as `harvest pr --help` describes them."""

    repo: PathArgument | None
    path: str | None
    branch: str
    base: str | None
    remote: str
    github: str | None
    push: bool
    max_looks: int
    drop: Sequence[int]
    reason: str
    measure: bool


class Training(TypedDict, total=False):
    """The options of `train`, as `harvest train --help` describes them."""

    method: TrainingMethod
    base: str | None
    epochs: int | None
    learning_rate: float | None
    hold_out: float | None
    repeats: int | None
    limit: int | None
    judge: Sequence[Path]
    """Calibration files, which count from the campaign's folder."""


def optional_path(path: PathArgument | None) -> Path | None:
    return None if path is None else Path(path)


def require_counts(**given: int | None) -> None:
    """Raise InputError unless each is None or a whole number from 1 up, as the commands' options are."""
    for name, count in given.items():
        if count is not None and (not isinstance(count, int) or count < 1):
            raise InputError(f"`{name}` is {count!r}. Give a whole number of at least 1.")


def require_list(name: str, values: Sequence[_T]) -> Sequence[_T]:
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise InputError(f"`{name}` takes a list. Write [{values!r}].")
    return values


def require_known_gate(gate: str | None) -> None:
    if gate not in (None, *get_args(Gate)):
        raise InputError(f"There is no gate {gate!r}. Give {' or '.join(map(repr, get_args(Gate)))}.")


def compare_options(arms: Arms) -> CompareOptions:
    from harvest.campaign.compare.plan import CompareOptions

    given: dict[str, Any] = {**arms, "suite": optional_path(arms.get("suite"))}
    options = CompareOptions(**given)
    for name in ("backbones", "harnesses", "max_steps", "allowed"):
        require_list(name, getattr(options, name))
    for limit in options.max_steps:
        require_counts(max_steps=limit)
    require_counts(repeats=options.repeats)
    return options


def pull_request_options(chosen: PullRequest) -> PullRequestOptions:
    from harvest.campaign.pull_request import PullRequestOptions

    given: dict[str, Any] = {"branch": BRANCH, "remote": REMOTE, "max_looks": MAX_LOOKS, "push": True}
    given |= dict.fromkeys(("path", "base", "github")) | {**chosen, "repo": optional_path(chosen.get("repo"))}
    options = PullRequestOptions(**given)
    require_counts(max_looks=options.max_looks)
    if bool(require_list("drop", options.drop)) != bool(options.reason.strip()):
        raise InputError('--drop and --reason go together, as in --drop 2 --reason "It hides fields".')
    return options


def train_options(chosen: Training) -> TrainOptions:
    from harvest.campaign.train import TrainOptions

    options = TrainOptions(**chosen)
    if options.method not in (methods := get_args(TrainingMethod)):
        raise InputError(f"There is no method {options.method!r}. Give one of {', '.join(methods)}.")
    require_counts(epochs=options.epochs, repeats=options.repeats, limit=options.limit)
    require_list("judge", options.judge)
    if options.repeats == 1:
        raise InputError("GRPO compares the runs of a task, so `repeats` must be at least 2.")
    if options.learning_rate is not None and not 0 < options.learning_rate <= 1:
        raise InputError("`learning_rate` must be above 0, and at most 1.")
    if not 0 <= (options.hold_out or 0) <= 0.5:
        raise InputError("`hold_out` must be from 0 to 0.5.")
    return options


def ledger_time(time: datetime) -> datetime:
    """Return a time as the ledger keeps it: in UTC, with no zone attached."""
    if time.tzinfo is None:
        raise InputError(f"{time} has no time zone. Give it one, as with `tzinfo=datetime.UTC`.")
    return time.astimezone(UTC).replace(tzinfo=None)
