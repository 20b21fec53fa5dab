"""The patches that a reviewer turned down, and how to know one again under another attempt's number."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ledger.history import Attempt, read_attempts
from ledger.reader import LedgerReader
from ledger.records import Correction, Proposal

SAME_LINES = 0.8
"""A patch repeats another if it changes this share of the other's lines of code in the same way."""
_TEST_FILE = re.compile(r"(^|/)(tests?/|test_[^/]*\.py$|[^/]*_test\.py$)")


@dataclass(frozen=True)
class Refusal:
    """A patch that a person refused, with their reason."""

    attempt: Attempt
    correction: Correction

    def covers(self, plan: Proposal, diff: str) -> bool:
        """Whether a patch repeats this one: it uses one of its remedies, or makes nearly all its edits."""
        if remedies_of(plan) & remedies_of(self.attempt.plan):
            return True
        refused = _edits(self.attempt.patch.diff if self.attempt.patch else "")
        return bool(refused) and len(refused & _edits(diff)) >= SAME_LINES * len(refused)


def read_turned_down(reader: LedgerReader, corrections: Iterable[Correction]) -> list[Refusal]:
    """Find the attempts that these corrections turn down, in any campaign."""
    by_attempt = {each.subject: each for each in corrections if each.kind == "turn_down"}
    attempts = read_attempts(reader) if by_attempt else ()
    named = [Refusal(a, found) for a in attempts if (found := by_attempt.get(str(a.plan.attempt)))]
    # The number of an attempt that was withdrawn is used again.
    return [each for each in named if each.attempt.plan.recorded_at < each.correction.recorded_at]


def find_refusal(turned_down: Iterable[Refusal], attempt: Attempt) -> Refusal | None:
    """Return the refusal of this very attempt, or else of a patch that it repeats."""
    plan, diff = attempt.plan, attempt.patch.diff if attempt.patch else ""
    own_first = sorted(turned_down, key=lambda each: each.attempt.plan.attempt != plan.attempt)
    return next(
        (t for t in own_first if t.attempt.plan.attempt == plan.attempt or t.covers(plan, diff)), None
    )


def remedies_of(plan: Proposal) -> set[str]:
    return set(plan.remedy.split("+")) if plan.remedy else set()


def edits_by_file(diff: str) -> dict[str, list[str]]:
    """Return each file's added and removed lines, which keep their leading + or -."""
    files = {}
    for part in re.split(r"(?m)^diff --git ", diff)[1:]:
        header, _, hunks = part.partition("\n@@")
        path = re.split(r' "?b/', header.partition("\n")[0])[-1].removesuffix('"')
        files[path] = [line for line in hunks.split("\n") if line.startswith(("+", "-"))]
    return files


def _edits(diff: str) -> set[str]:
    """Return the changed lines that say what a patch does, without their spaces."""
    files = edits_by_file(diff)
    code = [path for path in files if not _TEST_FILE.search(path)]
    # Markdown is the Harness Card, unless the patch is to a prompt and has nothing else.
    code = [path for path in code if not path.endswith(".md")] or code
    lines = {"".join(line.split()) for path in code for line in files[path]}
    return {line for line in lines if re.search(r"\w", line) and not line[1:].startswith("#")}
