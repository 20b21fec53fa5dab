"""Has a model explore an application and propose tasks, and tells it what became of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harvest.campaign.generate.application import Application, blank_task
from harvest.campaign.generate.documents import Document, TaskError, parse_document, slug
from harvest.campaign.generate.journal import GeneratorReply, Journal, Part, TaskProposal, TrialRequest, Turn
from harvest.campaign.generate.review import Outcome, Reviewer
from harvest.envs.task_files import FORMAT
from harvest.errors import InfrastructureError
from harvest.models.chat import Conversation, Image, StructuredModel
from harvest.models.prompting import PromptFiles, clipped, fenced, quoted
from harvest.progress import note

MAX_TRIALS, MAX_QUERIES, MAX_PICTURES = 12, 12, 4
"""In one reply."""
MAX_SCREEN_CHARS, MAX_RESULT_CHARS, MAX_DATA_CHARS = 7000, 3000, 16_000
MAX_CONVERSATION_CHARS, MAX_IMAGES = 300_000, 20
"""Past either, the conversation starts again from its last turn."""
_TASK_FAULTS = (TaskError, ValueError, FileExistsError, IsADirectoryError, NotADirectoryError)
"""What a model's text can cause, as with a malformed address. A resumed command would only meet it again."""
StopReason = Literal["enough", "no_ideas", "turns", "budget"]


class GeneratorPrompts(PromptFiles):
    builtin_folder = Path(__file__).parent / "prompts"


@dataclass(frozen=True)
class Goal:
    kinds: int
    variants: int
    turns: int
    about: str = ""


