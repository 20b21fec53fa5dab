"""Fills a campaign's disks at chosen moments. Run it where the two folders are small file systems.

Usage: full_disk.py CAMPAIGN, with TMPDIR set. It prints what happened as JSON.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from harvest.campaign.search import search
from harvest.errors import HarvestError
from harvest.workspace import Workspace
from ledger.records import Decision, Rollout
from ledger.writer import Ledger
from support import logged
from support.campaigns import make_campaign, session


def filling(owner, name, folder, when):
    """The disk is full from the first such call for which `when` holds."""
    method = getattr(owner, name)

    def observed(self, *arguments, **options):
        if when(*arguments, **options):
            logged.fill(folder)
        return method(self, *arguments, **options)

    return patch.object(owner, name, observed)


def causes(error):
    """Closing the ledger on a full disk fails too, and hides what failed first."""
    return [*causes(error.__context__), str(error)] if error else []


def run(folder):
    with session(folder) as opened:
        return search(opened, opened.open_roles())


def main(folder):
    def candidates(*records):
        return any(isinstance(record, Rollout) and record.harness != seed for record in records)

    settings = {"environment": {"kind": "support.logged.LoggingPanel"}, "search": {"repeats": 1, "rounds": 1}}
    temporary, said = Path(tempfile.gettempdir()), {}
    with session(make_campaign(folder, **settings)) as opened:
        seed = opened.campaign.seed
    moments = {
        "store": contextlib.nullcontext(),
        "git": filling(Workspace, "freeze", folder, lambda *_, parent=None, **__: parent),
        "temporary": filling(Ledger, "add", temporary, candidates),
        "ledger": filling(Ledger, "add", folder, lambda *records: isinstance(records[-1], Decision)),
    }
    (folder / "trouble").write_text("fill")
    for name, moment in moments.items():
        try:
            with moment:
                run(folder)
        except (HarvestError, OSError) as error:
            said[name] = " ".join(causes(error))
        for path in (folder / "filler", temporary / "filler", folder / "trouble"):
            path.unlink(missing_ok=True)
    history = run(folder)
    with Ledger(folder / "state") as ledger:
        scores = [(rollout.status, rollout.score) for rollout in ledger.read(Rollout)]
    finished = (folder / logged.LOG).read_text().split().count("finished")
    decisions = [attempt.decision.decision for attempt in history.attempts]
    print(json.dumps({"said": said, "decisions": decisions, "scores": scores, "finished": finished}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
