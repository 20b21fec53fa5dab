"""Records a person's demonstration, on a local page that shows the screen and passes on clicks and keys."""

import asyncio
import queue
import secrets
from concurrent.futures import Future
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from gaft import Action, ActionKind, parse_actions
from harvest.campaign.generate.application import Application, RecordedStep, blank_task
from harvest.campaign.generate.documents import Document
from harvest.models.chat import Image
from harvest.progress import note
from harvest.records import Observation
from harvest.serving import HttpServer, json_response, listen_tcp
from harvest_core.records import FrozenModel

_PAGE = Path(__file__).with_name("demonstration.html")
Pixel = Annotated[int, Field(ge=0, le=8192)]


class Event(FrozenModel):
    """One thing that the person did on the page."""

    kind: Literal["look", "click", "scroll", "type", "press", "restart", "finish"]
    x: Pixel = 0
    y: Pixel = 0
    button: Literal["left", "right"] = "left"
    count: int = Field(default=1, ge=-100, le=100)
    """Clicks of the button, or of the wheel."""
    text: str = ""
    keys: tuple[str, ...] = ()

    def as_action(self) -> str:
        return {
            "click": f"pyautogui.click({self.x}, {self.y}, clicks={self.count}, button={self.button!r})",
            "scroll": f"pyautogui.scroll({self.count}, {self.x}, {self.y})",
            "type": f"pyautogui.write({self.text!r})",
            "press": f"pyautogui.hotkey({', '.join(map(repr, self.keys))})",
        }.get(self.kind, "WAIT")


def record_demonstration(
    application: Application, request: str, start: Document, port: int
) -> list[RecordedStep]:
    """Serve the page on loopback, and return the steps once the person has finished."""
    document = blank_task(application) | start
    screen, steps = application.start(document), list[RecordedStep]()
    # A browser belongs to its thread, so the server hands each event to this one.
    events: queue.Queue[tuple[Event, Future[Response]]] = queue.Queue()
    path = f"/{secrets.token_urlsafe(16)}"  # other users and other sites can reach the port too

    async def handle(http: Request) -> Response:
        if not secrets.compare_digest(http.url.path.encode(), path.encode()):
            raise HTTPException(HTTPStatus.NOT_FOUND, "Open the address that the command printed.")
        if http.method != "POST":
            return HTMLResponse(_PAGE.read_text(encoding="utf-8"))
        try:
            event = Event.model_validate_json(await http.body())
        except ValidationError:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "That is not an event.") from None
        events.put((event, answer := Future[Response]()))
        return await asyncio.wrap_future(answer)

    with HttpServer(
        listen_tcp("127.0.0.1", port), handle, lambda n, text: PlainTextResponse(text, n)
    ) as server:
        note(f"Open http://127.0.0.1:{server.address[1]}{path} and do the task there.")
        while (received := events.get())[0].kind != "finish":
            event, refusal = received[0], None
            if event.kind == "restart":
                screen, steps = application.start(document), []
            else:
                result = application.step(source := event.as_action())
                if not (refusal := result.refusal) and event.kind != "look":
                    steps.append(
                        RecordedStep(
                            source, parse_actions(source), screen.elements, result.observation.elements
                        )
                    )
                screen = result.observation
            received[1].set_result(_state(application.mask(request), screen, refusal, application.KIND))
    if text := received[0].text.strip():
        steps.append(RecordedStep("DONE", [Action(ActionKind.done, text=text)], screen.elements, ()))
    return steps


def _state(request: str, screen: Observation, refusal: str | None, kind: str) -> Response:
    shown = {"request": request, "screen": Image(screen.screenshot).url, "refusal": refusal}
    return json_response(shown | {"takes_answer": kind == "web"})