class Explorer:
    """Each trial starts from a fresh state, so the journal alone says where the exploration stands."""

    def __init__(self, application: Application, reviewer: Reviewer, journal: Journal, goal: Goal) -> None:
        self._application, self._reviewer, self._journal, self._goal = application, reviewer, journal, goal
        self._turns = journal.content.turns

    def run(self, model: StructuredModel) -> StopReason:
        if not self._journal.content.opening:
            self._journal.content.opening = self._journal.store(self._first_look())
            self._journal.save()
        while True:
            if self._turns and self._turns[-1].shown is None:
                self._carry_out(self._turns[-1])
            if reason := self._stop_reason():
                return reason
            note(f"Turn {len(self._turns) + 1}: {_kept(self._turns)} of {self._goal.kinds} kinds are kept.")
            reply = model.ask(self._conversation(), GeneratorReply)
            self._turns.append(Turn(reply=reply, kinds_wanted=self._goal.kinds))
            self._journal.save()

    def _stop_reason(self) -> StopReason | None:
        if _kept(self._turns) >= self._goal.kinds:
            return "enough"
        last = self._turns[-1] if self._turns else None
        if (
            last
            and last.reply.finished
            and not last.reply.proposals
            and last.kinds_wanted >= self._goal.kinds
        ):
            return "no_ideas"
        return "turns" if len(self._turns) >= self._goal.turns else None

    def _first_look(self) -> list[Part]:
        application = self._application
        trial = application.try_reference(blank_task(application))
        data = self._quote(application.describe_data(), MAX_DATA_CHARS)
        return [
            "The first screen:",
            self._quote(trial.screen, MAX_SCREEN_CHARS),
            Image(trial.screenshot),
            data,
        ]

    def _conversation(self) -> Conversation:
        first = _first_turn_that_fits(self._turns)
        limits = {"trials": MAX_TRIALS, "queries": MAX_QUERIES, "pictures": MAX_PICTURES}
        prompts, application = GeneratorPrompts(), self._application
        system = prompts.render(application.KIND, limits=limits, secrets=application.secrets)
        kept = [o.name for turn in self._turns[:first] for o in turn.outcomes if o.file]
        brief = prompts.render("brief", goal=self._goal, kept=kept, restarted=first > 0)
        conversation = Conversation.opening(system, brief, *self._journal.load(self._journal.content.opening))
        for turn in self._turns[first:]:
            conversation = conversation.continued(turn.reply, *self._journal.load(turn.shown or []))
        return conversation

    def _carry_out(self, turn: Turn) -> None:
        """Each outcome is saved before its file is written, so that a resumed turn proves nothing twice."""
        if turn.outcomes:
            self._reviewer.write(turn.outcomes[-1])
        for proposal in turn.reply.proposals[len(turn.outcomes) :]:
            turn.outcomes.append(outcome := self._review(proposal))
            self._journal.save()
            self._reviewer.write(outcome)
            outcome.announce()
        parts: list[Part] = [
            f"Proposal {o.name} is kept." if o.file else f"Proposal {o.name} is refused: {quoted(o.reason)}"
            for o in turn.outcomes
        ]
        parts += self._answer_queries(turn.reply.queries) + self._run_trials(turn.reply.trials)
        left = max(0, self._goal.turns - len(self._turns))
        turn.shown = self._journal.store(
            [*parts, f"Kinds kept so far: {_kept(self._turns)}. Turns left: {left}."]
        )
        self._journal.save()

    def _review(self, proposal: TaskProposal) -> Outcome:
        application, name = self._application, slug(proposal.name, "task")
        own = {application.REQUEST, application.CHECKS, "parameters", "reference", "near_miss", "may_change"}
        try:
            document = {"format": FORMAT} | parse_document(proposal.toml)
            reason = _unknown_key(document, own | {"format", *application.START_KEYS})
            if reason := reason or application.refusal(document):
                return Outcome(name=name, cause="not_allowed", reason=reason)
            return self._reviewer.review(proposal.domain, name, document, "Written by a model")
        except _TASK_FAULTS as error:
            return Outcome(name=name, cause="invalid", reason=application.mask(str(error)))

    def _answer_queries(self, queries: Sequence[str]) -> list[Part]:
        answers = self._application.query(queries[:MAX_QUERIES]) if queries else []
        parts: list[Part] = [
            f"Query {number}:\n{self._quote(answer, MAX_RESULT_CHARS)}"
            for number, answer in enumerate(answers, 1)
        ]
        return parts + [f"Only the first {MAX_QUERIES} queries were run."] * (len(queries) > MAX_QUERIES)

    def _run_trials(self, requests: Sequence[TrialRequest]) -> list[Part]:
        parts: list[Part] = []
        for number, request in enumerate(requests[:MAX_TRIALS], 1):
            pictures = sum(isinstance(part, Image) for part in parts)
            try:
                parts += self._run_trial(number, request.toml, request.screenshot and pictures < MAX_PICTURES)
            except (*_TASK_FAULTS, InfrastructureError) as error:
                parts.append(f"Trial {number} cannot run: {quoted(self._application.mask(str(error)))}")
        return parts + [f"Only the first {MAX_TRIALS} trials were run."] * (len(requests) > MAX_TRIALS)

    def _run_trial(self, number: int, text: str, with_picture: bool) -> list[Part]:
        application, given = self._application, parse_document(text)
        if reason := _unknown_key(given, {"format", "parameters", "reference", *application.START_KEYS}):
            raise TaskError(reason)
        if reason := application.refusal(document := blank_task(application) | given):
            raise TaskError(reason)
        trial = application.try_reference(document)
        ending = f"stopped at {quoted(trial.stopped_at)}" if trial.stopped_at else "ran to its end"
        lines = [f"Trial {number} {ending}. The screen:", self._quote(trial.screen, MAX_SCREEN_CHARS)]
        if trial.changes:
            lines += ["What its steps changed:", self._quote(trial.changes, MAX_RESULT_CHARS)]
        return ["\n".join(lines), *([Image(trial.screenshot)] if with_picture else [])]

    def _quote(self, text: str, max_chars: int) -> str:
        return fenced(clipped(self._application.mask(text), max_chars))


def _kept(turns: Sequence[Turn]) -> int:
    return sum(outcome.file is not None for turn in turns for outcome in turn.outcomes)


def _unknown_key(document: Document, allowed: set[str]) -> str | None:
    extra = sorted(document.keys() - allowed)
    return (
        f"the key {extra[0]} is not for you to set. Use only those that the instructions name"
        if extra
        else None
    )


def _first_turn_that_fits(turns: Sequence[Turn]) -> int:
    """Return where the conversation last started again. It moves seldom, so that providers can cache."""
    first = chars = images = 0
    for number, turn in enumerate(turns):
        texts = [part for part in turn.shown or () if isinstance(part, str)]
        size, pictures = (
            len(turn.reply.model_dump_json()) + sum(map(len, texts)),
            len(turn.shown or ()) - len(texts),
        )
        chars, images = chars + size, images + pictures
        if chars > MAX_CONVERSATION_CHARS or images >= MAX_IMAGES:
            first, chars, images = number, size, pictures
    return first
