"""`sql` and `modes`: opens the ledgers that a query reads, and writes its rows to a file."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from harvest.config import STATE_FOLDER
from harvest.errors import InputError
from harvest_core.scratch import scratch_folder
from ledger.analysis import CombinedLedgers, to_csv, to_json_rows
from ledger.reader import SNAPSHOT, QueryResult, open_snapshot
from ledger.steps import readable_without_steps

FILE_FORMATS = ("json", "csv", "parquet")
_MAY_READ_STEPS = re.compile(r"\b(steps|decisive_steps|tasks|regressions)\b", re.IGNORECASE)


@contextlib.contextmanager
def open_ledgers(folders: Sequence[Path], query: str = "") -> Iterator[CombinedLedgers]:
    """Open the folders' ledgers, each named for its folder, or by its whole path if two names clash."""
    places = [folder.resolve() for folder in folders]
    for place in places:
        if not (place / STATE_FOLDER / SNAPSHOT).is_file():
            raise InputError(
                f"There is no ledger in {place}. Give the folder of a campaign or a diagnosis, or start a "
                "campaign with `harvest run`."
            )
        if places.count(place) > 1:
            raise InputError(f"{place} is given twice, which would count its rows twice. Give it once.")
    names = [place.name for place in places]
    states = {p.name if names.count(p.name) == 1 else str(p): p / STATE_FOLDER for p in places}
    with contextlib.ExitStack() as opened:
        if _MAY_READ_STEPS.search(query):
            states = {name: opened.enter_context(_with_all_steps(state)) for name, state in states.items()}
        yield opened.enter_context(CombinedLedgers(states))


def write_rows(folders: Sequence[Path], query: str, out: Path, form: str | None = None) -> None:
    """Write a query's rows to a file, in the format that its extension names unless `form` does."""
    if (form := form or out.suffix[1:].lower()) not in FILE_FORMATS:
        raise InputError(f"Name the format of {out}: end it in .json, .csv or .parquet, or give --format.")
    if any(out.resolve().is_relative_to((folder / STATE_FOLDER).resolve()) for folder in folders):
        raise InputError(f"{out} lies in a campaign's state folder. Choose another place.")
    with open_ledgers(folders, query) as ledgers:
        out.parent.mkdir(parents=True, exist_ok=True)
        if form == "parquet":
            ledgers.write_parquet(query, out)
        else:
            out.write_bytes(to_text(ledgers.query(query), form).encode())


def to_text(result: QueryResult, form: str) -> str:
    return to_csv(result) if form == "csv" else json.dumps(to_json_rows(result), indent=2) + "\n"


@contextlib.contextmanager
def _with_all_steps(state: Path) -> Iterator[Path]:
    """Yield a state folder whose ledger has every run's steps: this one, or a temporary, completed copy.

    A running campaign has not stored its newest, and an earlier release stored none.
    """
    with open_snapshot(state) as reader:
        complete = not readable_without_steps(reader, state)
    if complete:
        yield state
        return
    from harvest.campaign.stored_steps import store_missing_steps
    from ledger.writer import Ledger

    with scratch_folder() as copy:
        shutil.copyfile(state / SNAPSHOT, copy / SNAPSHOT)
        with Ledger(copy) as ledger:
            store_missing_steps(ledger, state)
        yield copy
