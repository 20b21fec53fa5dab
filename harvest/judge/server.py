"""Serves a judge over HTTP. It works on each step as it comes, so a client waits only for the verdict."""

import asyncio
import base64
import hmac
import ipaddress
import re
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TypeVar

from pydantic import Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from gaft.pixels import MAX_PIXELS, frame_size
from harvest.errors import BudgetError, HarvestError, InputError
from harvest.judge import EpisodeStep, Judge, JudgedEpisode
from harvest.judge.verdict import Verdict
from harvest.serving import HttpServer, content_length, json_response, listen_tcp, run_in_thread
from harvest_core.records import FrozenModel

TOKEN_VARIABLE = "HARVEST_JUDGE_TOKEN"
MAX_REQUEST_BYTES = 16 * 2**20
MAX_STEPS = 2000
MAX_OPEN = 1000
MAX_BYTES_IN_AN_EPISODE = 2**30
IDLE_SECONDS = 6 * 3600
MAX_CHARS = 100_000
BODY_SECONDS = 120
_ROUTE = re.compile(r"/v1/episodes/(?P<name>[\w.-]{1,200})(?P<part>/steps/(?P<step>[0-9]{1,9})|/verdict|)")
_USAGE = "PUT /v1/episodes/NAME/steps/N, POST /v1/episodes/NAME/verdict or DELETE /v1/episodes/NAME"
Body = TypeVar("Body", bound=FrozenModel)


class FullError(HarvestError):
    """The server has no room for another episode, or an episode none for another screenshot."""


_STATUSES: dict[type[Exception], HTTPStatus] = {
    InputError: HTTPStatus.CONFLICT,
    BudgetError: HTTPStatus.PAYMENT_REQUIRED,
    FullError: HTTPStatus.INSUFFICIENT_STORAGE,
    HarvestError: HTTPStatus.BAD_GATEWAY,
    OSError: HTTPStatus.INTERNAL_SERVER_ERROR,
}


class StepBody(FrozenModel):
    screenshot: str  # in base64
    action: str = Field(default="", max_length=MAX_CHARS)
    words: str = Field(default="", max_length=MAX_CHARS)
    refusal: str | None = Field(default=None, max_length=MAX_CHARS)


class VerdictBody(FrozenModel):
    instruction: str = Field(pattern=r"\S", max_length=MAX_CHARS)
    steps: int = Field(ge=0, le=MAX_STEPS, strict=True)


