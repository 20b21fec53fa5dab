"""A page's way to the viewer: links to runs, pictures of steps, and the data that an offline file holds."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import urlencode

from gaft import RunFacts
from harvest.report.embedding import Embedding
from harvest.report.gallery import Gallery
from harvest.report.html import Redactor
from harvest.report.library import RunLibrary
from ledger.imports import RunImport
from ledger.listing import held_out_tasks
from ledger.reader import LedgerReader


class Viewer:
    """Makes one page's links. A `served` page gets only URLs, so that building it reads no run.

    It shows the last campaign, unless given `imported` runs. `facts`, by id, are of runs already analysed.
    """

    def __init__(
        self,
        reader: LedgerReader,
        state: Path,
        *,
        served: bool = False,
        imported: RunImport | None = None,
        facts: Mapping[str, RunFacts] | None = None,
    ) -> None:
        self.served = served
        self.version = ""
        """Set by the server, so that the page can tell when it is out of date."""
        self.held_out = held_out_tasks(reader)
        self._read_runs = partial(RunLibrary, reader, state, imported, facts)
        self._citations: dict[tuple[str, int | None, str | None], None] = {}

    @cached_property
    def runs(self) -> RunLibrary:
        """The runs that may be shown. They are listed on first use, which a page's headline precedes."""
        return self._read_runs()

    @cached_property
    def gallery(self) -> Gallery:
        return Gallery(self.runs, self.link, self.served)

    def link(self, rollout_id: str | None, step: int | None = None, beside: str | None = None) -> str | None:
        """Return the address of a run's step, or None if the run may not be shown.

        It opens beside its repeats, or else beside the run `beside`, and then by default where they part.
        An offline file embeds what was linked to, and the earliest links get its pictures first.
        """
        if rollout_id is None or rollout_id not in self.runs.listed:
            return None
        step = None if step is None else max(step, 1)
        beside = beside if beside in self.runs.listed else None
        self._citations[rollout_id, step, beside] = None
        fields = {"run": rollout_id, "step": step, "beside": beside}
        return "#" + urlencode({name: value for name, value in fields.items() if value})

    def list_link(self, **filters: str) -> str:
        """Return the address of the list of runs, by task, mode, signal, harness, outcome or text."""
        return f"#runs&{urlencode(filters)}" if filters else "#runs"

    @cached_property
    def embedded(self) -> Embedding:
        """The data for an offline file. The page asks for it last, when all its links are known."""
        return Embedding(self.runs, self._citations, Redactor(self.held_out))
