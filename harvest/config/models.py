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
    """The model, as `PROVIDER:NAME`."""
    temperature: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    """Replaces the temperature that the harness asks for."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """If set, replaces the harness's `top_p`."""
    max_tokens: int = Field(default=4096, ge=1)
    """Replaces the harness's limit on a reply. Thinking counts toward it."""
    effort: str | None = None
    """If set, replaces the harness's reasoning effort."""
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """Other fields of a request to pin, as the model's API names them. `betas` add to the harness's."""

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
    """A second frozen model, which finds things on the screen."""
    constrain_ranking: bool = Field(default=False, exclude=True)
    """Let a `local:`, `vllm:` or `llamacpp:` chat model answer a ranking only with a list, which is
    quicker."""

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        return (self.model, self.grounding.model) if self.grounding else (self.model,)


class RoleSettings(FrozenModel):
    analyst: RoleSpec = RoleSpec("builtin")
    """Who explains failed runs: `builtin`, a model's `PROVIDER:NAME`, or the dotted path of a class."""
    clusterer: RoleSpec = RoleSpec("builtin")
    """Who groups findings into failure modes. It takes the same values."""
    engineer: RoleSpec = RoleSpec("builtin")
    """Who writes patches. It also takes `command:` and the command of an outside coding agent."""
    validator: RoleSpec = RoleSpec("builtin")
    """Who assesses predictions. It takes the same values as `analyst`."""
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
    """The server's address, in place of the SDK's variable. It gets no key but that of `key_variable`."""
    key_variable: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The name of the environment variable that holds the key, in place of the SDK's."""
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Sent with every request, such as `anthropic-workspace-id`."""
    api: Literal["responses", "chat"] | None = None
    """For `openai:`. By default `responses` at OpenAI, and `chat` elsewhere."""
    max_tokens: int = Field(default=16_000, ge=1)
    """The limit on a role's reply. Thinking counts toward it."""
    effort: str | None = None
    """A role's reasoning effort. By default, the provider's."""
    concurrency: int = Field(default=8, ge=1)
    """Calls at once. If unset, `local:` and `vllm:` take 32, and `llamacpp:` 4, or 16 with an NVIDIA GPU."""
    timeout_seconds: Seconds = 600
    """For one try. If unset, it grows to a second for each 35 of `max_tokens`."""
    deadline_seconds: Seconds = 1800
    """For one call with all its tries. If unset, it allows at least one whole try."""
    executable: PathText | None = None
    """The engine's program, for `vllm:` and `llamacpp:`."""
    arguments: tuple[PathText, ...] = ()
    """Added to the engine's command line, after Harvest's own. Most start a new epoch when they change."""


class Price(FrozenModel):
    """Dollars for a million tokens. Cached input costs as much as other input unless it is given."""

    input: Amount
    """Dollars for a million input tokens."""
    output: Amount
    """Dollars for a million output tokens."""
    cache_read: Amount | None = None
    """For input that is read from the cache. By default, as `input`."""
    cache_write: Amount | None = None
    """For input that is written to the cache. By default, as `input`."""


class BudgetSettings(FrozenModel):
    dollars: Amount | None = None
    """The cap on the campaign's model calls, over all resumes and the sealed test."""
    rollouts: int | None = Field(default=None, ge=0, strict=True)
    """The cap on live episodes, with those that end in a fault. Reused and replayed runs are free."""
    hours: Amount | None = None
    """The cap on the time that commands work on the campaign."""


class JudgeSettings(FrozenModel):
    """The [judge] table: the model that scores tasks which have no verifier."""

    model: ModelSpec | None = None
    """The model that scores tasks which have no verifier. Another judge starts a new epoch."""
    kind: Literal["single", "seeking"] = "seeking"
    """`seeking` reads the whole run in many calls. `single` sees the last five frames in one."""
    calibration: PathText = "calibration.json"
    """The file that `harvest judge --calibrate` wrote."""
    failure_recall: float = Field(default=0.8, ge=0, lt=1, strict=True)
    """The lower 95% bound of the judge's measured failure recall must be above this."""
    tasks: tuple[str, ...] = ()
    """Patterns of `DOMAIN/TASK`. The judge scores these, and those whose own file asks for it."""

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        return () if self.model is None else (self.model,)
