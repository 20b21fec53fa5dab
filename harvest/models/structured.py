"""`Asks` over any chat provider: replies are checked, repaired, and stored so that none is bought twice."""

import copy
import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from harvest.errors import BadReplyError, InputError
from harvest.models.chat import (
    ChatMessage,
    ChatModel,
    ChatRequest,
    Conversation,
    Decoding,
    Reply,
    ResponseModel,
    TextReply,
)
from harvest.models.client import MeteredClient
from harvest.models.prices import request_token_bound
from harvest.records import digest, to_valid_utf8
from ledger.calls import CallTags, ModelCall
from ledger.reader import LedgerReader
from ledger.records import Usage

MAX_REPLIES = 3
"""The first, and two repairs."""
MAX_PROBLEMS_NAMED = 12


class StructuredClient:
    def __init__(
        self,
        line: MeteredClient,
        ledger: LedgerReader,
        role: str,
        attempt: Callable[[], int | None] = lambda: None,
    ) -> None:
        if not isinstance(line.model, ChatModel):
            raise InputError(f"{line.spec} cannot chat, so it cannot be the {role}. Choose a chat model.")
        self._line, self._model, self._role, self._attempt = line, line.model, role, attempt
        self._ledger = ledger
        self._asking: dict[str, threading.Lock] = {}
        self._asked: set[str] = set()

    def apart(self) -> "StructuredClient":
        """The same in all but its `usage`."""
        other = copy.copy(self)
        other._asked = set()
        return other

    def usage(self) -> Usage:
        """What the replies that it gave have cost, whenever they were bought."""
        calls = [call for key in self._asked for call in self._ledger.read(ModelCall, question=key)]
        known = [call.dollars for call in calls if call.dollars is not None]
        return Usage(
            calls=len(calls),
            input_tokens=sum(call.tokens.input for call in calls),
            output_tokens=sum(call.tokens.output for call in calls),
            dollars=sum(known) if len(known) == len(calls) else None,
        )

    def ask(self, conversation: Conversation, shape: type[ResponseModel]) -> ResponseModel:
        settings = self._line.settings
        decoding = Decoding(settings.max_tokens, effort=settings.effort)
        if issubclass(shape, TextReply):
            question = ChatRequest(conversation, replace(decoding, temperature=shape.temperature))
        else:
            question = ChatRequest(conversation, decoding, shape.model_json_schema())
        key = digest(*self._line.source(), question.system, [_content(turn) for turn in conversation.turns])
        self._asked.add(key)
        with self._asking.setdefault(key, threading.Lock()):
            calls = self._ledger.read(ModelCall, question=key)
            stored = [Reply(call.reply or "", call.ending) for call in calls if call.ending]
            if stored and not isinstance(answer := read_reply(stored[-1], shape), str):
                return answer
            return self._converse(question, shape, key, stored)

    def _converse(
        self, question: ChatRequest, shape: type[ResponseModel], key: str, stored: list[Reply]
    ) -> ResponseModel:
        """Goes on from a repair that was interrupted. After one that failed, it starts afresh."""
        first = len(stored) - len(stored) % MAX_REPLIES
        for number in range(first, first + MAX_REPLIES):
            if number < len(stored):
                reply = stored[number]
            else:
                question = replace(question, name=f"{self._role}-{key[:12]}-{number + 1}")
                purpose = CallTags(role=self._role, attempt=self._attempt(), question=key)
                send = partial(self._model.chat, question)
                reply = self._line.call(purpose, request_token_bound(question), send).reply
            if not isinstance(answer := read_reply(reply, shape), str):
                return answer
            said = to_valid_utf8(reply.text).strip() or "(nothing)"
            whole = "reply" if question.schema is None else "JSON object"
            repair = f"That reply cannot be used. {answer}\nSend the whole {whole} again, and nothing else."
            question = replace(question, conversation=question.conversation.after(said, repair))
        advice = {
            "cut_off": f'Raise max_tokens under [models."{self._line.spec}"].',
            "refused": f"Choose another model as the {self._role}, or reword its prompt.",
        }.get(reply.ending, "Run again to ask afresh, or choose a stronger model.")
        raise BadReplyError(
            f"{self._line.spec} gave the {self._role} no usable reply in {MAX_REPLIES} tries. "
            f"The last: {answer} {advice}"
        )


def read_reply(reply: Reply, shape: type[ResponseModel]) -> ResponseModel | str:
    """The answer, or what is wrong with the reply."""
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
    for text in json_objects(to_valid_utf8(reply.text)):
        try:
            return shape.model_validate_json(text)
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, each['loc'])) or 'the object'}: {each['msg']}"
                for each in error.errors()[:MAX_PROBLEMS_NAMED]
            ]
            problem = f"It does not fit the schema: {'; '.join(problems)}."
    return problem


def json_objects(text: str) -> list[str]:
    """The outermost objects, last first: a server that ignores schemas wraps its answer in prose."""
    if not text.lstrip().startswith("{"):
        text = text.rpartition("</think>")[2]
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


def _content(turn: ChatMessage) -> list[object]:
    parts = [
        part if isinstance(part, str) else [hashlib.sha256(part.data).hexdigest()] for part in turn.parts
    ]
    return [turn.speaker, *parts]
