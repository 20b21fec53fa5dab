"""Asks any chat model for replies of a given schema. They are validated, repaired and stored for reuse."""

import contextlib
import copy
import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from harvest.errors import BadReplyError, InputError, ModelError
from harvest.models.chat import (
    ChatModel,
    ChatRequest,
    Conversation,
    Decoding,
    Image,
    Reply,
    ResponseModel,
    TextReply,
)
from harvest.models.client import MeteredClient
from harvest.models.prices import request_token_bound
from harvest.progress import note
from harvest.records import digest, to_valid_utf8
from ledger.calls import CallTags, ModelCall
from ledger.reader import LedgerReader
from ledger.records import Usage

MAX_REPLIES = 3
"""The first, and two repairs."""
MAX_PROBLEMS_NAMED = 12
CACHE_SECONDS = 300
MIN_CACHED_CHARS = 4000
"""Providers keep a prompt for about five minutes after its last use, and none under 1,024 tokens."""


class StructuredClient:
    """A StructuredModel for one role, which calls a MeteredClient and pays for no reply twice."""

    def __init__(
        self, client: MeteredClient, ledger: LedgerReader, role: str, attempt: Callable[[], int | None]
    ) -> None:
        if not isinstance(client.model, ChatModel):
            raise InputError(f"{client.spec} cannot chat, so it cannot be the {role}. Choose a chat model.")
        self.client, self._model, self._role, self._attempt = client, client.model, role, attempt
        self._ledger = ledger
        self._refuses_temperature = threading.Event()
        self._request_locks: dict[str, threading.Lock] = {}
        self._request_keys: set[str] = set()
        self._cache_locks: dict[str, threading.Lock] = {}
        self._cached_until: dict[str, float] = {}

    def with_own_usage(self) -> "StructuredClient":
        """Return a copy whose `usage` counts only the requests made through that copy."""
        other = copy.copy(self)
        other._request_keys = set()
        return other

    def usage(self) -> Usage:
        """Return what the replies that this client gave have cost, including those that it reused."""
        calls = [call for key in self._request_keys for call in self._ledger.read(ModelCall, question=key)]
        known = [call.dollars for call in calls if call.dollars is not None]
        return Usage(
            calls=len(calls),
            input_tokens=sum(call.tokens.input for call in calls),
            output_tokens=sum(call.tokens.output for call in calls),
            dollars=sum(known) if len(known) == len(calls) else None,
        )

    def ask(self, conversation: Conversation, shape: type[ResponseModel]) -> ResponseModel:
        settings = self.client.settings
        decoding = Decoding(settings.max_tokens, effort=settings.effort)
        if issubclass(shape, TextReply):
            decoding = replace(decoding, temperature=shape.temperature)
            request = ChatRequest(conversation, decoding, cached_blocks=1)  # nothing follows a text reply
        else:
            request = ChatRequest(conversation, decoding, shape.model_json_schema())
        messages = [[turn.speaker, *map(_hash_if_image, turn.parts)] for turn in conversation.turns]
        key = digest(*self.client.reply_cache_key(), request.system, messages)
        self._request_keys.add(key)
        with self._request_locks.setdefault(key, threading.Lock()):
            calls = self._ledger.read(ModelCall, question=key)
            stored = [Reply(call.reply or "", call.ending) for call in calls if call.ending]
            if stored and not isinstance(answer := parse_answer(stored[-1], shape), str):
                return answer
            return self._ask_with_repairs(request, shape, key, stored)

    def _ask_with_repairs(
        self, request: ChatRequest, shape: type[ResponseModel], key: str, stored: list[Reply]
    ) -> ResponseModel:
        """Ask until a reply validates. An interrupted repair is resumed, and a failed one starts afresh."""
        first = len(stored) - len(stored) % MAX_REPLIES
        for number in range(first, first + MAX_REPLIES):
            if number < len(stored):
                reply = stored[number]
            else:
                request = replace(request, name=f"{self._role}-{key[:12]}-{number + 1}")
                tags = CallTags(role=self._role, attempt=self._attempt(), question=key)
                send = partial(self._chat, request)
                with self._after_cache_is_filled(request.system):
                    reply = self.client.call(tags, request_token_bound(request), send).reply
            if not isinstance(answer := parse_answer(reply, shape), str):
                return answer
            previous = to_valid_utf8(reply.text).strip() or "(nothing)"
            whole = "reply" if request.schema is None else "JSON object"
            repair = f"That reply cannot be used. {answer}\nSend the whole {whole} again, and nothing else."
            request = replace(request, conversation=request.conversation.after(previous, repair))
        advice = {
            "cut_off": f'Raise max_tokens under [models."{self.client.spec}"].',
            "refused": f"Choose another model as the {self._role}, or reword its prompt.",
        }.get(reply.ending, "Run again to ask afresh, or choose a stronger model.")
        raise BadReplyError(
            f"{self.client.spec} gave the {self._role} no usable reply in {MAX_REPLIES} tries. "
            f"The last: {answer} {advice}"
        )

    @contextlib.contextmanager
    def _after_cache_is_filled(self, system: str) -> Iterator[None]:
        """Let the first call with a system prompt go alone, as calls sent together all miss the cache."""
        price = self.client.price
        pays = price and price.cache_read is not None and price.cache_read < price.input
        with contextlib.ExitStack() as alone:
            if pays and len(system) >= MIN_CACHED_CHARS:
                alone.enter_context(self._cache_locks.setdefault(system, threading.Lock()))
                if time.monotonic() < self._cached_until.get(system, 0):
                    alone.close()
            try:
                yield
            finally:
                self._cached_until[system] = time.monotonic() + CACHE_SECONDS

    def _chat(self, request: ChatRequest, seconds: float) -> Reply:
        """Make one try. A temperature is only a preference here, and newer models refuse any."""
        if request.decoding.temperature is not None and not self._refuses_temperature.is_set():
            try:
                return self._model.chat(request, seconds)
            except ModelError as error:
                if "temperature" not in error.complaint:
                    raise
            if not self._refuses_temperature.is_set():
                self._refuses_temperature.set()
                note(f"  {self.client.spec} takes no temperature, so the {self._role} uses its default.")
        decoding = replace(request.decoding, temperature=None)
        return self._model.chat(replace(request, decoding=decoding), seconds)


