"""The HTTP server behind the gateway, its proxy, the judge and the viewer: Starlette under uvicorn."""

import asyncio
import contextlib
import json
import socket
import sys
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, Self, TypeVar

import uvicorn
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from harvest.progress import note
from harvest_core.threads import DaemonPool, start_thread

T = TypeVar("T")

HEADER_SECONDS = DRAIN_SECONDS = 30.0
# A machine that loses power closes nothing, and a model call can be silent for minutes.
_KEEPALIVE = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}
TCP_OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, vars(socket)[name], n) for name, n in _KEEPALIVE.items() if name in vars(socket)),
]
# Starlette's own pool has 40 threads, and holds up the program's exit until each has returned.
_THREADS = DaemonPool(sys.maxsize)


class HttpServer:
    """Serves `handle` on a thread of its own until it is closed.

    A handler refuses a request by raising HTTPException, which `error_response` turns into the answer.
    """

    def __init__(
        self,
        listener: socket.socket,
        handle: Callable[[Request], Awaitable[Response]],
        error_response: Callable[[int, str], Response],
    ) -> None:
        self._handle, self._error_response = handle, error_response
        self.address = listener.getsockname()
        self._uvicorn = _StoppableUvicorn(self._serve_request)
        self._thread = start_thread(self._uvicorn.run, [listener])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait_until_closed(self) -> None:
        self._thread.join()

    def close(self) -> None:
        """Stop listening and drop every connection, without waiting for handlers."""
        self._uvicorn.stopped.set_result(None)
        self._thread.join()

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._handle(request)
        except ClientDisconnect:
            return
        except HTTPException as error:
            response = self._error_response(error.status_code, error.detail)
        except Exception as error:
            note(f"A request to {scope['path']!r} failed unexpectedly.\n{traceback.format_exc()}")
            response = self._error_response(HTTPStatus.INTERNAL_SERVER_ERROR, repr(error))
        # One request to a connection: the shim notices a harness's model calls by their connections.
        headers = [*response.raw_headers, (b"connection", b"close")]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        if isinstance(response, StreamingResponse):
            async for part in response.body_iterator:
                await send({"type": "http.response.body", "body": part, "more_body": True})
        else:
            await send({"type": "http.response.body", "body": response.body, "more_body": True})
        # Closing while a refused body still arrives would reset the connection, and lose the answer.
        with contextlib.suppress(ClientDisconnect, TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                async for _ in request.stream():
                    pass
        await send({"type": "http.response.body"})


def listen_tcp(host: str, port: int) -> socket.socket:
    """Return a listening socket, on IPv4 if the host has both kinds. Raises OSError or UnicodeError."""
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    family, *_, address = min(found, key=lambda entry: entry[0])
    listener = socket.create_server(address, family=family)
    for option in TCP_OPTIONS:  # accepted connections inherit them
        listener.setsockopt(*option)
    return listener


def listen_unix(path: str) -> socket.socket:
    return socket.create_server(path, family=socket.AF_UNIX)


def content_length(request: Request) -> int | None:
    """Return the length of a request's body, or None if it comes in chunks, which could go on for ever."""
    return None if "transfer-encoding" in request.headers else int(request.headers.get("content-length", 0))


def json_response(content: object, status: int = HTTPStatus.OK) -> Response:
    """Return JSON in ASCII, since Starlette's JSONResponse fails on a lone surrogate."""
    return Response(json.dumps(content) + "\n", status, media_type="application/json")


async def run_in_thread(work: Callable[..., T], *args: object) -> T:
    """Await a blocking call. Any number of them may run at once."""
    return await asyncio.wrap_future(_THREADS.submit(work, *args))


class _HeaderTimeoutProtocol(H11Protocol):
    """Drops a TCP connection whose headers do not come in time, for which uvicorn has no setting."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if self.client:
            self.loop.call_later(HEADER_SECONDS, lambda: self.cycle or transport.abort())


class _StoppableUvicorn(uvicorn.Server):
    """A silent uvicorn server that stops at once when `stopped` is set, however many requests are open."""

    def __init__(self, app: Callable[[Scope, Receive, Send], Awaitable[None]]) -> None:
        plain: dict[str, Any] = {"interface": "asgi3", "loop": "asyncio", "ws": "none", "lifespan": "off"}
        silent: dict[str, Any] = {"log_config": None, "log_level": "critical"}
        http: dict[str, Any] = {"http": _HeaderTimeoutProtocol, "h11_max_incomplete_event_size": 65536}
        super().__init__(uvicorn.Config(app, **plain, **silent, **http))
        self.stopped: Future[None] = Future()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.stopped)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
