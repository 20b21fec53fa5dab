"""What `harvest view` answers from one state of the ledger."""

import re
import threading
import time
from concurrent.futures import Future
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import cast, get_args

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import Response

from harvest.jpeg import media_type
from harvest.report import build_page, gallery, run_data
from harvest.report.html import Redactor
from harvest.report.viewer import Viewer
from harvest.serving import json_response
from harvest_core.threads import start_thread
from ledger.reader import open_snapshot

SEARCH_SECONDS = 0.15
"""How long one request looks through runs, so that matches show as they are found."""


class Snapshot:
    """Builds the page on a thread: first its `top`, to the end of the headline, and then the `rest`.

    It has the ledger open only meanwhile, under `lock`, as DuckDB would give a second reader the same state.
    """

    def __init__(self, state: Path, version: str, lock: threading.Lock) -> None:
        self.version = version
        self.top: Future[str] = Future()
        self.rest: Future[str] = Future()
        start_thread(self._build, state, lock)

    @property
    def failed(self) -> bool:
        return self.rest.done() and self.rest.exception() is not None

    def _build(self, state: Path, lock: threading.Lock) -> None:
        try:
            with lock, open_snapshot(state) as reader:
                viewer, parts = Viewer(reader, state, served=True), []
                viewer.version = self.version
                for part in build_page(reader, state, viewer):
                    parts.append(part)
                    if not self.top.done() and "</header>" in part:
                        self.top.set_result("".join(parts))
                        parts.clear()
                self._runs, self._redact = viewer.runs, Redactor(viewer.held_out)
            self.rest.set_result("".join(parts))
        except Exception as error:
            self.rest.set_exception(error)
        if not self.top.done():
            self.top.set_exception(self.rest.exception() or AssertionError("The page has no header."))

    def answer(self, path: list[str], query: QueryParams) -> Response:
        self.rest.result()
        match path:
            case ["data"]:
                return json_response([self._data(each.split("/")) for each in query.getlist("path")])
            case ["matches"]:
                return json_response(self._search(query))
            case ["frames", name, frame]:
                return _image_response(run_data.load_frame(self._runs, name, frame))
            case ["pictures", name, step, through, view] if view in get_args(gallery.View):
                png = gallery.draw(
                    self._runs, name, _number(step), cast(gallery.View, view), _number(through)
                )
                return _image_response(png and gallery.compress(png))
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _data(self, path: list[str]) -> object:
        """Return what an offline file would hold under this path."""
        runs = self._runs
        match path:
            case ["index"]:
                return self._index
            case [_, name, *_] if name not in runs.listed:
                pass
            case ["runs", name]:
                return self._redact.all(run_data.describe_run(runs, name))
            case ["facts", name]:
                facts = runs.facts(name)
                return facts and self._redact.all(run_data.describe_facts(facts))
            case ["calls", name, step]:
                return self._redact.all(run_data.describe_calls(runs, name, _number(step)))
            case ["partings", name, other]:
                first, second = runs.run(name), runs.run(other)
                return first and second and run_data.find_parting(first, second)
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such run.")

    @cached_property
    def _index(self) -> object:
        index, rows = run_data.describe_index(self._runs, list(self._runs.listed.values()))
        return [self._redact.all(index), rows]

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


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 0


def _image_response(image: bytes | None) -> Response:
    if image is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such frame.")
    return Response(image, media_type=media_type(image), headers={"cache-control": "private, max-age=3600"})