def parse_answer(reply: Reply, shape: type[ResponseModel]) -> ResponseModel | str:
    """Return the reply as an instance of `shape`, or else a sentence that says what is wrong with it."""
    if reply.ending == "refused":
        return "It was a refusal."
    if issubclass(shape, TextReply):
        try:
            return shape.model_validate({"text": to_valid_utf8(reply.text).rpartition("</think>")[2].strip()})
        except ValidationError as error:
            return str(error.errors()[0].get("ctx", {}).get("error", "It is empty."))
    if reply.ending == "cut_off":
        return "It was cut off at the limit on length, so it must be shorter."
    problem = "It holds no complete JSON object."
    for text in find_json_objects(to_valid_utf8(reply.text)):
        try:
            return shape.model_validate_json(text)
        except ValidationError as error:
            named = error.errors()[:MAX_PROBLEMS_NAMED]
            problems = [f"{'.'.join(map(str, each['loc'])) or 'the object'}: {each['msg']}" for each in named]
            problem = f"It does not fit the schema: {'; '.join(problems)}."
    return problem


def find_json_objects(text: str) -> list[str]:
    """Return the outermost JSON objects, last first. A server that ignores schemas wraps them in prose."""
    if not text.lstrip().startswith("{"):
        text = text.split("</think>", 1)[-1]  # the first, since the answer may quote the tag
    found: list[str] = []
    start = text.find("{")
    while start >= 0:
        try:
            end = json.JSONDecoder().raw_decode(text, start)[1]
            found.insert(0, text[start:end])
        except (ValueError, RecursionError):
            if text[start + 1 :].lstrip().startswith('"'):
                return []  # a broken object, whose inner ones must not pass for the answer
            end = start + 1
        start = text.find("{", end)
    return found


def _hash_if_image(part: str | Image) -> str | list[str]:
    return part if isinstance(part, str) else [hashlib.sha256(part.data).hexdigest()]
