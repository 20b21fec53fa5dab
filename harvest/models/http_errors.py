"""Reads a model service's HTTP error, to tell a bad request from a problem with the account or settings.

Some servers echo the request in their errors, so the error's code and `param` are read first. Its message
is searched only for the services' own phrases, and only outside what it quotes.
"""

import contextlib
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from json import JSONDecoder

_NO_CREDIT_CODE = re.compile(r"insufficient_quota|credit_balance\w+|billing_\w+|\w+_(spend|usage)_limit\w+")
_NO_CREDIT = re.compile(
    r"(?i)credit balance is too low|reached your specified (workspace )?API usage limits|insufficient_quota"
)
_SETTING_PARAM = re.compile(r"model|temperature|top_p|[\w.]*effort|max_\w*tokens")
_BAD_SETTING = re.compile(
    r"(^|[.:-] )\W?(temperature|effort)\W?(:| (is|must|may|should|and|does|cannot) )"
    r"|(^invalid|parameters?|value|argument|supports?( the)?)\W+(temperature|effort)"
    r"($|[^\w ]| (parameter|level|value|is)\b)"
    r"|\b(top_p|\w+[._]effort|model_not_found)\b|(invalid|unknown) model\b"
    r"|max_\w*tokens\W+(is too large|\d+ (>|cannot be greater))",
    re.IGNORECASE,
)
# Quoted text of several words, and all from the first `input` of a pydantic error on.
_ECHO = re.compile(r"""(?<!\w)(['"`])[^'"`\s]*+\s.*?\1(?!\w)|['"]input['"]: .*""", re.DOTALL)
_BEFORE_NESTED_ERROR = re.compile(r"""[^'"{]+(?=\{\s*("type":\s*"error",\s*)?"error":)""")
MAX_MESSAGE_CHARS = 4000


@dataclass(frozen=True)
class ServiceError:
    """The fields of an error's body, in the form that OpenAI, Anthropic, vLLM and llama.cpp share."""

    codes: tuple[str, ...]
    param: str | None
    message: str
    """Without what it quotes."""

    @classmethod
    def parse(cls, body: str) -> "ServiceError":
        error: object = body
        with contextlib.suppress(ValueError, RecursionError):
            error = JSONDecoder().raw_decode(body.lstrip())[0]
        if isinstance(error, dict):
            error = error.get("error") or error.get("detail") or error
        fields = error if isinstance(error, dict) else {"message": error}
        match fields:
            case {"metadata": {"raw": str(inner)}}:  # OpenRouter passes on its provider's error
                return cls.parse(inner)
            case {"message": str(text)} if prefix := _BEFORE_NESTED_ERROR.match(text):
                return cls.parse(text[prefix.end() :])  # and so does LiteLLM, within its message
        codes = tuple(str(fields.get(key)) for key in ("code", "type"))
        message = _ECHO.sub("", str(fields.get("message"))[:MAX_MESSAGE_CHARS])
        return cls(codes, str(fields["param"]) if fields.get("param") else None, message)

    @property
    def is_out_of_credit(self) -> bool:
        return any(map(_NO_CREDIT_CODE.fullmatch, self.codes)) or bool(_NO_CREDIT.search(self.message))

    @property
    def blames_settings(self) -> bool:
        """Whether the model's name or decoding is at fault, which Harvest sets and no harness can change."""
        if "maximum context length" in self.message:  # vLLM names max_tokens when a prompt is too long
            return False
        if self.param:
            return bool(_SETTING_PARAM.fullmatch(self.param.removeprefix("body.")))
        return "model_not_found" in self.codes or bool(_BAD_SETTING.search(self.message))


def retry_after_seconds(headers: Mapping[str, str]) -> float:
    """Return the wait that a Retry-After header asks for, as a number or a date, or else 0."""
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return seconds if math.isfinite(seconds := float(value)) else 0
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
