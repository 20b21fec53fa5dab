"""The gateway's HTTP server, on a Unix socket."""

import json
import socket
import socketserver
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from pydantic import ValidationError

MAX_REQUEST_BYTES = 64_000_000


class RefusedError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Post:
    path: str
    key: str
    body: bytes
    betas: str
    abandoned: Callable[[], bool]


class Server(socketserver.ThreadingUnixStreamServer):
    """`answer` gives JSON, or the bytes of an event stream."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, path: str, answer: Callable[[Post], Any]) -> None:
        super().__init__(path, _Handler)
        self.answer = answer

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A harness that is ended in mid-call drops its connection, which is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        try:
            self._send(HTTPStatus.OK, self.server.answer(self._read()))
        except ValidationError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, error)
        except RefusedError as error:
            self._refuse(error.status, error)

    def _read(self) -> Post:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            raise RefusedError(HTTPStatus.BAD_REQUEST, f"Send a length of at most {MAX_REQUEST_BYTES}.")
        key = self.headers.get("x-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        body = self.rfile.read(int(length))
        return Post(
            self.path.partition("?")[0], key, body, self.headers.get("anthropic-beta", ""), self._hung_up
        )

    def _hung_up(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _refuse(self, status: HTTPStatus, error: Exception) -> None:
        self._send(status, {"type": "error", "error": {"type": "gateway_error", "message": str(error)}})

    def _send(self, status: HTTPStatus, content: Any) -> None:
        streamed = isinstance(content, bytes)
        body = content if streamed else json.dumps(content).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("x-should-retry", "false")  # the gateway has done the retrying
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are metered, not logged."""
