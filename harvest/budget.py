"""A campaign's caps on dollars, rollouts and time. The ledger keeps the tally across resumes."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

from harvest.config import BudgetSettings
from harvest.errors import BudgetError
from ledger.calls import Cap, ModelCall, Reservation, WallTime, read_known_dollars, read_seconds
from ledger.errors import LedgerError
from ledger.reader import LedgerReader
from ledger.records import Fault, Rollout
from ledger.writer import Ledger

CLOCK_EVERY_SECONDS = 30.0
POLL_SECONDS = 0.2


class Budget:
    """Shared by all threads. Once one cap is reached, nothing more begins."""

    def __init__(
        self,
        ledger: Ledger,
        campaign: int,
        caps: BudgetSettings,
        *,
        count_from_zero: bool = False,
        cap_option: str = "",
    ) -> None:
        """With `afresh`, the caps count only what is spent from now on. `cap_option` names an option."""
        self._raised_by = cap_option
        self._ledger, self.campaign, self.caps = ledger, campaign, caps
        self.reached: Cap | None = None
        self._spent = 0.0 if count_from_zero else read_known_dollars(ledger, campaign)
        self._rollouts_before = rollouts_used(ledger, campaign) if count_from_zero else 0
        self._held: dict[str, float | None] = {}
        self._ending = False
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._clocked = time.monotonic()
        self._began = self._clocked - (0 if count_from_zero else read_seconds(ledger, campaign))
        self._why = ""

    @contextlib.contextmanager
    def track_time(self) -> Iterator[None]:
        """Records the time as it passes, so that a kill loses little of it."""
        self._clock()
        timer = threading.Thread(target=self._keep_time, daemon=True)
        timer.start()
        try:
            yield
        except Exception:  # but not Ctrl-C, which must not wait
            self._await_paid_calls()
            raise
        finally:
            self.close()
            timer.join()
            self._clock()

    def close(self) -> None:
        """Ends the waits of threads that outlive their command, as after Ctrl-C."""
        self._closed.set()

    def seconds_left(self) -> float:
        hours = self.caps.hours
        return math.inf if hours is None else hours * 3600 - (time.monotonic() - self._began)

    def require_time(self) -> None:
        if self._closed.is_set():
            raise BudgetError("The campaign was closed.")
        if self.seconds_left() <= 0:
            self._stop("hours", f"The campaign has used its {self.caps.hours:g} hours.")

    def require_open(self) -> None:
        if self.reached:
            raise BudgetError(self._why)
        if self._ending:
            raise BudgetError("The campaign is closing.")
        self.require_time()

    def pause(self, seconds: float) -> None:
        self._closed.wait(max(0, min(seconds, self.seconds_left())))
        self.require_open()

    def allow_rollouts(self, wanted: int) -> int:
        """How many of them may begin: at least one. A try that a fault spoiled counts as a rollout."""
        self.require_open()
        if self.caps.rollouts is None:
            return wanted
        left = self.caps.rollouts + self._rollouts_before - rollouts_used(self._ledger, self.campaign)
        if left <= 0:
            self._stop("rollouts", f"The campaign has used its {self.caps.rollouts:,} rollouts.")
        return min(wanted, left)

    def hold(self, hold: Reservation) -> None:
        """Set aside the most that a call can cost, waiting for calls in flight if they are in the way."""
        cap, most = math.inf if self.caps.dollars is None else self.caps.dollars, hold.dollars or 0
        with self._changed:
            self.require_open()
            while most and self._spent + sum(filter(None, self._held.values())) + most > cap:
                if not any(self._held.values()):
                    self._stop(
                        "dollars",
                        f"${self._spent:,.2f} of ${cap:,.2f} is spent, and the {hold.role}'s next call "
                        f"could cost ${most:,.2f}.",
                    )
                self._changed.wait(POLL_SECONDS)
                self.require_open()
            if hold.dollars != 0:
                self._ledger.add(hold)
            self._held[hold.id] = hold.dollars

    def settle(self, call: ModelCall) -> None:
        with self._changed:
            del self._held[call.id]
            self.count(call.dollars or 0)
            self._changed.notify_all()
            self._ledger.add(call)

    def count(self, dollars: float) -> None:
        with self._changed:
            self._spent += dollars

    def _await_paid_calls(self) -> None:
        """When one thread fails, the replies that the others await are paid for, and so worth storing."""
        with self._changed:
            self._ending = True
            self._changed.wait_for(lambda: all(dollars == 0 for dollars in self._held.values()))

    def _stop(self, cap: Cap, why: str) -> NoReturn:
        with self._changed:
            if self.reached is None:
                setting = self._raised_by or f"[budget] {cap}"
                self._why = f"{why} All finished work is kept. To go on, raise {setting} and run again."
                self.reached = cap
        raise BudgetError(self._why)

    def _keep_time(self) -> None:
        with contextlib.suppress(LedgerError):  # the campaign's next write meets it too, and reports it
            while not self._closed.wait(CLOCK_EVERY_SECONDS):
                self._clock()

    def _clock(self) -> None:
        since, self._clocked = self._clocked, time.monotonic()
        self._ledger.add(WallTime(campaign=self.campaign, seconds=self._clocked - since, cap=self.reached))


def rollouts_used(reader: LedgerReader, campaign: int) -> int:
    return reader.count(Rollout, campaign=campaign) + reader.count(Fault, campaign=campaign)
