"""The Python API, which the commands of the same names call. Imports are lazy, so that they start quickly."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, Unpack

from harvest.arguments import (
    Arms,
    Gate,
    PathArgument,
    PullRequest,
    Training,
    compare_options,
    ledger_time,
    optional_path,
    pull_request_options,
    require_counts,
    require_known_gate,
    require_list,
    train_options,
)
from harvest.errors import BudgetError, InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from harvest.campaign.clean import CleanResult
    from harvest.campaign.compare.plan import ComparisonEstimate
    from harvest.campaign.compare.result import ComparisonResult
    from harvest.campaign.doctor import SetupCheck
    from harvest.campaign.estimate import CostEstimate
    from harvest.campaign.pull_request import PullRequestResult
    from harvest.campaign.replay import ReplayResult
    from harvest.campaign.session import Session
    from harvest.campaign.set_aside import SetAside
    from harvest.campaign.status import SealedStatus, Status
    from harvest.campaign.try_harness import Tried
    from harvest.progress import Progress
    from harvest.report.export.rows import Manifest
    from harvest.training.card import TrainingCard
    from ledger.records import Correction, CorrectionKind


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

        require_known_gate(gate)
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

    def estimate(self, *, gate: Gate | None = None, new: bool = False) -> CostEstimate:
        """Estimate the rollouts and the cost of `run`, and run nothing."""
        from harvest.campaign.estimate import estimate_cost

        require_known_gate(gate)
        return estimate_cost(self.folder, new=new, gate=gate)

    def doctor(self, *, episode: bool = True) -> Iterator[SetupCheck]:
        """Check the set-up, and yield each check as it ends. With `episode`, the last plays one task."""
        from harvest.campaign.doctor import check_setup

        return check_setup(self.folder, episode=episode)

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

    def replay(self, harness: PathArgument, *, against: PathArgument | None = None) -> ReplayResult:
        """Find which recorded search runs an edited harness changes, with no environment and no model."""
        from harvest.campaign.replay import replay_edit

        return replay_edit(self.folder, Path(harness), optional_path(against), self._progress())

    def compare(self, **arms: Unpack[Arms]) -> ComparisonResult:
        """Score every backbone with every harness and step limit. After the search, it opens the seal."""
        from harvest.campaign.compare import compare
        from harvest.campaign.compare.result import with_chart

        options = compare_options(arms)
        with self._session() as session:
            return with_chart(session, compare(session, options))

    def estimate_comparison(self, **arms: Unpack[Arms]) -> ComparisonEstimate:
        """Count the rollouts of `compare` and estimate their cost, and run nothing."""
        from harvest.campaign.compare.plan import estimate_comparison

        return estimate_comparison(self.folder, compare_options(arms))

    def status(self) -> Status:
        """Return the last campaign's scores, attempts and spending. It works while one runs."""
        from harvest.campaign.status import Status, open_ledger, read_status
        from harvest.config import FILE_NAME, STATE_FOLDER

        if (self.folder / FILE_NAME).exists() and not (self.folder / STATE_FOLDER).exists():
            return Status()
        with open_ledger(self.folder) as reader:
            return read_status(reader)

    def sql(self, query: str, *, others: Sequence[PathArgument] = ()) -> list[dict[str, Any]]:
        """Return the rows of one SELECT, with JSON's types. `others` are further folders to query with it."""
        from harvest.campaign.queries import open_ledgers
        from ledger.analysis import to_json_rows

        with open_ledgers(self._with(others), query) as ledgers:
            return to_json_rows(ledgers.query(query))

    def data_frame(self, query: str, *, others: Sequence[PathArgument] = ()) -> DataFrame:
        """Return the rows of one SELECT as a pandas data frame."""
        from harvest.campaign.queries import open_ledgers

        if importlib.util.find_spec("pandas") is None:
            raise InputError("A data frame needs pandas: `pip install pandas`. `sql` and `save_rows` do not.")
        with open_ledgers(self._with(others), query) as ledgers:
            return ledgers.data_frame(query)

    def save_rows(self, query: str, out: PathArgument, *, others: Sequence[PathArgument] = ()) -> None:
        """Write the rows of one SELECT to a .csv, .parquet or .json file."""
        from harvest.campaign.queries import write_rows

        write_rows(self._with(others), query, Path(out))

    def modes(
        self, *, campaign: int | None = None, all_campaigns: bool = False, others: Sequence[PathArgument] = ()
    ) -> list[dict[str, Any]]:
        """Return the failure modes, with their sizes and costs: by default, the last campaign's."""
        from ledger.analysis import modes_query

        return self.sql(modes_query(campaign, all_campaigns, several=bool(others)), others=others)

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

    def pull_request(self, **options: Unpack[PullRequest]) -> PullRequestResult:
        """Make a branch of the promoted patches and, unless `push` is false, open or update its request."""
        from harvest.campaign.pull_request import propose_pull_request

        with self._progress().activate():
            return propose_pull_request(self.folder, pull_request_options(options))

    def set_aside(
        self,
        since: datetime,
        until: datetime | None = None,
        *,
        domain: str | None = None,
        reason: str = "no reason was given.",
        confirm: Callable[[SetAside], object] = lambda _: None,
    ) -> SetAside:
        """Take the runs of a period out of every score, for good. `confirm` may raise to prevent it."""
        from harvest.campaign.set_aside import Period, set_aside_period

        period = Period(ledger_time(since), ledger_time(until or datetime.now(UTC)), domain)
        return set_aside_period(self.folder, period, reason, confirm)

    def train(self, out: PathArgument, **options: Unpack[Training]) -> TrainingCard:
        """Train a model on the runs of search tasks, and write it to a new folder. The same call resumes."""
        from harvest.campaign.train import train

        return train(self.folder, Path(out), train_options(options), self._progress())

    def export(self, out: PathArgument, *, screens: int = 4, judged: bool = False) -> Manifest:
        """Write the runs of search tasks to a folder, as training data."""
        from harvest.campaign.export import export_runs

        require_counts(screens=screens)
        return export_runs(self.folder, Path(out), screens=screens, judged=judged)

    def clean(self, *, dry_run: bool = False) -> CleanResult:
        """Delete the screenshots that nothing needs any more."""
        from harvest.campaign.clean import clean_campaign

        return clean_campaign(self.folder, dry_run=dry_run)

    def _with(self, others: Sequence[PathArgument]) -> list[Path]:
        return [self.folder, *map(Path, require_list("others", others))]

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
