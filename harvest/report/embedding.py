"""Packs the viewer's data into a report's file, the cited steps first, until each budget is spent."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice

from gaft.pixels import frame_size
from harvest.jpeg import data_url, to_jpeg
from harvest.report import run_data
from harvest.report.html import Redactor
from harvest.report.library import RunLibrary
from harvest.report.run_data import RunData

TEXT_BYTES = 8_000_000
CALL_BYTES = 2_000_000
FULL_SIZE_BYTES = 12_000_000
REDUCED_BYTES = 6_000_000
"""For further frames at `REDUCED_WIDTH`, once those at full size have used theirs."""
REDUCED_WIDTH = 960
JPEG_QUALITY = 60
COMPARED_PIXELS = 1_000_000_000
"""Bounds the time spent on comparing frames: about 480 desktop screens."""
MIN_PIXELS = 250_000
# A file this light gains little as JPEG, and would lose its sharpness.
LIGHT_BYTES, LIGHT_PIXELS_PER_BYTE = 24_000, 12
MAX_REPEATS = 5
FILL_TO_RUNS = 100
"""Runs that nothing cites are added until the file holds this many."""
Citations = Mapping[tuple[str, int | None, str | None], None]
"""The run, step and run beside it of each link, in the order of their importance."""


class Embedding:
    """The `answers` that the server would give, by path, and the `pictures` that its frames' URLs index."""

    def __init__(self, library: RunLibrary, citations: Citations, redact: Redactor) -> None:
        self._library, self._redact = library, redact
        self.answers: dict[str, object] = {}
        self.pictures: list[str] = []
        self._by_content: dict[bytes, int | None] = {}
        self._picture_bytes = 0
        self._runs: dict[str, RunData] = {}
        cited = list(self._cited_steps(citations))
        repeats = list(self._repeats(cited))
        wanted = dict.fromkeys(run for run, _ in [*cited, *repeats])
        others = (run for run in library.listed if run not in wanted)
        held = self._add_runs([*wanted, *islice(others, max(0, FILL_TO_RUNS - len(wanted)))])
        index, rows = run_data.describe_index(library, [r for r in library.listed.values() if r.id in held])
        self.answers["index"] = [self._redact.all(index), rows]
        self._add_facts()
        self._add_partings()
        everything = [(name, n) for name, run in self._runs.items() for n in range(1, len(run["steps"]) + 1)]
        steps = [
            (run, step)
            for run, step in dict.fromkeys([*cited, *repeats, *everything])
            if run in self._runs and 1 <= step <= len(self._runs[run]["steps"])
        ]
        for run, step in steps:
            described = self._runs[run]["steps"][step - 1]
            for frame in filter(None, (described["before"], described["after"])):
                self._add_frame(run, frame["url"])
        self._add_calls(steps)

    def _cited_steps(self, citations: Citations) -> Iterator[tuple[str, int]]:
        for name, given, beside in citations:
            step = given
            if step is None and beside and (run := self._library.run(name)):
                other = self._library.run(beside)
                step = run_data.find_parting(run, other) if other else None
            yield from ((each, step or 1) for each in (name, beside) if each)

    def _repeats(self, cited: Sequence[tuple[str, int]]) -> Iterator[tuple[str, int]]:
        groups = defaultdict(list)
        for row in self._library.listed.values():
            groups[row.task_id, row.harness, row.conditions].append(row.id)
        for name, step in cited:
            row = self._library.listed[name]
            yield from (
                (each, step) for each in groups[row.task_id, row.harness, row.conditions][:MAX_REPEATS]
            )

    def _add_runs(self, names: Sequence[str]) -> set[str]:
        """Add the runs' words and actions. Return the runs to list, which include those that are gone."""
        held, left = set(), TEXT_BYTES
        for name in names:
            if left <= 0:
                break
            held.add(name)
            if run := run_data.describe_run(self._library, name):
                self._runs[name] = run
                self.answers[f"runs/{name}"] = self._redact.all(run)
                left -= len(json.dumps(run))
        return held

    def _add_facts(self) -> None:
        chosen, left = [], COMPARED_PIXELS
        for name, run in self._runs.items():
            if (free := self._library.is_analysed(name)) or left > 0:
                chosen.append(name)
                frames = filter(None, (step["after"] for step in run["steps"] if not free))
                left -= sum(max(MIN_PIXELS, frame["width"] * frame["height"]) for frame in frames)
        for name, facts in self._library.analyse(chosen).items():
            self.answers[f"facts/{name}"] = self._redact.all(run_data.describe_facts(facts))

    def _add_partings(self) -> None:
        by_task = defaultdict(list)
        for name in sorted(self._runs):
            by_task[self._library.listed[name].task_id].append(name)
        for names in by_task.values():
            runs = [(name, run) for name in names if (run := self._library.run(name))]
            for (first, run), (second, other) in combinations(runs, 2):
                if step := run_data.find_parting(run, other):
                    self.answers[f"partings/{first}/{second}"] = step

    def _add_calls(self, steps: Sequence[tuple[str, int]]) -> None:
        left = CALL_BYTES
        for run, step in steps:
            if left > 0 and self._runs[run]["steps"][step - 1]["calls"]:
                calls = run_data.describe_calls(self._library, run, step)
                self.answers[f"calls/{run}/{step}"] = self._redact.all(calls)
                left -= len(json.dumps(calls))
                for _, url in (image for call in calls for image in call["images"]):
                    self._add_frame(run, url)

    def _add_frame(self, run_id: str, url: str) -> None:
        if url in self.answers or self._picture_bytes >= FULL_SIZE_BYTES + REDUCED_BYTES:
            return
        if data := run_data.load_frame(self._library, run_id, url.partition("?")[0].rpartition("/")[2]):
            if (key := hashlib.sha256(data).digest()) not in self._by_content:
                image = self._compress(data)
                self._by_content[key] = len(self.pictures) if image else None
                if image:
                    self.pictures.append(data_url(image))
                    self._picture_bytes += len(self.pictures[-1])
            self.answers[url] = self._by_content[key]

    def _compress(self, frame: bytes) -> bytes | None:
        size, full = frame_size(frame), self._picture_bytes < FULL_SIZE_BYTES
        pixels = size.width * size.height if size and full else 0
        if len(frame) <= max(LIGHT_BYTES, pixels / LIGHT_PIXELS_PER_BYTE):
            return frame
        jpeg = to_jpeg(frame, JPEG_QUALITY, None if full else REDUCED_WIDTH)
        return jpeg and min(frame, jpeg, key=len)
