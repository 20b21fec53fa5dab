"""The only way from a harness to its models. It pins each one and its decoding, and meters every call."""

import contextlib
import json
import math
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus
from typing import Any, Self

from pydantic import BaseModel

from gaft import Exchange
from harvest.config import BackboneSettings
from harvest.config.models import PinnedSettings
from harvest.errors import HarvestError, ModelError, RejectedError
from harvest.masking import Masker
from harvest.models import Ranking, RankingModel
from harvest.models.chat import ChatModel, Decoding, Reply
from harvest.models.client import MeteredClient
from harvest.models.dialects import Dialect
from harvest.models.keys import redact_credentials
from harvest.models.prices import FREE, cost_of, request_token_bound, token_upper_bound
from harvest.models.ranking import ranking_request, read_ranking
from harvest.process.scratch import temporary_folder
from harvest.rollout.gateway import exchanges
from harvest.rollout.gateway.client import EpisodeRegistration, EpisodeUsage, GatewayAddress
from harvest.rollout.gateway.endpoint import Post, RefusedError, Server
from harvest.rollout.gateway.relay import ROUTES, as_stream, prepare
from ledger.calls import CallTags, Tokens
from ledger.records import Usage

GROUNDING_PREFIX = "/grounding"
MAX_WAITING_CHARACTERS = 256_000_000
"""In the requests that an episode's worker has yet to collect. Further ones are kept without their text."""


class RerankRequest(BaseModel):
    query: str
    documents: list[str]
    top_n: int | None = None

    def answer(self, scores: Sequence[float], tokens: int) -> Any:
        order = sorted(range(len(scores)), key=lambda index: -scores[index])[: self.top_n]
        return {
            "results": [{"index": index, "relevance_score": scores[index]} for index in order],
            "usage": {"total_tokens": tokens},
        }


@dataclass(frozen=True)
class _Pinned:
    role: str
    line: MeteredClient
    settings: PinnedSettings

    @property
    def title(self) -> str:
        return "grounding model" if self.role == "grounding" else self.role

    @property
    def names(self) -> tuple[str, str]:
        return self.settings.model, self.settings.model.partition(":")[2]

    def purpose(self, episode: "_RegisteredEpisode") -> CallTags:
        return CallTags(role=self.role, rollout=episode.rollout)

    def decoding(self, episode: "_RegisteredEpisode") -> Decoding:
        pins, seed = self.settings, episode.random.getrandbits(31)
        return Decoding(pins.max_tokens, pins.temperature, pins.top_p, pins.effort, seed)


@dataclass
class _RegisteredEpisode:
    rollout: str
    random: random.Random
    calls_left: int
    exchanges: list[Exchange] | None = None
    """None if nobody will collect them."""
    usage: Usage = field(default_factory=Usage)
    fault: str | None = None
    in_flight: int = 0
    busy_since: float = 0.0
    waited_seconds: float = 0.0

    def reading(self) -> EpisodeUsage:
        waited = self.waited_seconds + (time.monotonic() - self.busy_since if self.in_flight else 0)
        return EpisodeUsage(
            usage=self.usage, fault=self.fault, waited_seconds=waited, busy=self.in_flight > 0
        )

    def keep(self, exchange: Exchange) -> None:
        if self.exchanges is not None:
            full = sum(len(each.request) for each in self.exchanges) > MAX_WAITING_CHARACTERS
            self.exchanges.append(replace(exchange, request="") if full else exchange)

    def charge(self, tokens: Tokens, dollars: float | None) -> None:
        used = self.usage
        self.usage = Usage(
            calls=used.calls + 1,
            input_tokens=used.input_tokens + tokens.input,
            output_tokens=used.output_tokens + tokens.output,
            dollars=None if dollars is None or used.dollars is None else used.dollars + dollars,
        )


