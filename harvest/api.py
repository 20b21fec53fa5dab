"""The Python API, which the commands of the same names call. Imports are lazy, so that they start quickly."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, get_args

from harvest.errors import BudgetError, InputError
from harvest.records import GateName

if TYPE_CHECKING:
    from harvest.campaign.session import Session
    from harvest.campaign.status import SealedStatus, Status
    from harvest.campaign.try_harness import Tried
    from harvest.progress import Progress
    from ledger.records import Correction, CorrectionKind

Gate = GateName
PathArgument = str | PathLike[str]


class Campaign:
    """Runs and queries the campaign in a folder with a `harvest.toml`. Nothing stays open between calls.

    Progress is written to `log`, or else to stderr. Other paths count from the working directory.
    """

    def __init__(self, folder: PathArgument, *, log: TextIO | None = None) -> None:
        self.folder, self._log = Path(folder), log

    def run(self, *, gate: Gate | None = None, new: bool = False, nightly: bool = False) -> Status:
        """Run the search, or resume it. A cap on the budget is a `stop_reason`, not an error."""
        from harvest.campaign.search import search, stop_search
        from harvest.campaign.session import require_nightly_setup

        if gate not in (None, *get_args(Gate)):
            raise InputError(f"There is no gate {gate!r}. Give {' or '.join(map(repr, get_args(Gate)))}.")
        if nightly:
            require_nightly_setup(self.folder, fresh=new)
        try:
            with self._session(gate, new=new or nightly) as session:
                try:
                    if session.history().stop is None:
                        search(session, session.open_roles())
                except BudgetError:
                    if not nightly or (cap := session.models.budget.reached) is None:
                        raise
                    # Nobody is there to raise the cap, and each later night would only meet it again.
                    session.progress.note(
                        f"The campaign reached [budget] {cap}. The next night begins another."
                    )
                    stop_search(session.ledger, session.strategy, session.history(), "budget")
        except BudgetError as error:
            self._progress().note(str(error))
        return self.status()  # only now, as closing the session records the cap

    def stop(self) -> Status:
        """End the search with the best harness so far."""
        from harvest.campaign.search import stop_search

        with self._session(begun=True) as session:
            stop_search(session.ledger, session.strategy, session.history(), "operator")
        return self.status()

    def test(self) -> SealedStatus:
        """Run the seed harness and the selected one on the sealed test tasks, once the search has stopped."""
        from harvest.campaign.sealed import run_sealed_test

        with self._session(begun=True) as session:
            run_sealed_test(session)
        result = self.status().test
        assert result is not None
        return result

    def try_harness(self, harness: PathArgument, *, against: PathArgument | None = None) -> Tried:
        """Gate an edited harness folder against the incumbent, or against another folder."""
        from harvest.campaign.seed import require_folders
        from harvest.campaign.try_harness import try_harness

        edited, incumbent = Path(harness), Path(against) if against else None
        require_folders(edited, incumbent)
        with self._session(own_budget=True) as session:
            return try_harness(session, edited, incumbent)

    def status(self) -> Status:
        """Return the last campaign's scores, attempts and spending. It works while one runs."""
        from harvest.campaign.status import Status, open_ledger, read_status
        from harvest.config import FILE_NAME, STATE_FOLDER

        if (self.folder / FILE_NAME).exists() and not (self.folder / STATE_FOLDER).exists():
            return Status()
        with open_ledger(self.folder) as reader:
            return read_status(reader)

    def sql(self, query: str) -> list[dict[str, Any]]:
        """Return the rows of one SELECT over the ledger's views, with JSON's types."""
        from harvest.campaign.status import open_ledger
        from harvest.config import STATE_FOLDER
        from ledger.analysis import CombinedLedgers, to_json_rows

        open_ledger(self.folder).close()
        with CombinedLedgers({self.folder.name: self.folder / STATE_FOLDER}) as ledgers:
            return to_json_rows(ledgers.query(query))

    def correct(
        self,
        kind: CorrectionKind,
        subject: str | int | None = None,
        *,
        text: str = "",
        author: str | None = None,
        **changes: str,
    ) -> Correction:
        """Record a correction of a finding, mode or task, or a note. It works while a campaign runs.

        `text` is the note or the reason. `changes` are a `label`, a `to_mode`, or a finding's new fields.
        """
        from harvest.campaign.corrections import correct

        receipt = correct(self.folder, kind, subject, text=text, author=author, **changes)
        for notice in receipt.notices:
            self._progress().note(notice)
        return receipt.correction

    def corrections(self) -> list[dict[str, Any]]:
        """Return the rows of the `corrections` view, oldest first."""
        return self.sql("FROM corrections ORDER BY recorded_at")

    def report(self, out: PathArgument) -> None:
        """Write the last campaign as one HTML file."""
        from harvest.campaign.status import open_ledger
        from harvest.config import STATE_FOLDER
        from harvest.report import write_report

        with open_ledger(self.folder) as reader:
            write_report(reader, self.folder / STATE_FOLDER, Path(out))

    @contextlib.contextmanager
    def _session(
        self, gate: Gate | None = None, *, new: bool = False, begun: bool = False, own_budget: bool = False
    ) -> Iterator[Session]:
        from harvest.campaign.frozen_config import read_config_with_gate
        from harvest.campaign.session import open_session
        from harvest.campaign.status import open_ledger

        if begun:
            open_ledger(self.folder).close()
        config, progress = read_config_with_gate(self.folder, gate, new=new), self._progress()
        with open_session(self.folder, progress, new=new, config=config, own_budget=own_budget) as session:
            yield session

    def _progress(self) -> Progress:
        from harvest.progress import Progress

        return Progress(self._log)
