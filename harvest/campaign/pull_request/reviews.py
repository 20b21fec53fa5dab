"""Records what reviewers turn down: a patch that they drop, and those of a request that they close."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.campaign.corrections import correct
from harvest.campaign.pull_request.github import GitHub, PullRequest
from harvest.campaign.status import open_ledger
from harvest.errors import InputError
from harvest.report.pull_request import read_marker
from ledger.corrections import read_corrections
from ledger.history import Attempt, read_attempts
from ledger.records import Correction
from ledger.turned_down import Refusal, read_turned_down


@dataclass(frozen=True)
class Reviews:
    """The reviewers' word on the patches of one campaign folder's ledger."""

    folder: Path

    def turned_down(self) -> list[Refusal]:
        with open_ledger(self.folder) as reader:
            return read_turned_down(reader, read_corrections(reader).standing)

    def drop(self, numbers: Collection[int], reason: str, merged: Collection[str]) -> None:
        """Turn down the patches of these attempts. `merged` are the harnesses of those that the base has."""
        proposable = {a.plan.attempt: a.patch for a in self._attempts() if a.patch and a.was_run}
        for number in numbers:
            if number not in proposable:
                raise InputError(
                    f"There is no patch {number}. Give the number in its heading in the pull request, "
                    "which is its attempt's. `harvest pr --no-push` prints them."
                )
            if proposable[number].harness in merged:
                raise InputError(
                    f"Patch {number} has been merged, so it cannot be dropped. Revert its commit."
                )
        for number in sorted(set(numbers)):
            correct(self.folder, "turn_down", str(number), text=reason)

    def patches_of(self, request: PullRequest) -> list[Attempt]:
        """Find the attempts whose patches a request holds, going by the comment hidden in its body."""
        if (marker := read_marker(request.body or "")) is None:
            return []
        selected, named = marker
        makers = sorted(self._attempts(), key=lambda attempt: not attempt.promoted)
        by_harness = {a.patch.harness[:12]: a for a in reversed(makers) if a.patch and a.was_run}
        if named is not None:
            return [by_harness[name] for name in named if name in by_harness]
        found: list[Attempt] = []
        while (attempt := by_harness.pop(selected[:12], None)) and (
            not found or attempt.plan.campaign == found[0].plan.campaign
        ):
            found.append(attempt)
            selected = attempt.plan.base
        return found

    def take_in_closed(
        self, github: GitHub, requests: Sequence[PullRequest], merged: Collection[str]
    ) -> None:
        """Turn down the patches of each request that was closed unmerged. One that was lifted stays so."""
        for request in (each for each in requests if each.state != "open" and not each.merged_at):
            with open_ledger(self.folder) as reader:
                known = {each.subject for each in reader.read(Correction, source=request.html_url)}
            patches = [a for a in self.patches_of(request) if a.patch and a.patch.harness not in merged]
            if numbers := [a.plan.attempt for a in patches if str(a.plan.attempt) not in known]:
                comments = github.comments_of_writers(request)
                reason = "\n".join(f"{comment.author}: {comment.text}" for comment in comments)
                author = comments[0].author if comments else "a reviewer"
                for number in numbers:
                    correct(
                        self.folder,
                        "turn_down",
                        str(number),
                        text=reason,
                        author=author,
                        source=request.html_url,
                    )

    def _attempts(self) -> Sequence[Attempt]:
        with open_ledger(self.folder) as reader:
            return read_attempts(reader)
