"""What `anthropic:` and `openai:` share: one try through an SDK, and what its failure means."""

import abc
import contextlib
import functools
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from time import time
from typing import Any

from harvest.config import ModelSettings
from harvest.errors import InputError, ModelError, RejectedError, TransientError
from harvest.models.chat import ChatRequest, Decoding, Reply
from harvest.models.dialects import Dialect, Json
from harvest.models.keys import read_key, redact_credentials, redact_keys

MAX_ERROR_CHARS = 600
LOOKUP_SECONDS = 30

_NO_CREDIT = re.compile(r"credit balance|billing|insufficient_quota|usage limit", re.IGNORECASE)
_OUR_SETTINGS = re.compile(
    r"temperature|top_p|effort|model_not_found|(invalid|unknown) model|max_\w*tokens\W+(is too large|\d+ >)",
    re.IGNORECASE,
)
_SCHEMA = re.compile(
    r"schema|response_format|output_config|text\.format|structured output|grammar", re.IGNORECASE
)


class HttpProvider(abc.ABC):
    provider: str
    prefix = ""
    """What the SDK's base URL lacks of /v1."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._refused_schemas: set[str] = set()

    def configure(self, settings: ModelSettings, folder: Path) -> None:
        self._settings, usual = settings, self.provider.upper()
        self._base_url = settings.base_url or read_url(f"{usual}_BASE_URL")
        self._variable = settings.key_variable or f"{usual}_API_KEY"
        # The provider's key is never sent to a server that only this model uses.
        keyless = settings.base_url and not settings.key_variable
        self._key = None if keyless else read_key(self._variable)
        if self._key is None and (settings.key_variable or self._base_url is None):
            raise InputError(f"{self.provider}:{self.name} needs a key. Set {self._variable}.")
        if self._key and not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self._variable} holds characters that no key has. Set it again.")

    @property
    @abc.abstractmethod
    def sdk(self) -> Any: ...

    @property
    @abc.abstractmethod
    def dialect(self) -> Dialect:
        """The one that questions are put in."""

    @abc.abstractmethod
    def speaks(self, dialect: Dialect) -> bool: ...

    def pin_settings(self, dialect: Dialect, request: Json, decoding: Decoding) -> Json:
        return dialect.pin_settings(request, self.name, decoding)

    def chat(self, question: ChatRequest, seconds: float) -> Reply:
        schema = json.dumps(question.schema)
        if schema in self._refused_schemas:
            question = ChatRequest(replace(question.conversation, system=question.system), question.decoding)
        request = self.pin_settings(self.dialect, self.dialect.build_request(question), question.decoding)
        try:
            reply = self.send(self.dialect, request, {}, seconds)
        except RejectedError as error:
            if question.schema is None or not _SCHEMA.search(str(error)):
                raise
            self._refused_schemas.add(schema)  # the prompt still holds it, and the reply is still checked
            return self.chat(question, seconds)
        # A server may call a reply complete although it stopped at the limit.
        full = reply.tokens is not None and reply.tokens.output >= question.decoding.max_tokens
        return replace(reply, ending="cut_off") if full and reply.ending == "complete" else reply

    def send(self, dialect: Dialect, request: Json, headers: Mapping[str, str], seconds: float) -> Reply:
        # Half a surrogate pair, as text from a screen may hold, cannot be sent.
        body = json.loads(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
        with self._explaining():
            options = {"timeout": seconds, "headers": headers}
            text = self._client.post(self.prefix + dialect.path, cast_to=str, body=body, options=options)
        text = redact_keys(text)
        try:
            return dialect.parse_reply(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise TransientError(f"The server's reply is malformed: {text[:200]!r}", billed=True) from None

    def _look_up(self, path: str) -> Json:
        """Empty if the server does not describe its models, or not to this key."""
        client = self._client.with_options(max_retries=2, timeout=LOOKUP_SECONDS)
        with self._explaining():
            try:
                found = json.loads(redact_keys(client.get(self.prefix + path, cast_to=str)))
            except ValueError:
                return {}
            except self.sdk.APIStatusError as error:
                if error.status_code not in (400, 403, 404, 405, 501):
                    raise
                return {}
        return found if isinstance(found, dict) else {}

    @functools.cached_property
    def _client(self) -> Any:
        return self.sdk.Client(api_key=self._key or "none", base_url=self._base_url, max_retries=0)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        """The SDK's errors are left behind, as they hold the request with its key."""
        try:
            yield
        except self.sdk.APIStatusError as error:
            raise self._meaning(error.status_code, error.response.text, error.response.headers) from None
        except self.sdk.APIConnectionError as error:
            cause = type(error.__cause__).__name__
            message = redact_credentials(f"No reply from {self._client.base_url}: {cause}: {error.__cause__}")
            raise TransientError(message, billed=cause not in ("ConnectError", "ConnectTimeout")) from None

    def _meaning(self, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
        spec = f"{self.provider}:{self.name}"
        if status == 401:  # the body may quote a part of the key
            fix = f"Check {self._variable}" if self._key else f'Set key_variable under [models."{spec}"]'
            return ModelError(f"The key for {spec} was refused (HTTP 401). {fix}.")
        said = f"HTTP {status}: {redact_credentials(body)[:MAX_ERROR_CHARS]}"
        if status == 402 or "insufficient_quota" in body or (status == 400 and _NO_CREDIT.search(body)):
            return ModelError(f"The account behind {spec} has no credit left. Add some. {said}")
        if status in (408, 409, 429) or status >= 500:
            return TransientError(said, billed=status in (504, 524), retry_after=retry_after(headers))
        if status in (400, 413, 422) and not _OUR_SETTINGS.search(body):
            return RejectedError(f"{spec} rejected the request. {said}")
        return ModelError(f"{spec} cannot be used. Check its name, base URL and decoding settings. {said}")


def retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return seconds if math.isfinite(seconds := float(value)) else 0
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time()
    return 0


def read_url(variable: str) -> str | None:
    url = os.environ.get(variable, "").strip()
    if url and not url.startswith(("http://", "https://")):
        raise InputError(f"{variable} is not a URL. Begin it with http:// or https://, or unset it.")
    return url or None