@dataclass
class _EpisodeEntry:
    judging: JudgedEpisode
    last_used: float = 0.0
    sizes: dict[int, int] = field(default_factory=dict)
    judged: tuple[str, int, Verdict] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class OpenEpisodes:
    """Holds episodes by name, so that clients keep nothing. Their number, size and idle time are limited."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._lock = judge, threading.Lock()
        self._episodes: dict[str, _EpisodeEntry] = {}

    def put(self, name: str, step: EpisodeStep) -> None:
        episode = self._find(name, create=True)
        with episode.lock:
            if episode.judged:
                raise InputError(f"{name} has been judged. Delete it, or use a new name.")
            sizes = episode.sizes | {step.number: len(step.screenshot)}
            if sum(sizes.values()) > MAX_BYTES_IN_AN_EPISODE:
                raise FullError(
                    f"{name} is over {MAX_BYTES_IN_AN_EPISODE:,} bytes. Send smaller screenshots."
                )
            episode.judging.add(step)
            episode.sizes = sizes

    def verdict(self, name: str, instruction: str, steps: int) -> Verdict:
        """Judge an episode. A second request gets the same verdict, in case the first reply was lost."""
        episode = self._find(name, create=False)
        with episode.lock:
            if episode.judged is None:
                episode.judged = (instruction, steps, episode.judging.verdict(instruction, steps))
                episode.judging.close()
            if episode.judged[:2] != (instruction, steps):
                raise InputError(f"{name} was judged with another instruction or length. Use a new name.")
            return episode.judged[2]

    def delete(self, name: str) -> None:
        with self._lock:
            episode = self._episodes.pop(name, None)
        if episode:
            with episode.lock:
                episode.judging.close()

    def close(self) -> None:
        with self._lock:
            for episode in self._episodes.values():
                episode.judging.close()

    def _find(self, name: str, *, create: bool) -> _EpisodeEntry:
        with self._lock:
            moment = time.monotonic()
            if name not in self._episodes:
                if not create:
                    raise InputError(f"No step of {name} is here. Send its steps first, from step 0.")
                for old, episode in list(self._episodes.items()):
                    if moment - episode.last_used > IDLE_SECONDS and not episode.lock.locked():
                        self._episodes.pop(old).judging.close()
                if sum(not episode.judged for episode in self._episodes.values()) >= MAX_OPEN:
                    raise FullError(f"{MAX_OPEN} episodes are open. Finish or delete some.")
                self._episodes[name] = _EpisodeEntry(self._judge.open_episode())
            self._episodes[name].last_used = moment
            return self._episodes[name]


class JudgeServer(HttpServer):
    """Serves a judge at `url` until it is closed. Beyond loopback it needs a token."""

    def __init__(
        self, judge: Judge, host: str = "127.0.0.1", port: int = 0, token: str | None = None
    ) -> None:
        if not token and not _is_loopback(host):
            raise InputError(
                f"Whoever reaches {host} could spend your budget. Set {TOKEN_VARIABLE} to a secret."
            )
        try:
            listener = listen_tcp(host, port)
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error}. Choose another port.") from error
        self._episodes, self._token = OpenEpisodes(judge), token
        super().__init__(
            listener, self._handle_request, lambda status, text: json_response({"error": text}, status)
        )
        self.url = f"http://{host}:{self.address[1]}"

    def close(self) -> None:
        super().close()
        self._episodes.close()

    async def _handle_request(self, request: Request) -> Response:
        if (length := content_length(request)) is None:
            raise HTTPException(HTTPStatus.LENGTH_REQUIRED, "Send the body whole, with a Content-Length.")
        if length > MAX_REQUEST_BYTES:
            limit = f"A request is limited to {MAX_REQUEST_BYTES >> 20} MB. Send a smaller screenshot."
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
        if "origin" in request.headers:  # a web page, perhaps the agent's own, can reach loopback
            raise HTTPException(HTTPStatus.FORBIDDEN, "Requests from web pages are refused.")
        given = request.headers.get("authorization", "")
        if self._token and not hmac.compare_digest(given.encode(), f"Bearer {self._token}".encode()):
            advice = f"Send `Authorization: Bearer` with {TOKEN_VARIABLE}."
            raise HTTPException(HTTPStatus.UNAUTHORIZED, advice)
        try:
            body = await asyncio.wait_for(request.body(), BODY_SECONDS)
        except TimeoutError:
            raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, "The body took too long to arrive.") from None
        try:
            answer = await run_in_thread(self._route, request.method, request.scope["path"], body)
        except (HarvestError, OSError) as error:
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            raise HTTPException(status, str(error)) from error
        return json_response(answer)

    def _route(self, method: str, path: str, body: bytes) -> dict[str, object]:
        """Carry out one request, and return its answer."""
        route, episodes = _ROUTE.fullmatch(path), self._episodes
        if route and method == "PUT" and route["step"]:
            episodes.put(route["name"], _checked_step(int(route["step"]), _parse_body(body, StepBody)))
        elif route and (method, route["part"]) == ("POST", "/verdict"):
            asked = _parse_body(body, VerdictBody)
            return episodes.verdict(route["name"], asked.instruction, asked.steps).model_dump(mode="json")
        elif route and (method, route["part"]) == ("DELETE", ""):
            episodes.delete(route["name"])
        else:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"Use {_USAGE}.")
        return {}


def _parse_body(body: bytes, schema: type[Body]) -> Body:
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:100] or "the body"
        problem = f"{where}: {first['msg']}. Send a JSON object with {', '.join(schema.model_fields)}."
        raise HTTPException(HTTPStatus.BAD_REQUEST, problem) from error


def _checked_step(number: int, body: StepBody) -> EpisodeStep:
    """Return the step with its screenshot decoded, or refuse it."""
    try:
        screenshot = base64.b64decode(body.screenshot.rpartition(",")[2])
    except ValueError:
        screenshot = b""
    size = frame_size(screenshot)
    if size is None or size.width * size.height > MAX_PIXELS:
        wanted = f"screenshot must be the base64 of a PNG, JPEG or WebP of at most {MAX_PIXELS:,} pixels."
        raise HTTPException(HTTPStatus.BAD_REQUEST, wanted)
    if number > MAX_STEPS:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"An episode is limited to {MAX_STEPS} steps.")
    if number == 0 and body.action:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "Step 0 is the first screen alone. Count actions from 1.")
    return EpisodeStep(number, screenshot, body.action, body.words, body.refusal)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
