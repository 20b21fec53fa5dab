"""The model-driven Cross-task Clusterer."""

import itertools
import re
from collections.abc import Container, Iterator, Mapping, Sequence

from harvest.errors import ModelError
from harvest.models.chat import REQUEST_REFUSED, Conversation
from harvest.progress import note
from harvest.roles.clusterer import MIN_TASKS, commonest_category
from harvest.roles.llm import ModelRole, RoleSchema, by_short_name
from ledger.records import Finding, Grouping, Mode

BATCH_SIZE = 40


class ModeReply(RoleSchema):
    """One failure mode, and the findings that belong to it."""

    same_as: str | None
    """The id of the known mode that this is, or null for a new one."""
    label: str
    mechanism: str
    membership_test: str
    behavioural_target: str | None
    findings: list[str]


class ClustererReply(RoleSchema):
    """The modes of one batch of findings."""

    modes: list[ModeReply]


class ModelClusterer(ModelRole):
    """A Clusterer that has a model sort the findings by mechanism, in batches, whatever their categories."""

    def cluster(self, findings: Sequence[Finding], earlier: Sequence[Mode]) -> list[Grouping]:
        """Group the findings. A batch sees all groups so far, so a rare mode is still found."""
        if not earlier and len({finding.task_id for finding in findings}) < MIN_TASKS:
            return []
        known = {
            mode.id: Grouping(
                **mode.model_dump(include=set(Grouping.model_fields) - {"findings"}), findings=()
            )
            for mode in sorted(earlier, key=lambda mode: mode.id)
        }
        # A model may describe a known mode again and forget to name it.
        by_label = {mode.label.casefold(): mode.id for mode in earlier}
        for start in range(0, len(findings), BATCH_SIZE):
            batch = by_short_name("F", findings[start : start + BATCH_SIZE], start + 1)
            for group in self._ask_about_batch(batch, known).modes:
                ids = [batch.pop(name).id for name in group.findings if name in batch]
                old = known.get(group.same_as or by_label.get(group.label.casefold(), ""))
                name = old.id if old else _new_mode_id(group.label, known)
                if ids:
                    members = [each for each in findings if each.id in {*ids, *(old.findings if old else ())}]
                    signals = {finding.signal for finding in members}
                    known[name] = Grouping(
                        **group.model_dump(exclude={"same_as", "findings"}),
                        id=name,
                        category=commonest_category(members),
                        signal=signals.pop() if len(signals) == 1 else None,
                        findings=tuple(finding.id for finding in members),
                    )
        return [grouping for grouping in known.values() if grouping.findings]

    def _ask_about_batch(self, batch: Mapping[str, Finding], known: Mapping[str, Grouping]) -> ClustererReply:
        # A user's copy of the first release's prompt still names `category`.
        task = self._prompts.render(
            "clusterer_batch", category="any", findings=batch, known=[*known.values()]
        )
        conversation = Conversation.opening(self._prompts.render("clusterer"), task)
        try:
            reply = self._model.ask(conversation, ClustererReply)
        except REQUEST_REFUSED as error:  # with no groups, the known modes would be recorded as cured
            raise ModelError(
                f"The Clusterer could not sort the findings: {error} Choose another model under [roles], "
                "and run again."
            ) from error
        try:
            if problems := list(_reply_problems(reply, batch, known)):
                return self._model.ask(self._with_correction(conversation, reply, problems), ClustererReply)
        except REQUEST_REFUSED as error:
            note(f"  Some findings were not sorted: {error}")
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


def _new_mode_id(label: str, taken: Container[str]) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", label.lower())[:6]) or "mode"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)
