"""Training examples: the calls that a harness really made to its backbone, with the answers that it got."""

import base64
import json
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from gaft import Exchange, Run
from harvest.models.chat import ChatMessage, ChatRequest, Conversation, Decoding, Image
from harvest.models.ranking import ranking_request
from harvest.records import to_valid_utf8
from harvest.rollout.gateway.prompted_tools import with_tools_in_prompt
from harvest.rollout.gateway.relay import BAD_REQUEST, CHAT_ROUTES
from harvest.rollout.gateway.server import RerankRequest
from harvest_core.records import FrozenModel

RERANK_ROUTE = "/v1/rerank"
_NO_DECODING = Decoding(1)
_CUT_OFF = ("length", "max_tokens", "incomplete")
"""How each of the three chat APIs says that a reply reached its limit."""


class ImageFile(FrozenModel):
    path: Path


class Turn(FrozenModel):
    speaker: Literal["user", "assistant"]
    parts: tuple[str | ImageFile, ...]


class Example(FrozenModel):
    """A question and the answer to learn: a chat and its reply, or else options and the one chosen."""

    task_id: str
    rollout: str
    system: str = ""
    turns: tuple[Turn, ...] = ()
    reply: str = ""
    query: str = ""
    options: tuple[str, ...] = ()
    chosen: int = 0
    """An index into `options`."""
    complete: bool = True
    """Whether the model ends its turn after the answer."""
    advantage: float = 1.0
    """For GRPO: how much better its run was than the others of its group."""

    @property
    def answer(self) -> str:
        """What a chat model writes."""
        return str(self.chosen + 1) if self.options else self.reply

    @property
    def images(self) -> list[Path]:
        return [part.path for turn in self.turns for part in turn.parts if isinstance(part, ImageFile)]

    def to_request(self) -> ChatRequest:
        """Return the question as the gateway puts it to a chat model on this machine."""
        if self.options:
            return ranking_request(self.query, self.options, _NO_DECODING, constrained=True)
        turns = (
            ChatMessage(
                turn.speaker,
                tuple(p if isinstance(p, str) else Image(p.path.read_bytes()) for p in turn.parts),
            )
            for turn in self.turns
        )
        return ChatRequest(Conversation(self.system, tuple(turns)), _NO_DECODING)


def examples_of(
    run: Run, rollout: str, other_models: Collection[str] = (), *, with_refused: bool = False
) -> Iterator[Example]:
    """Yield an example for each answered call of the run to its backbone. `other_models` are not it.

    The calls of a turn that gave no action, or one that the environment refused, need `with_refused`.
    """
    refused = {step.turn for step in run.steps if step.error or not step.code}
    for step in run.steps:
        for exchange in step.exchanges if with_refused or step.turn not in refused else ():
            blank = Example(task_id=run.task_id, rollout=rollout)
            try:
                if exchange.error or json.loads(exchange.request).get("model") in other_models:
                    continue
                if exchange.route == RERANK_ROUTE:
                    example = _with_ranking(blank, exchange, step.text)
                else:
                    example = _with_chat(blank, exchange, run.path)
            except BAD_REQUEST:  # a route or a request that a model on this machine could not be given
                continue
            if example:
                yield example


def _with_ranking(blank: Example, exchange: Exchange, said: str) -> Example | None:
    """The chosen option is the one that the agent names, as it may overrule the ranking; else the first."""
    asked = RerankRequest.model_validate(json.loads(exchange.request))
    options = tuple(map(to_valid_utf8, asked.documents))
    if len(set(options)) < 2:
        return None
    order = [result["index"] for result in json.loads(exchange.reply)["results"]]
    chosen = next((index for index in order if options[index] == said), order[0])
    return blank.model_copy(
        update={"query": to_valid_utf8(asked.query), "options": options, "chosen": chosen}
    )


def _with_chat(blank: Example, exchange: Exchange, folder: Path) -> Example | None:
    def with_paths_as_images(node: dict[str, Any]) -> dict[str, Any]:
        """A stored request names its images' files. The APIs' readers want base64, so encode each path."""
        for key in node.keys() & {"url", "image_url", "data"}:
            if isinstance(name := node[key], str) and name in files:
                node[key] = base64.b64encode(os.fsencode(folder.absolute() / name)).decode()
        return node

    files = {path.name for path in folder.iterdir()}
    request, answer = (
        json.loads(exchange.request, object_hook=with_paths_as_images),
        json.loads(exchange.reply),
    )
    if request.get("previous_response_id") or request.get("thread"):  # the provider has the earlier turns
        return None
    question = with_tools_in_prompt(CHAT_ROUTES[exchange.route].parse_request(request, _NO_DECODING))
    conversation = replace(question.conversation, system=question.system)
    turns = tuple(Turn(speaker=turn.speaker, parts=_stored_parts(turn.parts)) for turn in conversation.turns)
    ending = answer["choices"][0]["finish_reason"] if "choices" in answer else answer.get("stop_reason")
    known = {
        "system": to_valid_utf8(conversation.system),
        "turns": turns,
        "reply": _reply_text(exchange),
        "complete": (ending or answer.get("status")) not in _CUT_OFF,
    }
    example = blank.model_copy(update=known)
    return example if example.reply and all(path.is_file() for path in example.images) else None


def _stored_parts(parts: Sequence[str | Image]) -> tuple[str | ImageFile, ...]:
    return tuple(
        to_valid_utf8(part) if isinstance(part, str) else ImageFile(path=Path(part.data.decode()))
        for part in parts
    )


def _reply_text(exchange: Exchange) -> str:
    """Return the reply with its tool calls as text, in the form that the gateway reads from a local model."""
    if not exchange.calls or "<tool_call>" in exchange.text:
        return exchange.text
    calls = json.loads(exchange.calls)
    written = [
        json.dumps({"name": call["name"], "arguments": call["input"]}, ensure_ascii=False)
        for call in (calls if isinstance(calls, list) else [calls])
    ]
    return "\n".join([exchange.text, *(f"<tool_call>\n{call}\n</tool_call>" for call in written)]).strip()
