"""Finds the first output in which a replayed run differs from its recording."""

import base64
import binascii
import contextlib
import hashlib
import json
import re
from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from gaft import read_run
from harvest.records import to_valid_utf8
from harvest.rollout.recording import IMAGE_IN_JSON
from harvest.rollout.replay.transcript import Output, Transcript
from harvest_core.records import FrozenModel

IMAGE_FILE = re.compile(r'(?<=")(?:step_\w[\w@]*|sent-[0-9a-f]+)\.(?:png|jpg)(?=")')
NOTHING = "(none)"
OutputName = Literal["request", "action", "script", "wait", "ending"]


class Difference(FrozenModel):
    """The first output that differs, as it was recorded and as it is now."""

    step: int
    output: OutputName
    old: str
    new: str

    def __str__(self) -> str:
        return f"the {self.output} at step {self.step}"


def first_difference(
    recorded: Transcript, folder: Path, replayed: Transcript, error: str | None
) -> Difference | None:
    """Compare the run in `folder` with its replay, turn by turn. `error` is of a replay that crashed."""
    step = 1
    for turn in range(1, max(recorded.events[-1].turn, replayed.events[-1].turn) + 1):
        old_events, new_events = ([e for e in each.events if e.turn == turn] for each in (recorded, replayed))
        old_calls, new_calls = ([c for c in each.calls if c.turn == turn] for each in (recorded, replayed))
        added = [call for call in new_calls if not call.reused]
        dropped = Counter(call.request for call in old_calls) - Counter(call.request for call in new_calls)
        crashed = any(event.output.kind == "crash" for event in new_events)
        if added or (dropped and not crashed):
            sent = [call.request for call in old_calls if call.exchange]
            first = next(iter(dropped), "")
            old = _recorded_request(folder, step, sent.index(first)) if first in sent else NOTHING
            new = added[0].exchange.request if added and added[0].exchange else NOTHING
            return Difference(step=step, output="request", old=old, new=_readable_request(new))
        for old_event, new_event in zip_longest(old_events, new_events):
            before, after = (event.output if event else None for event in (old_event, new_event))
            if before != after:
                return _output_difference(step, before, after, error)
            step += before is not None and before.kind == "action"
    return None


def _output_difference(step: int, old: Output | None, new: Output | None, error: str | None) -> Difference:
    kinds = {output.kind for output in (old, new) if output}
    what: OutputName = "ending" if kinds & {"end", "crash"} else "script" if "script" in kinds else "action"
    if old and new and old == new.model_copy(update={"waited": old.waited}):
        what = "wait"
    return Difference(step=step, output=what, old=_describe(old, None), new=_describe(new, error))


def _describe(output: Output | None, error: str | None) -> str:
    if output is None:
        return NOTHING
    endings = {"end": f"(ends) {output.text}", "crash": f"(crashes) {error or ''}"}
    wait = f"(waits {output.waited:g} s)\n" if output.waited else ""
    return to_valid_utf8(wait + endings.get(output.kind, output.text).strip())


def _recorded_request(folder: Path, step: int, position: int) -> str:
    """Return one of the requests behind a step. Those after a run's last step are not stored."""
    exchanges = [each for found in read_run(folder).steps[step - 1 :] for each in found.exchanges]
    if position >= len(exchanges):
        return "(not stored)"

    def name_file(found: re.Match[str]) -> str:
        return _image_name(path.read_bytes()) if (path := folder / found[0]).is_file() else found[0]

    return _readable_request(IMAGE_FILE.sub(name_file, exchanges[position].request))


def _readable_request(request: str) -> str:
    """Return a request as indented JSON, with a checksum for each image and real line breaks."""

    def name_image(found: re.Match[str]) -> str:
        with contextlib.suppress(binascii.Error):
            return _image_name(base64.b64decode(found[1]))
        return found[0]

    request = IMAGE_IN_JSON.sub(name_image, request)
    with contextlib.suppress(ValueError, RecursionError):
        request = json.dumps(json.loads(request), indent=1, ensure_ascii=False).replace("\\n", "\n")
    return to_valid_utf8(request)


def _image_name(image: bytes) -> str:
    return f"(image {hashlib.sha256(image).hexdigest()[:8]})"