class Gateway:
    """Serves HTTP on a Unix socket. Workers hold the token; a harness holds only its episode's key."""

    def __init__(
        self, line: MeteredClient, backbone: BackboneSettings, grounding: MeteredClient | None = None
    ) -> None:
        """`grounding` is the line to `backbone.grounding`. Without one, the backbone does that work too."""
        self._backbone = self._grounding = _Pinned("backbone", line, backbone)
        if backbone.grounding is not None:
            assert grounding is not None, "[backbone.grounding] needs a line of its own"
            self._grounding = _Pinned("grounding", grounding, backbone.grounding)
        self._constrained = backbone.constrain_ranking
        self._episodes: dict[str, _RegisteredEpisode] = {}
        self._lock = threading.Condition()
        self.on_step: Callable[[bytes], None] = lambda body: None
        """Hears the steps of judged episodes from workers."""
        self.mask = Masker()
        """Keeps the user's secrets out of every request."""

    def __enter__(self) -> Self:
        self._folder = temporary_folder()
        self.address = GatewayAddress(socket=f"{self._folder.name}/gateway", token=secrets.token_hex(16))
        self._server = Server(self.address.socket, self._answer)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()

    def _answer(self, post: Post) -> Any:
        if secrets.compare_digest(post.key.encode(), self.address.token.encode()):
            if post.path == "/step":
                self.on_step(post.body)
                return {}
            return self._control(post.path, EpisodeRegistration.model_validate_json(post.body))
        if (episode := self._episodes.get(post.key)) is None:
            raise RefusedError(HTTPStatus.UNAUTHORIZED, "Use the key in OPENAI_API_KEY, during an episode.")
        post = replace(post, body=self.mask.in_bytes(post.body))
        try:
            answer, exchange = self._serve(episode, post)
        except RefusedError as error:
            with self._lock:
                if episode.calls_left > 0:
                    episode.keep(exchanges.refused(post, str(error)))
            raise
        with self._lock:
            episode.keep(exchange)
        return answer

    def _serve(self, episode: _RegisteredEpisode, post: Post) -> tuple[Any, Exchange]:
        pinned, path = self._addressee(post), post.path.removeprefix(GROUNDING_PREFIX)
        model = pinned.line.model
        if (
            path == "/v1/rerank"
            and isinstance(model, RankingModel)
            and not getattr(model, "only_chats", False)
        ):
            answer = self._rerank(episode, pinned, model, RerankRequest.model_validate_json(post.body))
            return answer, exchanges.answered(post, answer)
        if path == "/v1/rerank" and isinstance(model, ChatModel):
            answer = self._rerank_by_chat(episode, pinned, model, post)
            return answer, exchanges.answered(post, answer)
        if path in ROUTES and isinstance(model, ChatModel):
            return self._chat(episode, pinned, model, ROUTES[path], post)
        raise RefusedError(
            HTTPStatus.NOT_FOUND, f"The {pinned.title} {pinned.line.spec} does not serve {path}."
        )

    def _addressee(self, post: Post) -> _Pinned:
        """An agent reaches its grounding model by a second base URL, or by a second name at the same one."""
        backbone, grounding = self._backbone, self._grounding
        if grounding is backbone or post.path.startswith(f"{GROUNDING_PREFIX}/"):
            return grounding
        try:
            name = json.loads(post.body)["model"]
        except (ValueError, LookupError, TypeError, RecursionError):
            return backbone
        return grounding if name in grounding.names and name not in backbone.names else backbone

    def _control(self, path: str, admission: EpisodeRegistration) -> Any:
        with self._lock:
            if path == "/begin":
                self._episodes[admission.key] = _RegisteredEpisode(
                    admission.seed,
                    random.Random(admission.seed),
                    admission.max_calls,
                    [] if admission.keep_exchanges else None,
                )
            episode = self._episodes.pop(admission.key) if path == "/end" else self._episodes[admission.key]
            if path == "/exchanges":
                taken, episode.exchanges = episode.exchanges or [], []
                return [vars(each) for each in taken]
            if path == "/settle":
                self._lock.wait_for(lambda: not episode.in_flight)
            return episode.reading().model_dump()

    @contextlib.contextmanager
    def _calling(self, episode: _RegisteredEpisode, pinned: _Pinned) -> Iterator[None]:
        """Counts a call to the model. Time in calls that overlap is counted once."""
        with self._lock:
            if episode.fault:  # it will not be scored, so nothing more is spent on it
                raise RefusedError(HTTPStatus.BAD_GATEWAY, episode.fault)
            if episode.calls_left <= 0:
                raise RefusedError(HTTPStatus.FORBIDDEN, "This episode has used up its model calls.")
            episode.calls_left -= 1
            episode.busy_since = episode.busy_since if episode.in_flight else time.monotonic()
            episode.in_flight += 1
        try:
            yield
        except RejectedError as error:
            raise RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from None
        except Exception as error:
            # A harness may swallow this error, so the episode is marked here.
            cause = str(error) if isinstance(error, HarvestError) else f"{type(error).__name__}: {error}"
            episode.fault = redact_credentials(f"The {pinned.title} failed: {cause}")
            raise RefusedError(HTTPStatus.BAD_GATEWAY, episode.fault) from None
        finally:
            with self._lock:
                episode.in_flight -= 1
                episode.waited_seconds += 0 if episode.in_flight else time.monotonic() - episode.busy_since
                self._lock.notify_all()

    def _chat(
        self, episode: _RegisteredEpisode, pinned: _Pinned, model: ChatModel, dialect: Dialect, post: Post
    ) -> tuple[Any, Exchange]:
        decoding = pinned.decoding(episode)
        try:
            request = json.loads(post.body)
            call = prepare(model, pinned.settings.model, dialect, request, decoding, post.betas)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise RefusedError(
                HTTPStatus.BAD_REQUEST, f"Bad request: {type(error).__name__}: {error}"
            ) from None
        with self._calling(episode, pinned):
            bill = pinned.line.call(pinned.purpose(episode), call.most, call.send)
            with self._lock:
                episode.charge(bill.reply.tokens or Tokens(), bill.dollars)
            if bill.tries > 1 and post.abandoned():
                raise ModelError("The harness gave up waiting while its call was tried again.")
            answer = call.answer(bill.reply)
            sent = as_stream(dialect, answer) if request.get("stream") else answer
            return sent, exchanges.answered(post, answer, bill.reply.text)

    def _rerank(
        self, episode: _RegisteredEpisode, pinned: _Pinned, model: RankingModel, request: RerankRequest
    ) -> Any:
        with self._calling(episode, pinned):
            ranking = self._rank(episode, pinned, model, request)
        tokens, temperature = Tokens(input=ranking.input_tokens), pinned.settings.temperature
        with self._lock:
            episode.charge(tokens, cost_of(tokens, pinned.line.price))
            # With Gumbel noise added, taking the top score is sampling at the pinned temperature.
            scores = [s - temperature * math.log(episode.random.expovariate(1)) for s in ranking.scores]
        return request.answer(scores, ranking.input_tokens)

    def _rerank_by_chat(
        self, episode: _RegisteredEpisode, pinned: _Pinned, model: ChatModel, post: Post
    ) -> Any:
        """No noise is added, as the reply was itself sampled at the pinned temperature."""
        request = RerankRequest.model_validate_json(post.body)
        if not request.documents:
            return request.answer([], 0)
        question = ranking_request(
            request.query, request.documents, pinned.decoding(episode), self._constrained
        )
        with self._calling(episode, pinned):
            bill = pinned.line.call(
                pinned.purpose(episode), request_token_bound(question), partial(model.chat, question)
            )
            tokens = bill.reply.tokens or Tokens()
            with self._lock:
                episode.charge(tokens, bill.dollars)
                scores = read_ranking(bill.reply.text, len(request.documents), episode.random)
            if bill.tries > 1 and post.abandoned():
                raise ModelError("The harness gave up waiting while its call was tried again.")
        return request.answer(scores, tokens.input + tokens.output)

    def _rank(
        self, episode: _RegisteredEpisode, pinned: _Pinned, model: RankingModel, request: RerankRequest
    ) -> Ranking:
        line, query, documents = pinned.line, request.query, request.documents
        if line.price in (None, FREE):  # a record of each call would take longer than the call
            return line.run_with_timeout(line.settings.timeout_seconds, lambda: model.rank(query, documents))
        rankings: list[Ranking] = []

        def send(seconds: float) -> Reply:
            rankings.append(ranking := model.rank(query, documents))
            return Reply("", tokens=Tokens(input=ranking.input_tokens))

        size = sum(len((query + document).encode()) for document in documents)
        line.call(pinned.purpose(episode), token_upper_bound(size, 0, 0), send)
        return rankings[-1]
