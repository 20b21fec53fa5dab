"""Lets any runner write its runs in Harvest's own format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gaft.actions import Action
from gaft.errors import InvalidArgumentError
from gaft.pixels import frame_size
from gaft.readers.recorded import RECORD, run_to_json
from gaft.readers.timeline import Timeline
from gaft.run import EndedBy, Run, RunStatus, last_answer
from harvest_core.files import write_atomically


class RunWriter:
    """Writes one run to a new folder. Report screenshots and steps in the order in which they happen.

        run = RunWriter("results/shop/add-desk", "Add a desk to the cart.")
        run.screenshot(png)
        run.step("mouse_click(120, 340)", "I press Add to cart.")
        run.screenshot(next_png)
        run.finish(score=1)

    Every call saves, so a runner that is killed leaves a readable, unfinished run. A bad argument raises
    ValueError. `task_id` and `domain` default to the names of the folder and of its parent.
    """

    def __init__(
        self,
        folder: Path | str,
        instruction: str,
        *,
        task_id: str | None = None,
        domain: str | None = None,
        model: str | None = None,
        settings: Mapping[str, str | float | bool] | None = None,
        max_steps: int | None = None,
        feasible: bool | None = None,
        marked_frames: bool = False,
    ) -> None:
        self._folder = Path(folder)
        if (self._folder / RECORD).exists():
            raise InvalidArgumentError(f"{folder} already holds a run. Give each run a folder of its own.")
        self._timeline, self._frames = Timeline(self._folder), 0
        self._run = Run(self._folder, "", "", instruction, RunStatus.unfinished, None, (), None, None, None)
        self._fields: dict[str, object] = {
            "task_id": None if task_id is None else str(task_id),
            "domain": domain,
            "model": model,
            "settings": dict(settings or {}),
            "max_steps": max_steps,
            "feasible": feasible,
            "marked_frames": marked_frames,
        }
        self._save()

    def screenshot(self, image: bytes) -> None:
        """Add the screen as it is now, as the content of a PNG, JPEG or WebP file."""
        if not isinstance(image, bytes) or frame_size(image) is None:
            raise InvalidArgumentError("Give the screenshot as the bytes of a PNG, JPEG or WebP file.")
        suffix = {b"\x89": "png", b"\xff": "jpg"}.get(image[:1], "webp")
        write_atomically(path := self._folder / f"frame_{self._frames}.{suffix}", image)
        self._frames += 1
        self._timeline.see(path)
        self._save()

    def step(
        self,
        source: str,
        text: str = "",
        *,
        actions: Sequence[Action] | None = None,
        turn: int | None = None,
        url: str = "",
        error: str | None = None,
    ) -> None:
        """Add an executed action, with the agent's words. `error` is the environment's reason for refusing.

        Give `actions` if `source` is in a language that `parse_actions` does not know.
        """
        if not isinstance(source, str) or not isinstance(text, str):
            raise InvalidArgumentError(
                "Give the action and the agent's words as text; json.dumps a tool call."
            )
        typed = None if actions is None else tuple(actions)
        self._timeline.act(source, text, typed, turn=turn, url=url, error=error or "")
        self._save()

    def finish(
        self,
        score: float | None = None,
        *,
        answer: str | None = None,
        error: str | None = None,
        ended_by: EndedBy | str | None = None,
    ) -> None:
        """End the run. `score` is a verifier's or a judge's, and `error` is the reason for a crash.

        `answer` says that the agent finished, and what it told the user.
        """
        if score is not None and not 0 <= (score := float(score)) <= 1:
            raise InvalidArgumentError(f"The score is {score}. Give one from 0 to 1.")
        if ended_by is not None and ended_by not in list(EndedBy):
            raise InvalidArgumentError(f"ended_by is {ended_by!r}. Give one of {', '.join(EndedBy)}.")
        steps = self._timeline.steps
        if answer is not None and not (steps and steps[-1].ends_run):
            self._timeline.finish(answer)
        status = RunStatus.crashed if error else RunStatus.unscored if score is None else RunStatus.scored
        self._run = replace(self._run, status=status, score=score, error=error, answer=answer)
        self._fields["ended_by"] = ended_by
        self._save()

    def _save(self) -> None:
        steps = tuple(self._timeline.steps)
        run = replace(self._run, steps=steps, answer=self._run.answer or last_answer(steps))
        write_atomically(self._folder / RECORD, run_to_json(run, **self._fields))
