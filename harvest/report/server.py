"""The server of `harvest view`: the report's page on loopback, with runs and frames fetched on demand."""

import json
import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import cast, get_args
from urllib.parse import parse_qs

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from gaft.pixels import read_frame
from harvest.errors import HarvestError, InputError
from harvest.jpeg import media_type
from harvest.report import build_page, gallery, run_data
from harvest.report.html import Redactor
from harvest.report.viewer import Viewer
from harvest.serving import HttpServer, content_length, json_response, listen_tcp, run_in_thread
from ledger.reader import SNAPSHOT, open_snapshot

FormHandler = Callable[[Path, Mapping[str, list[str]]], str]
"""Takes the state folder and a form's fields, and returns what to tell the user, or raises HarvestError."""
HOST = "127.0.0.1"
TOKEN_HEADER = "x-harvest-token"
MAX_FORM_BYTES = 1_000_000
SEARCH_SECONDS = 0.15
"""How long one request looks through runs, so that matches show as they are found."""
# Any port, as an SSH tunnel may have another. A site that points its own name at loopback is refused.
_OWN_NAME = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Snapshot:
    """Answers from one state of the ledger. It keeps no connection, which would hide the next state."""

    def __init__(self, state: Path, version: str) -> None:
        self.version = version
        with open_snapshot(state) as reader:
            viewer = Viewer(reader, state, served=True)
            viewer.version = version
            self.page = build_page(reader, state, viewer).encode(errors="replace")
        self._runs, self._redact = viewer.runs, Redactor(viewer.runs.held_out)

    def answer(self, path: list[str], query: QueryParams) -> Response:
        runs = self._runs
        match path:
            case ["index"]:
                return Response(self._index, media_type="application/json")
            case ["matches"]:
                return json_response(self._search(query))
            case [_, name, *_] if name not in runs.listed:
                pass
            case ["runs", name]:
                return json_response(self._redact.all(run_data.describe_run(runs, name)))
            case ["facts", name]:
                facts = runs.facts(name)
                return json_response(facts and self._redact.all(run_data.describe_facts(facts)))
            case ["calls", name, step]:
                return json_response(self._redact.all(run_data.describe_calls(runs, name, _number(step))))
            case ["partings", name, other]:
                first, second = runs.run(name), runs.run(other)
                return json_response(first and second and run_data.find_parting(first, second))
            case ["frames", name, frame]:
                run = runs.run(name)
                return _image_response(read_frame(run and run_data.find_frame(run, frame)))
            case ["pictures", name, step, through, view] if view in get_args(gallery.View):
                png = gallery.draw(runs, name, _number(step), cast(gallery.View, view), _number(through))
                return _image_response(png and gallery.compress(png))
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such run or page.")

    @cached_property
    def _index(self) -> str:
        index, rows = run_data.describe_index(self._runs, list(self._runs.listed.values()))
        return json.dumps([self._redact.all(index), rows], separators=(",", ":"))

    def _search(self, query: QueryParams) -> list[bool]:
        """Say for the first of the query's `runs`, as many as time allows, whether each has what it asks."""
        end, found = time.monotonic() + SEARCH_SECONDS, []
        for name in query.get("runs", "").split(","):
            if name not in self._runs.listed:
                found.append(False)
            elif "signal" in query:
                facts = self._runs.facts(name)
                found.append(facts is not None and any(s.kind == query["signal"] for s in facts.signals))
            else:
                found.append(query.get("text", "").lower() in self._runs.words(name).lower())
            if time.monotonic() > end:
                break
        return found


class ViewServer(HttpServer):
    """Serves a campaign or a diagnosis until it is closed. Port 0 is any free one.

    A POST to /forms/NAME goes to that one of `forms`, if it comes from the server's own page.
    """

    def __init__(self, state: Path, port: int = 0, forms: Mapping[str, FormHandler] | None = None) -> None:
        self._state, self._forms = state, forms or {}
        self._token, self._started, self._posts = secrets.token_urlsafe(), time.time_ns(), 0
        self._ledger_lock = threading.Lock()
        self._snapshot = Snapshot(state, self._version())
        try:
            listener = listen_tcp(HOST, port)
        except OSError as error:
            raise InputError(
                f"Cannot serve on port {port}: {error.strerror}. Give another --port, or none for a free one."
            ) from error
        super().__init__(listener, self._respond, _error_response)
        self.url = f"http://{HOST}:{self.address[1]}/"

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
            return self._snapshot.answer(path, query)
        # Only the page brings in a newer ledger, so that no step waits for one to be read.
        with self._ledger_lock:
            if (version := self._version()) != self._snapshot.version:
                self._snapshot = Snapshot(self._state, version)
        # The page holds the rest of its policy, as the offline file does.
        policy = {"content-security-policy": "frame-ancestors 'none'"}
        return Response(self._snapshot.page, media_type="text/html", headers=policy)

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


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 0


def _image_response(image: bytes | None) -> Response:
    if image is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such frame.")
    return Response(image, media_type=media_type(image), headers={"cache-control": "private, max-age=3600"})


def _error_response(status: int, message: str) -> Response:
    response = json_response({"message": message}, status)
    response.headers.update(_HEADERS)
    return response
