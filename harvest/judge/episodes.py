"""The episodes that a server holds open, so that its clients need keep nothing."""

import threading
import time
from dataclasses import dataclass, field

from harvest.errors import HarvestError, InputError
from harvest.judge.judge import EpisodeStep, Judge, JudgedEpisode
from harvest.judge.verdict import Verdict

MAX_OPEN = 1000
MAX_BYTES_IN_AN_EPISODE = 2**30
IDLE_SECONDS = 6 * 3600


class FullError(HarvestError):
    """There is no room for more."""


@dataclass
class _OpenEpisode:
    case: JudgedEpisode
    touched: float = 0.0
    sizes: dict[int, int] = field(default_factory=dict)
    judged: tuple[str, int, Verdict] | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)


class OpenEpisodes:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._lock = judge, threading.Lock()
        self._episodes: dict[str, _OpenEpisode] = {}

    def put(self, name: str, move: EpisodeStep) -> None:
        episode = self._find(name, create=True)
        with episode.turn:
            if episode.judged:
                raise InputError(f"{name} has been judged. Delete it, or use a new name.")
            sizes = episode.sizes | {move.number: len(move.screenshot)}
            if sum(sizes.values()) > MAX_BYTES_IN_AN_EPISODE:
                raise FullError(
                    f"{name} is over {MAX_BYTES_IN_AN_EPISODE:,} bytes. Send smaller screenshots."
                )
            episode.case.add(move)
            episode.sizes = sizes

    def verdict(self, name: str, instruction: str, steps: int) -> Verdict:
        """Asking again gives the same answer, in case the first was lost on its way."""
        episode = self._find(name, create=False)
        with episode.turn:
            if episode.judged is None:
                episode.judged = (instruction, steps, episode.case.verdict(instruction, steps))
                episode.case.close()
            if episode.judged[:2] != (instruction, steps):
                raise InputError(f"{name} was judged with another instruction or length. Use a new name.")
            return episode.judged[2]

    def delete(self, name: str) -> None:
        with self._lock:
            episode = self._episodes.pop(name, None)
        if episode:
            with episode.turn:
                episode.case.close()

    def close(self) -> None:
        with self._lock:
            for episode in self._episodes.values():
                episode.case.close()

    def _find(self, name: str, *, create: bool) -> _OpenEpisode:
        with self._lock:
            moment = time.monotonic()
            if name not in self._episodes:
                if not create:
                    raise InputError(f"No step of {name} is here. Send its steps first, from step 0.")
                for old, episode in list(self._episodes.items()):
                    if moment - episode.touched > IDLE_SECONDS and not episode.turn.locked():
                        self._episodes.pop(old).case.close()
                if sum(not episode.judged for episode in self._episodes.values()) >= MAX_OPEN:
                    raise FullError(f"{MAX_OPEN} episodes are open. Finish or delete some.")
                self._episodes[name] = _OpenEpisode(self._judge.open_episode())
            self._episodes[name].touched = moment
            return self._episodes[name]
