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
    """The server has no room for another episode, or an episode none for another screenshot."""


@dataclass
class _EpisodeEntry:
    judging: JudgedEpisode
    last_used: float = 0.0
    sizes: dict[int, int] = field(default_factory=dict)
    judged: tuple[str, int, Verdict] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class OpenEpisodes:
    """A judge server's episodes, by name, within limits on their number, size and idle time."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._lock = judge, threading.Lock()
        self._episodes: dict[str, _EpisodeEntry] = {}

    def put(self, name: str, step: EpisodeStep) -> None:
        episode = self._find(name, create=True)
        with episode.lock:
            if episode.judged:
                raise InputError(f"{name} has been judged. Delete it, or use a new name.")
            sizes = episode.sizes | {step.number: len(step.screenshot)}
            if sum(sizes.values()) > MAX_BYTES_IN_AN_EPISODE:
                raise FullError(
                    f"{name} is over {MAX_BYTES_IN_AN_EPISODE:,} bytes. Send smaller screenshots."
                )
            episode.judging.add(step)
            episode.sizes = sizes

    def verdict(self, name: str, instruction: str, steps: int) -> Verdict:
        """Judge an episode. A second request gets the same verdict, in case the first reply was lost."""
        episode = self._find(name, create=False)
        with episode.lock:
            if episode.judged is None:
                episode.judged = (instruction, steps, episode.judging.verdict(instruction, steps))
                episode.judging.close()
            if episode.judged[:2] != (instruction, steps):
                raise InputError(f"{name} was judged with another instruction or length. Use a new name.")
            return episode.judged[2]

    def delete(self, name: str) -> None:
        with self._lock:
            episode = self._episodes.pop(name, None)
        if episode:
            with episode.lock:
                episode.judging.close()

    def close(self) -> None:
        with self._lock:
            for episode in self._episodes.values():
                episode.judging.close()

    def _find(self, name: str, *, create: bool) -> _EpisodeEntry:
        with self._lock:
            moment = time.monotonic()
            if name not in self._episodes:
                if not create:
                    raise InputError(f"No step of {name} is here. Send its steps first, from step 0.")
                for old, episode in list(self._episodes.items()):
                    if moment - episode.last_used > IDLE_SECONDS and not episode.lock.locked():
                        self._episodes.pop(old).judging.close()
                if sum(not episode.judged for episode in self._episodes.values()) >= MAX_OPEN:
                    raise FullError(f"{MAX_OPEN} episodes are open. Finish or delete some.")
                self._episodes[name] = _EpisodeEntry(self._judge.open_episode())
            self._episodes[name].last_used = moment
            return self._episodes[name]
