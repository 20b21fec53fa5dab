"""A judge over HTTP. It works on each step as it comes, and only the verdict is waited for."""

import base64
import hmac
import ipaddress
import json
import re
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypeVar

from pydantic import Field, ValidationError

from gaft.pixels import MAX_PIXELS, frame_size
from harvest.errors import BudgetError, HarvestError, InputError
from harvest.judge.episodes import FullError, OpenEpisodes
from harvest.judge.judge import EpisodeStep, Judge
from harvest_core.records import FrozenModel

TOKEN_VARIABLE = "HARVEST_JUDGE_TOKEN"
MAX_REQUEST_BYTES = 16 * 2**20
MAX_STEPS = 2000
MAX_CHARS = 100_000
_ROUTE = re.compile(r"/v1/episodes/(?P<name>[\w.-]{1,200})(?P<part>/steps/(?P<step>[0-9]{1,9})|/verdict|)")
_USAGE = "PUT /v1/episodes/NAME/steps/N, POST /v1/episodes/NAME/verdict or DELETE /v1/episodes/NAME"
_STATUSES: dict[type[Exception], HTTPStatus] = {
    InputError: HTTPStatus.CONFLICT,
    BudgetError: HTTPStatus.PAYMENT_REQUIRED,
    FullError: HTTPStatus.INSUFFICIENT_STORAGE,
    HarvestError: HTTPStatus.BAD_GATEWAY,
}
Body = TypeVar("Body", bound=FrozenModel)


class StepBody(FrozenModel):
    screenshot: str
    action: str = Field(default="", max_length=MAX_CHARS)
    words: str = Field(default="", max_length=MAX_CHARS)
    refusal: str | None = Field(default=None, max_length=MAX_CHARS)


class VerdictBody(FrozenModel):
    instruction: str = Field(pattern=r"\S", max_length=MAX_CHARS)
    steps: int = Field(ge=0, le=MAX_STEPS, strict=True)


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class JudgeServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(
        self, judge: Judge, host: str = "127.0.0.1", port: int = 0, token: str | None = None
    ) -> None:
        if not token and not _is_loopback(host):
            raise InputError(
                f"Whoever reaches {host} could spend your budget. Set {TOKEN_VARIABLE} to a secret."
            )
        self.episodes, self.token = OpenEpisodes(judge), token
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another port."
            ) from error
        self.url = f"http://{host}:{self.server_port}"

    def server_close(self) -> None:
        super().server_close()
        self.episodes.close()


class _Handler(BaseHTTPRequestHandler):
    server: JudgeServer
    timeout = 120

    def _serve(self) -> None:
        try:
            status, answer = HTTPStatus.OK, self._answer(self._read())
        except _Refusal as refusal:
            status, answer = refusal.status, {"error": str(refusal)}
        except (ConnectionError, TimeoutError):
            return
        except (HarvestError, OSError) as error:
            known = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
            status, answer = next(known, HTTPStatus.INTERNAL_SERVER_ERROR), {"error": str(error)}
        body = json.dumps(answer).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = _serve  # noqa: N815

    def log_message(self, *_: object) -> None:
        pass

    def _read(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not re.fullmatch(r"[0-9]{1,18}", length):
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "Send the body whole, with a Content-Length.")
        if int(length) > MAX_REQUEST_BYTES:
            # A client that is still sending would see a broken connection in place of the reason.
            for _ in range(min(int(length), 4 * MAX_REQUEST_BYTES) >> 10):
                self.rfile.read(1 << 10)
            limit = f"A request is limited to {MAX_REQUEST_BYTES >> 20} MB. Send a smaller screenshot."
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
        return self.rfile.read(int(length))

    def _answer(self, body: bytes) -> dict[str, object]:
        token, episodes = self.server.token, self.server.episodes
        if "Origin" in self.headers:  # a web page, perhaps one that the agent has open, can reach loopback
            raise _Refusal(HTTPStatus.FORBIDDEN, "Requests from web pages are refused.")
        given = self.headers.get("Authorization", "")
        if token and not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
            raise _Refusal(HTTPStatus.UNAUTHORIZED, f"Send `Authorization: Bearer` with {TOKEN_VARIABLE}.")
        route = _ROUTE.fullmatch(self.path)
        if route and self.command == "PUT" and route["step"]:
            episodes.put(route["name"], _move(int(route["step"]), _parsed(body, StepBody)))
        elif route and (self.command, route["part"]) == ("POST", "/verdict"):
            asked = _parsed(body, VerdictBody)
            return episodes.verdict(route["name"], asked.instruction, asked.steps).model_dump(mode="json")
        elif route and (self.command, route["part"]) == ("DELETE", ""):
            episodes.delete(route["name"])
        else:
            raise _Refusal(HTTPStatus.NOT_FOUND, f"Use {_USAGE}.")
        return {}


def _parsed(body: bytes, shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100] or "the body"
        problem = f"{place}: {first['msg']}. Send a JSON object with {', '.join(shape.model_fields)}."
        raise _Refusal(HTTPStatus.BAD_REQUEST, problem) from error


def _move(number: int, body: StepBody) -> EpisodeStep:
    try:
        screenshot = base64.b64decode(body.screenshot.rpartition(",")[2])
    except ValueError:
        screenshot = b""
    size = frame_size(screenshot)
    if size is None or size.width * size.height > MAX_PIXELS:
        wanted = f"screenshot must be the base64 of a PNG, JPEG or WebP of at most {MAX_PIXELS:,} pixels."
        raise _Refusal(HTTPStatus.BAD_REQUEST, wanted)
    if number > MAX_STEPS:
        raise _Refusal(HTTPStatus.BAD_REQUEST, f"An episode is limited to {MAX_STEPS} steps.")
    if number == 0 and body.action:
        raise _Refusal(HTTPStatus.BAD_REQUEST, "Step 0 is the first screen alone. Count actions from 1.")
    return EpisodeStep(number, screenshot, body.action, body.words, body.refusal)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
