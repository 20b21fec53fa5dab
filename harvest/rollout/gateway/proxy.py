"""The gateway on a network. It has only a Unix socket, so a proxy passes on requests with a token."""

import contextlib
import http.client
import io
import json
import secrets
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator

from harvest.errors import InputError

TOKEN_HEADER = "x-harvest-token"
MAX_HEAD_BYTES = 65536
GREETING_SECONDS = 30.0

Place = tuple[str, int]


class _Listener(socketserver.ThreadingTCPServer):
    """Gives each connection to `serve`, in a thread of its own."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 256

    def __init__(self, family: int, address: Any, serve: Callable[[socket.socket], None]) -> None:
        self.address_family, self._serve = family, serve
        super().__init__(address, socketserver.BaseRequestHandler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):  # the caller sees it hang up
            self._serve(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Proxy:
    """Nothing of a request reaches the gateway unless it has one of `tokens`."""

    def __init__(self, listen: Place, gateway: str, tokens: Collection[str]) -> None:
        self._gateway, self._tokens = gateway, [token.encode() for token in tokens if token]
        try:
            family, _, _, _, address = socket.getaddrinfo(*listen, type=socket.SOCK_STREAM)[0]
            self._listener = _Listener(family, address, self._serve)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"The gateway cannot listen at {listen[0]}, port {listen[1]}: {error}. Set "
                "[rollouts.options] listen to an address of this machine, with a free port or none."
            ) from error
        self.place: Place = self._listener.socket.getsockname()[:2]

    @property
    def url(self) -> str:
        host, port = self.place
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def close(self) -> None:
        self._listener.close()

    def _serve(self, near: socket.socket) -> None:
        start = _read_head(near)
        headers = http.client.parse_headers(io.BytesIO(start.partition(b"\r\n")[2]))
        shown = headers[TOKEN_HEADER] or headers["x-api-key"] or headers["Authorization"] or ""
        key = str(shown).removeprefix("Bearer ").encode(errors="replace")
        if not any(secrets.compare_digest(key, token) for token in self._tokens):
            _refuse(near)
            return
        _watch_for_loss(near)
        with socket.socket(socket.AF_UNIX) as far:
            far.connect(self._gateway)
            _join(near, far, start)


class Tunnel:
    """A proxy's other end: a Unix socket on another machine that serves as the gateway's own."""

    def __init__(self, path: str, proxy: Place, token: str) -> None:
        self._proxy, self._token = proxy, token
        self._listener = _Listener(socket.AF_UNIX, path, self._serve)

    def close(self) -> None:
        self._listener.close()

    def _serve(self, near: socket.socket) -> None:
        line, _, rest = _read_head(near).partition(b"\r\n")
        with socket.create_connection(self._proxy, GREETING_SECONDS) as far:
            far.settimeout(None)
            _watch_for_loss(far)
            _join(near, far, b"\r\n".join([line, f"{TOKEN_HEADER}: {self._token}".encode(), rest]))


class Forwarder:
    """A Unix socket that leads to a loopback port, for a harness that has no network."""

    def __init__(self, path: str, port: int) -> None:
        self._path, self._port = Path(path), port
        self._listener = _Listener(socket.AF_UNIX, path, self._serve)

    def close(self) -> None:
        self._listener.close()
        self._path.unlink(missing_ok=True)

    def _serve(self, near: socket.socket) -> None:
        with socket.create_connection(("127.0.0.1", self._port)) as far:
            _watch_for_loss(far)
            _join(near, far, b"")


def parse_place(text: str) -> Place:
    """HOST or HOST:PORT. Raises ValueError."""
    parts = urlsplit(f"//{text}")
    if not parts.hostname or parts.netloc != text or parts.username is not None:
        raise ValueError("write it as HOST or HOST:PORT")
    if not parts.hostname.strip("0.:"):
        raise ValueError("give the one address at which the others reach this machine")
    return parts.hostname, parts.port or 0


def _checked(place: str) -> str:
    parse_place(place)
    return place


Listen = Annotated[str, AfterValidator(_checked)]


def _read_head(near: socket.socket) -> bytes:
    """A request's line and headers, and whatever came with them."""
    start, end = b"", time.monotonic() + GREETING_SECONDS
    while b"\r\n\r\n" not in start:
        near.settimeout(max(end - time.monotonic(), 0.001))
        if len(start) > MAX_HEAD_BYTES or not (chunk := near.recv(MAX_HEAD_BYTES)):
            raise ConnectionError
        start += chunk
    near.settimeout(None)
    return start


def _refuse(near: socket.socket) -> None:
    message = "This gateway needs the key that Harvest gave for these tasks."
    body = json.dumps({"type": "error", "error": {"type": "gateway_error", "message": message}})
    head = f"HTTP/1.0 401 Unauthorized\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    near.sendall(f"{head}\r\n\r\n{body}".encode())
    near.shutdown(socket.SHUT_WR)
    # Closing on a body that is still arriving would reset the connection, and lose the answer.
    end = time.monotonic() + GREETING_SECONDS
    near.settimeout(GREETING_SECONDS)
    while time.monotonic() < end and near.recv(65536):
        pass


def _watch_for_loss(link: socket.socket) -> None:
    """A machine that loses power closes nothing, and a model's call can be silent for minutes."""
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 6)):
        if hasattr(socket, name):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _join(near: socket.socket, far: socket.socket, start: bytes) -> None:
    """The gateway answers one request on a connection, and must learn if its caller hangs up."""

    def forward() -> None:
        with contextlib.suppress(OSError):
            far.sendall(start)
            while chunk := near.recv(65536):
                far.sendall(chunk)
        with contextlib.suppress(OSError):
            far.shutdown(socket.SHUT_WR)

    (forwarding := threading.Thread(target=forward, daemon=True)).start()
    try:
        while chunk := far.recv(65536):
            near.sendall(chunk)
    finally:
        for link in (near, far):
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
        forwarding.join()
