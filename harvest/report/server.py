"""The server of `harvest view`: the report's page on loopback, with runs and frames fetched on demand."""

import html
import re
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from harvest.errors import HarvestError, InputError
from harvest.report.snapshot import Snapshot
from harvest.serving import HttpServer, content_length, json_response, listen_tcp, run_in_thread
from ledger.reader import SNAPSHOT

FormHandler = Callable[[Path, Mapping[str, list[str]]], str]
"""Takes the state folder and a form's fields, and returns what to tell the user, or raises HarvestError."""
HOST = "127.0.0.1"
TOKEN_HEADER = "x-harvest-token"
MAX_FORM_BYTES = 1_000_000
# Any port, as an SSH tunnel may have another. A site that points its own name at loopback is refused.
_OWN_NAME = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class ViewServer(HttpServer):
    """Serves a campaign or a diagnosis until it is closed. Port 0 is any free one.

    A POST to /forms/NAME goes to that one of `forms`, if it comes from the server's own page.
    """

    def __init__(self, state: Path, port: int = 0, forms: Mapping[str, FormHandler] | None = None) -> None:
        self._state, self._forms = state, forms or {}
        self._token, self._started, self._posts = secrets.token_urlsafe(), time.time_ns(), 0
        self._ledger_lock, self._renewal_lock = threading.Lock(), threading.Lock()
        self._snapshot = self._previous = Snapshot(state, self._version(), self._ledger_lock)
        self._snapshot.top.result()  # a ledger that cannot be shown fails the command
        try:
            listener = listen_tcp(HOST, port)
        except OSError as error:
            self._snapshot.rest.exception()
            raise InputError(
                f"Cannot serve on port {port}: {error.strerror}. Give another --port, or none for a free one."
            ) from error
        super().__init__(listener, self._respond, _error_response)
        self.url = f"http://{HOST}:{self.address[1]}/"

    def close(self) -> None:
        super().close()
        self._snapshot.rest.exception()  # waits, as Python may abort if it exits while a thread is in DuckDB

    async def _respond(self, request: Request) -> Response:
        if not _OWN_NAME.fullmatch(request.headers.get("host", "")):
            raise HTTPException(HTTPStatus.FORBIDDEN, f"This server answers only at {self.url}")
        path = request.scope["path"].split("/")[1:]
        try:
            if request.method == "POST":
                response = await self._take_form(request, path)
            elif request.method == "GET":
                response = await run_in_thread(self._get, path, request.query_params)
            else:
                raise HTTPException(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET or POST.")
        except HarvestError as error:
            status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.CONFLICT
            raise HTTPException(status, str(error)) from error
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def _get(self, path: list[str], query: QueryParams) -> Response:
        if path == ["version"]:
            return json_response({"version": self._version(), "token": self._token})
        if path != [""]:
            # No step waits while a newer ledger is read.
            return (self._snapshot if self._snapshot.rest.done() else self._previous).answer(path, query)
        with self._renewal_lock:
            snapshot = self._snapshot
            if (version := self._version()) != snapshot.version or snapshot.failed:
                if snapshot.rest.done() and not snapshot.failed:
                    self._previous = snapshot
                self._snapshot = snapshot = Snapshot(self._state, version, self._ledger_lock)
        # The page holds the rest of its policy, as the offline file does.
        policy = {"content-security-policy": "frame-ancestors 'none'"}
        return StreamingResponse(_page(snapshot.top.result(), snapshot), 200, policy, "text/html")

    async def _take_form(self, request: Request, path: list[str]) -> Response:
        own_origin = request.headers.get("origin") == f"http://{request.headers['host']}"
        token = request.headers.get(TOKEN_HEADER, "").encode()
        if not (own_origin and secrets.compare_digest(token, self._token.encode())):
            raise HTTPException(HTTPStatus.FORBIDDEN, "This form is not from the viewer's page. Reload it.")
        if len(path) != 2 or path[0] != "forms" or path[1] not in self._forms:
            raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such form.")
        if (length := content_length(request)) is None or length > MAX_FORM_BYTES:
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The form holds over 1 MB. Shorten it.")
        fields = parse_qs((await request.body()).decode(errors="replace"), keep_blank_values=True)
        return json_response({"message": await run_in_thread(self._submit, self._forms[path[1]], fields)})

    def _submit(self, handle: FormHandler, fields: Mapping[str, list[str]]) -> str:
        with self._ledger_lock:
            message = handle(self._state, fields)
            self._posts += 1
        return message

    def _version(self) -> str:
        """Return a text that changes whenever the page may have."""
        snapshot = self._state / SNAPSHOT
        return f"{self._started}-{self._posts}-{snapshot.stat().st_mtime_ns if snapshot.exists() else 0}"


async def _page(top: str, snapshot: Snapshot) -> AsyncIterator[bytes]:
    yield top.encode(errors="replace")
    if error := await run_in_thread(snapshot.rest.exception):
        yield f'<p id="unread" class="bad">The rest cannot be read: {html.escape(ascii(error))}</p>'.encode()
    else:
        yield snapshot.rest.result().encode(errors="replace")


def _error_response(status: int, message: str) -> Response:
    response = json_response({"message": message}, status)
    response.headers.update(_HEADERS)
    return response
