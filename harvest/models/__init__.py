"""The model seam. A SPEC is `PROVIDER:NAME`, the provider a short name or the dotted path of a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from harvest.config import ModelSettings
from harvest.errors import InputError
from harvest.importing import load_class
from harvest_core.old_names import keep_old_names

PROVIDERS = {
    "anthropic": "harvest.models.anthropic.AnthropicModel",
    "openai": "harvest.models.openai.OpenAIModel",
    "local": "harvest.models.local.LocalModel",
    "handoff": "harvest.models.handoff.HandoffModel",
}


class Model(Protocol):
    """Built from NAME. Building is cheap: weights and connections wait for the first call."""

    def fingerprint(self) -> str:
        """What is really served under the name. A new value starts a new epoch."""


@dataclass(frozen=True)
class Ranking:
    scores: tuple[float, ...]
    input_tokens: int


@runtime_checkable
class RankingModel(Protocol):
    def rank(self, query: str, documents: Sequence[str]) -> Ranking:
        """A logit for each document, in the order given. Safe to call from several threads."""


@runtime_checkable
class Configurable(Protocol):
    def configure(self, settings: ModelSettings, folder: Path) -> None:
        """Called once, before any call. Paths in NAME are relative to the folder."""


def open_model(spec: str, settings: ModelSettings | None = None, folder: Path = Path()) -> Model:
    provider, _, name = spec.partition(":")
    if not name:
        raise InputError(f"{spec!r} is not a model. Write PROVIDER:NAME, with one of {', '.join(PROVIDERS)}.")
    model: Model = load_class(provider, PROVIDERS, "model provider")(name)
    if isinstance(model, Configurable):
        model.configure(settings or ModelSettings(), folder)
    return model


keep_old_names(__name__)
