"""Writes one episode as it happens: the `gaft.Run`, and the same steps in OSWorld's layout."""

import base64
import binascii
import gzip
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gaft import Action, Exchange, Run, RunStatus, Step, parse_actions
from gaft.actions import complete_target
from gaft.readers.recorded import EXCHANGES, FORMATS, RECORD, run_to_json
from gaft.run import last_answer
from harvest.records import Observation, StepResult, to_valid_utf8
from harvest.rollout.observed import ElementLog
from harvest.rollout.store import PartialRollout, Store
from ledger.records import Rollout, now

FIRST_FRAME = "step_0.png"
# A JSON string that holds a PNG or JPEG in base64, with or without the opening of a data URL.
_IMAGE = re.compile(r'(?<=")(?:data:image/\w+;base64,)?((?:iVBORw0KGgo|/9j/)[A-Za-z0-9+/]{64,}+=*)(?=")')


class Recording:
    """An episode in progress. Its files stay in a draft folder until `finish` publishes them."""

    def __init__(self, store: Store, first: Observation) -> None:
        self._draft, self._instruction = PartialRollout(store), to_valid_utf8(first.instruction)
        self._steps: list[Step] = []
        self._rows: list[dict[str, object]] = []
        self._elements = ElementLog()
        self._images: dict[bytes, str] = {}
        try:
            self._draft.write("instruction.txt", self._instruction.encode())
            self._store_screen(FIRST_FRAME, first)
        except Exception:
            self.discard()
            raise

    @property
    def steps(self) -> int:
        return len(self._steps)

    @property
    def answer(self) -> str | None:
        return last_answer(self._steps)

    def add(
        self,
        turn: int,
        response: str,
        action: str,
        result: StepResult,
        scripts: list[dict[str, object]],
        exchanges: Sequence[Exchange] = (),
        actions: Sequence[Action] | None = None,
    ) -> Step:
        """Record one step. `actions` are the typed form of `action`, where parsing it would fall short."""
        moment = now().strftime("%Y%m%d@%H%M%S%f")
        frame, seen = f"step_{turn}_{moment}.png", self._screen
        if actions is None:
            actions = [complete_target(each, seen.elements) for each in parse_actions(action)]
        step = Step(
            number=self.steps + 1,
            turn=turn,
            text=to_valid_utf8(response),
            source=to_valid_utf8(action),
            actions=tuple(actions),
            before=Path(self._frame),
            after=Path(frame),
            done=result.done,
            error=to_valid_utf8(result.refusal) if result.refusal else None,
            url=to_valid_utf8(seen.url),
            feedback=to_valid_utf8(result.feedback),
            elements=seen.elements,
            exchanges=[
                replace(each, request=_IMAGE.sub(self._store_sent_image, each.request)) for each in exchanges
            ],
        )
        self._store_screen(frame, result.observation)
        self._steps.append(step)
        row: dict[str, object] = {
            "step_num": turn,
            "action_timestamp": moment,
            "action": action,
            "response": response,
            "reward": 0,
            "done": result.done,
            "info": {"error": result.refusal} if result.refusal else {},
            "screenshot_file": frame,
        }
        self._rows.append(row | ({"scripts": scripts} if scripts else {}))
        return step

    def finish(self, rollout: Rollout) -> None:
        """Write the logs and the score, and publish the folder to the store."""
        rows = self._rows + ([{"Error": rollout.error}] if rollout.error else [])
        self._draft.write("traj.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())
        if not rollout.awaits_judge:
            self._draft.write("result.txt", f"{rollout.score}\n".encode())
        self._draft.write(RECORD, run_to_json(self._as_run(rollout)))
        self._elements.write(self._draft.folder)
        if any(step.exchanges for step in self._steps):
            steps = [[vars(each) for each in step.exchanges] for step in self._steps]
            content = json.dumps({"format": FORMATS[EXCHANGES], "steps": steps}).encode()
            self._draft.write(EXCHANGES, gzip.compress(content, 1, mtime=0))
        self._draft.publish(rollout)

    def discard(self) -> None:
        self._draft.discard()

    def _as_run(self, rollout: Rollout) -> Run:
        ended = RunStatus.unscored if rollout.awaits_judge else RunStatus.scored
        return Run(
            path=Path(rollout.path),
            task_id=rollout.task_id,
            domain=rollout.domain,
            instruction=self._instruction.strip() or None,
            status=RunStatus.crashed if rollout.error else ended,
            score=None if rollout.awaits_judge else rollout.score,
            steps=tuple(self._steps),
            max_steps=None,
            feasible=None,
            error=rollout.error,
            answer=self.answer,
        )

    def _store_screen(self, frame: str, observation: Observation) -> None:
        self._draft.write_frame(frame, observation.screenshot)
        self._elements.add(frame, observation)
        self._images.setdefault(hashlib.sha256(observation.screenshot).digest(), frame)
        self._frame, self._screen = frame, observation

    def _store_sent_image(self, found: re.Match[str]) -> str:
        """Store an image that was sent to a model, unless it is one of the frames, and return its name."""
        try:
            image = base64.b64decode(found[1])
        except binascii.Error:
            return found[0]
        checksum = hashlib.sha256(image).digest()
        if checksum not in self._images:
            suffix = "png" if found[1].startswith("i") else "jpg"
            self._images[checksum] = name = f"sent-{checksum.hex()[:16]}.{suffix}"
            (self._draft.write_frame if suffix == "png" else self._draft.write)(name, image)
        return self._images[checksum]
