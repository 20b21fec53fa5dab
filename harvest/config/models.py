"""Settings for the backbone, the roles, the judge, and what they may cost."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, SerializerFunctionWrapHandler, field_validator, model_serializer

from harvest.config.types import ModelSpec, PathText, RoleSpec
from harvest_core.records import FrozenModel

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[!-~]([ -~]*[!-~])?$")]

_OWN_SETTINGS = {
    **{name: name for name in ("model", "temperature", "top_p", "max_tokens", "effort")},
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens"),
    "reasoning_effort": "effort",
}
_NOT_PINNABLE = ("messages", "input", "system", "instructions", "tools", "stream", "seed")


class PinnedSettings(FrozenModel):
    """A model that a harness calls, and the decoding that the gateway holds it to."""

    model: ModelSpec
    temperature: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int = Field(default=4096, ge=1)
    effort: str | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """Other fields of a request to pin, as the model's own API names them."""

    @field_validator("extra")
    @classmethod
    def _require_pinnable(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in extra:
            if name in _OWN_SETTINGS:
                raise ValueError(
                    f"{name} has a setting of its own, so set {_OWN_SETTINGS[name]} beside extra"
                )
            if name in _NOT_PINNABLE:
                raise ValueError(f"{name} differs from call to call and cannot be pinned, so remove it")
        betas = extra.get("betas", [])
        if not (isinstance(betas, list) and all(isinstance(beta, str) for beta in betas)):
            raise ValueError("write betas as a list of strings")
        return extra

    @model_serializer(mode="wrap")
    def _leave_out_empty_extra(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Keep the form that harnesses are given, and that campaigns stored, before there was `extra`."""
        return {name: value for name, value in dump(self).items() if name != "extra" or value}


class BackboneSettings(PinnedSettings):
    grounding: PinnedSettings | None = None
    """A second frozen model, for a harness that has one find things on the screen."""
    constrain_ranking: bool = Field(default=False, exclude=True)
    """Constrain a local chat model's ranking reply to a list. The gateway does it; no harness is told."""

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        return (self.model, self.grounding.model) if self.grounding else (self.model,)


class RoleSettings(FrozenModel):
    analyst: RoleSpec = RoleSpec("builtin")
    clusterer: RoleSpec = RoleSpec("builtin")
    engineer: RoleSpec = RoleSpec("builtin")
    validator: RoleSpec = RoleSpec("builtin")
    pictures: bool = Field(default=True, strict=True)
    """Whether the models that play a role are shown screenshots."""

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        """The models that play a role."""
        roles = self.analyst, self.clusterer, self.engineer, self.validator
        return tuple(role.model for role in roles if role.model)


class ModelSettings(FrozenModel):
    """How one model is reached. `max_tokens` and `effort` are for roles; [backbone] has its own."""

    base_url: str | None = Field(default=None, pattern=r"^https?://[^\s/]")
    key_variable: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Sent with every request, such as anthropic-workspace-id."""
    api: Literal["responses", "chat"] | None = None
    max_tokens: int = Field(default=16_000, ge=1)
    effort: str | None = None
    concurrency: int = Field(default=8, ge=1)
    timeout_seconds: Seconds = 600
    """For one try."""
    deadline_seconds: Seconds = 1800
    """For one call, with all its tries."""
    executable: PathText | None = None
    """The engine's program, for `vllm:` and `llamacpp:`."""
    arguments: tuple[PathText, ...] = ()
    """Added to the engine's command line."""


class Price(FrozenModel):
    """Dollars for a million tokens. Cached input costs as much as other input unless it is given."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class BudgetSettings(FrozenModel):
    dollars: Amount | None = None
    rollouts: int | None = Field(default=None, ge=0, strict=True)
    hours: Amount | None = None


class JudgeSettings(FrozenModel):
    """The [judge] table: the model that scores tasks which have no verifier."""

    model: ModelSpec | None = None
    """Without one, the campaign has no judge."""
    kind: Literal["single", "seeking"] = "seeking"
    calibration: PathText = "calibration.json"
    failure_recall: float = Field(default=0.8, ge=0, lt=1, strict=True)
    """The lower 95% bound of the judge's measured failure recall must be above this."""
    tasks: tuple[str, ...] = ()
    """Patterns of DOMAIN/TASK. The judge scores these, and those whose own file asks for it."""

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        return () if self.model is None else (self.model,)
