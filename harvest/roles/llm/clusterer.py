"""The model-driven Cross-task Clusterer."""

import itertools
import re
from collections.abc import Container, Iterator, Mapping, Sequence

from harvest.errors import ModelError
from harvest.models.chat import REQUEST_REFUSED, Conversation, StrictSchema
from harvest.progress import note
from harvest.roles.clusterer import MIN_TASKS
from harvest.roles.llm import ModelRole, by_short_name
from harvest.roles.parallel import parallel_map
from ledger.records import Finding, Grouping, Mode

BATCH_SIZE = 40


class ModeReply(StrictSchema):
    """One failure mode, and the findings that belong to it."""

    same_as: str | None
    """The id of the known mode that this is, or null for a new one."""
    label: str
    mechanism: str
    membership_test: str
    behavioural_target: str | None
    findings: list[str]


class ClustererReply(StrictSchema):
    """The modes of one batch of findings."""

    modes: list[ModeReply]


class ModelClusterer(ModelRole):
    """A Clusterer that has a model sort each category's findings, in batches."""

    def cluster(self, findings: Sequence[Finding], earlier: Sequence[Mode]) -> list[Grouping]:
        def cluster_category(category: str) -> list[Grouping]:
            members = [finding for finding in findings if finding.category == category]
            return self._cluster_category(members, [mode for mode in earlier if mode.category == category])

        categories = sorted({finding.category for finding in findings})
        grouped = dict(parallel_map(self, cluster_category, categories))
        return [grouping for category in categories for grouping in grouped[category]]

    def _cluster_category(self, findings: Sequence[Finding], earlier: Sequence[Mode]) -> list[Grouping]:
        """Group one category's findings. A batch sees all groups so far, so a rare mode is still found."""
        if not earlier and len({finding.task_id for finding in findings}) < MIN_TASKS:
            return []
        category = findings[0].category
        known = {
            mode.id: Grouping(
                **mode.model_dump(include=set(Grouping.model_fields) - {"findings"}), findings=()
            )
            for mode in sorted(earlier, key=lambda mode: mode.id)
        }
        for start in range(0, len(findings), BATCH_SIZE):
            batch = by_short_name("F", findings[start : start + BATCH_SIZE], start + 1)
            for group in self._ask_about_batch(category, batch, known).modes:
                ids = [batch.pop(name).id for name in group.findings if name in batch]
                old = known.get(group.same_as or "")
                name = old.id if old else _new_mode_id(category, group.label, known)
                if ids:
                    members = {*ids, *(old.findings if old else ())}
                    signals = {finding.signal for finding in findings if finding.id in members}
                    known[name] = Grouping(
                        **group.model_dump(exclude={"same_as", "findings"}),
                        id=name,
                        category=category,
                        signal=signals.pop() if len(signals) == 1 else None,
                        findings=tuple(finding.id for finding in findings if finding.id in members),
                    )
        return [grouping for grouping in known.values() if grouping.findings]

    def _ask_about_batch(
        self, category: str, batch: Mapping[str, Finding], known: Mapping[str, Grouping]
    ) -> ClustererReply:
        modes = list(known.values())
        task = self._prompts.render("clusterer_batch", category=category, findings=batch, known=modes)
        conversation = Conversation.opening(self._prompts.render("clusterer"), task)
        try:
            reply = self._model.ask(conversation, ClustererReply)
        except REQUEST_REFUSED as error:  # with no groups, the category's modes would be recorded as cured
            raise ModelError(
                f"The Clusterer could not sort {category}: {error} Choose another model under [roles], "
                "and run again."
            ) from error
        try:
            if problems := list(_reply_problems(reply, batch, known)):
                return self._model.ask(self._with_correction(conversation, reply, problems), ClustererReply)
        except REQUEST_REFUSED as error:
            note(f"  Some findings in {category} were not sorted: {error}")
        return reply


def _reply_problems(
    reply: ClustererReply, batch: Mapping[str, Finding], known: Container[str]
) -> Iterator[str]:
    placed = [name for group in reply.modes for name in group.findings]
    for name in dict.fromkeys([*batch, *placed]):
        if name not in batch:
            yield f"{name} is not a finding of this batch."
        elif placed.count(name) != 1:
            yield f"{name} is in {placed.count(name)} modes, and must be in exactly one."
    for group in reply.modes:
        if group.same_as is not None and group.same_as not in known:
            yield f"{group.same_as} is not a known mode."


def _new_mode_id(category: str, label: str, taken: Container[str]) -> str:
    stem = f"{category}/{'-'.join(re.findall(r'[a-z0-9]+', label.lower())[:6]) or 'mode'}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)
