"""Kills a campaign again and again, and compares what is left with an undisturbed one."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from harvest.rollout.store import RECEIPT, Receipt
from ledger import records
from ledger.calls import ModelCall, Reservation
from ledger.reader import open_snapshot
from ledger.writer import Ledger
from support import logged, victim
from support.campaigns import TESTS, processes_mentioning
from support.paid import paid_campaign, serving
from support.victim import STAGES, Aim

WORKERS = 2
ROLE_SECONDS = 0.1
PATIENCE_SECONDS = 120
COMPARED = (
    *(
        records.CampaignRecord,
        records.Epoch,
        records.Rollout,
        records.Fault,
        records.Analysis,
        records.Finding,
    ),
    *(
        records.Mode,
        records.Round,
        records.Plan,
        records.Patch,
        records.CheckRecord,
        records.AssessmentRecord,
    ),
    *(records.Decision, records.Stop, records.SealOpening, records.SealedResult),
)


@dataclass(frozen=True)
class Kill:
    aim: Aim
    within: bool
    episodes_in_flight: int
    role_calls_in_flight: int


@dataclass(frozen=True)
class CampaignState:
    """What the ledger and the store hold, beside what the environment and the server saw."""

    records: Counter
    stored: int
    role_replies: int
    role_holds: int
    holds: int
    events: Counter
    sold: Counter

    @property
    def roles_sold(self):
        return self.sold.total() - self.sold["backbone"]


class Trial:
    """One campaign. All are played in one folder, whose path and seal are part of their records."""

    def __init__(self, root, server):
        self.folder, self.temporary, self.log = root / "campaign", root / "t", root / "stages"
        self.server = server
        if not self.folder.exists():
            paid_campaign(self.folder, server, WORKERS)
            self.temporary.mkdir()
        shutil.rmtree(self.folder / "state", ignore_errors=True)
        (self.folder / logged.LOG).write_text("")
        server.sold.clear()

    def command(self, name, aim=None):
        """Run a command under victim.py, and return its notes once it has left nothing behind."""
        self.log.write_text("")
        arguments = [self.log, json.dumps(aim and asdict(aim)), "-C", self.folder, name]
        path = os.pathsep.join([str(TESTS.parent), str(TESTS)])
        ended = subprocess.run(
            [sys.executable, "-P", victim.__file__, *arguments],
            env=os.environ | {"TMPDIR": str(self.temporary), "PYTHONPATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
        assert ended.returncode == (-signal.SIGKILL if aim else 0), ended.stderr
        notes = [json.loads(line) for line in self.log.read_text().splitlines()]
        for worker in notes[-1].get("frozen", ()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        wait_until_gone(self.temporary)
        return notes

    def read_state(self):
        """Read a copy of the ledger, so that the next command is the first to recover the real one."""
        state, copy = self.folder / "state", self.folder / "copy"
        if (state / "ledger.duckdb").exists():
            open_snapshot(state).close()
        shutil.rmtree(copy, ignore_errors=True)
        (copy / "live").mkdir(parents=True)
        for file in state.glob("live/ledger.duckdb*"):
            shutil.copy(file, copy / "live")
        receipts = [
            Receipt.model_validate_json(path.read_bytes()) for path in state.glob(f"rollouts/**/{RECEIPT}")
        ]
        stored = {receipt.rollout.id: receipt.rollout for receipt in receipts}
        with Ledger(copy) as ledger:
            assert all(stored[rollout.id] == rollout for rollout in ledger.read(records.Rollout))
            holds, calls = ledger.read(Reservation), ledger.read(ModelCall)
            facts = Counter(_facts(record) for kind in COMPARED for record in ledger.read(kind))
        return CampaignState(
            records=facts,
            stored=len(stored),
            role_replies=sum(call.reply is not None for call in calls),
            role_holds=sum(hold.question is not None for hold in holds),
            holds=len(holds),
            events=Counter((self.folder / logged.LOG).read_text().split()),
            sold=self.server.sold.copy(),
        )


def wait_until_gone(temporary):
    """Every file under this TMPDIR, and every process that was given it."""
    end = time.monotonic() + PATIENCE_SECONDS
    while left := processes_mentioning(temporary) + list(temporary.iterdir()):
        assert time.monotonic() < end, f"left behind: {left}"
        time.sleep(0.1)


def _facts(record):
    return record.table, record.model_dump_json(exclude={"recorded_at", "seconds"})


def kill_and_resume(root, schedules, rng, commands=("run", "test")):
    """Each schedule is a campaign: the stages to kill it in, in order. Yields each kill, once checked."""
    with serving(ROLE_SECONDS) as server:
        trial = Trial(Path(root), server)
        notes = [note for name in commands for note in trial.command(name)]
        seconds, undisturbed = (
            {note["stage"]: note["seconds"] for note in reversed(notes)},
            trial.read_state(),
        )
        assert any('"decision":"promote"' in facts for _, facts in undisturbed.records)
        for stages in schedules:
            aims = [Aim(stage, rng.random() * seconds[stage], rng.random() < 1 / 3) for stage in stages]
            yield from _disturb(Trial(Path(root), server), aims, commands, undisturbed)


def _disturb(trial, aims, commands, undisturbed):
    before = trial.read_state()
    for name in commands:
        for aim in (aim for aim in aims if (aim.stage == list(STAGES)[-1]) == (name == "test")):
            last, after = trial.command(name, aim)[-1], trial.read_state()
            assert last["killed"] == aim.stage
            yield _check_kill(aim, last["when"] == "within", before, after, undisturbed)
            before = after
        trial.command(name)
    _check_end(before, trial.read_state(), undisturbed)


def _check_kill(aim, within, before, after, undisturbed):
    assert before.records <= after.records <= undisturbed.records, after.records - undisturbed.records
    events, stored = after.events - before.events, after.stored - before.stored
    in_flight = events["begun"] - stored
    assert 0 <= in_flight <= WORKERS
    # A worker that is itself killed may be between the evaluator's answer and the store.
    assert events["finished"] - stored <= in_flight * aim.workers_too, "a finished episode was lost"
    assert after.sold.total() <= after.holds, "the budget has not heard of a call"
    unanswered = (after.role_holds - after.role_replies) - (before.role_holds - before.role_replies)
    return Kill(aim, within, in_flight, unanswered)


def _check_end(last_kill, end, undisturbed):
    assert end.records == undisturbed.records, (
        end.records - undisturbed.records,
        undisturbed.records - end.records,
    )
    lost = last_kill.events["begun"] - last_kill.stored
    assert (end.stored, end.events["begun"]) == (undisturbed.stored, undisturbed.stored + lost)
    # A lost episode made a call for each of its steps, and at most one more.
    spare_steps = end.events["step"] - undisturbed.events["step"]
    assert end.sold["backbone"] - undisturbed.sold["backbone"] <= spare_steps + lost
    assert end.role_replies == undisturbed.role_replies, "a stored reply was bought again"
    assert end.roles_sold - undisturbed.roles_sold <= last_kill.role_holds - last_kill.role_replies
