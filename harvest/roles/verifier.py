"""Checks a diagnosis against the recorded runs. A false one is dropped, whichever Analyst wrote it."""

from collections.abc import Iterator, Mapping

from gaft import ActionKind, Ending, RunFacts, SignalKind, Step
from gaft.categories import Category, Outcome, categorise
from gaft.detectors.words import content_words
from gaft.languages.idioms import essential_code
from gaft.replies import headings, read_reply
from harvest.roles.analyst import diagnose_run
from harvest.roles.claims import outcome_is_shown, outcome_problems, sentence_problems
from harvest.roles.view import TaskEvidence
from ledger.records import ACCOUNT, Diagnosis, Quote

MIN_QUOTE_CHARS = 8
MIN_OTHER_STEPS = 2
"""A quote is boilerplate if it fits this many steps with other actions, and half of all such steps."""
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_CODE_WORDS = frozenset({"pyautogui", "pyperclip", "import", "python", "time", "sleep", "agent", "x", "y"})


def verify(diagnosis: Diagnosis, harness: str, task: TaskEvidence) -> tuple[Diagnosis, str | None]:
    """Return the diagnosis with its claims marked as verified or not, and the reason to drop it, if any.

    A sentence is verified only if a program derives that very sentence from the record. An Analyst's own
    words can be refuted, and are otherwise unverified.
    """
    if objection := verification_error(diagnosis, harness, task):
        return diagnosis.model_copy(update={"verified": (), "unverified": ACCOUNT}), objection
    facts, derived = task.runs[diagnosis.rollout], diagnose_run(harness, task, diagnosis.rollout)
    shown = {name: True for name in ("quotes", "signal") if getattr(diagnosis, name)}
    if diagnosis.outcome != Outcome.unknown:
        shown["outcome"] = outcome_is_shown(diagnosis, facts)
    for name in ACCOUNT:
        shown[name] = diagnosis.step == derived.step and getattr(diagnosis, name) == getattr(derived, name)
    shown["mechanism"] &= diagnosis.explains == derived.explains != "unknown"
    # An Analyst that was written before `explains` existed claims no more than a symptom.
    names_something = diagnosis.signal or diagnosis.outcome != Outcome.unknown
    is_unsaid = "explains" not in diagnosis.model_fields_set and names_something
    step = _decisive_step(diagnosis, facts)
    correction = (diagnosis.correction or "").strip()
    marks = {
        "verified": tuple(name for name in shown if shown[name]),
        "unverified": tuple(name for name in shown if not shown[name]),
        "explains": "symptom" if is_unsaid else diagnosis.explains,
        "correction": correction if step and correction not in ("", step.source.strip(), step.code) else None,
    }
    return diagnosis.model_copy(update=marks), None


def verification_error(diagnosis: Diagnosis, harness: str, task: TaskEvidence) -> str | None:
    """Return what is false in the diagnosis, or None if all that can be checked is true."""
    if diagnosis.harness != harness:
        return f"It is about harness {diagnosis.harness}, but these runs are of {harness}."
    if (facts := task.failures.get(diagnosis.rollout)) is None:
        return f"{diagnosis.rollout} is not a failed run of this task."
    if not min(1, len(facts.steps)) <= diagnosis.step <= len(facts.steps):
        return f"The run has {len(facts.steps)} steps, and no step {diagnosis.step}."
    problems = [
        *_citation_problems(diagnosis, task, facts),
        *_signal_problems(diagnosis, facts),
        *outcome_problems(diagnosis, facts),
    ]
    # A program's account repeats the words of the agent and the environment, which are not its own claims.
    derived = diagnose_run(harness, task, diagnosis.rollout)
    if any(getattr(diagnosis, name) != getattr(derived, name) for name in ("step", "quotes", *ACCOUNT)):
        problems += _vague_quote_problems(diagnosis, task, facts)
        problems += sentence_problems(diagnosis, facts, max(len(run.steps) for run in task.facts.runs))
    return " ".join(problems) or None


def category_of(diagnosis: Diagnosis, task: TaskEvidence) -> Category:
    """Return the failure category of a diagnosis that was not dropped."""
    facts = task.runs[diagnosis.rollout]
    if (
        not task.card.feasible
        and facts.ending is Ending.fail
        and diagnosis.outcome != Outcome.exogenous_block
    ):
        return Category.unknown  # it gave the right answer, whichever step is blamed
    step = _decisive_step(diagnosis, facts)
    kind = step.actions[-1].kind if step and step.actions else ActionKind.wait
    if kind is ActionKind.code and diagnosis.signal in (SignalKind.invalid_python, SignalKind.bad_argument):
        kind = ActionKind.type  # it was meant as input, and is no script
    unexplained = (
        diagnosis.signal in (None, SignalKind.unlogged_turns) and diagnosis.outcome == Outcome.unknown
    )
    if unexplained and (task.card.feasible or kind is ActionKind.fail):
        return Category.unknown
    return categorise(kind, Outcome(diagnosis.outcome), task.card.feasible)


def quote_is_in_runs(quote: Quote, runs: Mapping[str, RunFacts]) -> bool:
    """Whether the quoted text is at that step of that run. A short quote must be the step's whole text."""
    facts = runs.get(quote.rollout)
    if facts is None or not 1 <= quote.step <= len(facts.steps):
        return False
    step = facts.steps[quote.step - 1].step
    return _is_in(quote.text, [*_substance(step), _normalise_text(step.source)])


def _is_in(quote: str, sources: list[str]) -> bool:
    text = _normalise_text(quote)
    if len(text) < MIN_QUOTE_CHARS:
        return bool(text) and text in sources
    # Evidence that was shortened has a … in the middle.
    pieces = [piece for piece in map(str.strip, text.split("\u2026")) if piece]
    is_long = any(len(piece) >= MIN_QUOTE_CHARS for piece in pieces)
    return any(text in source or (is_long and all(piece in source for piece in pieces)) for source in sources)


def _substance(step: Step) -> list[str]:
    """Return the texts of a step that may be quoted, without the imports and guards around its action."""
    reply = read_reply(step)
    said = (step.text, reply.intent, reply.reasoning, *reply.notes.values())
    replied = (
        text for exchange in step.exchanges for text in (exchange.text, exchange.calls, exchange.error)
    )
    texts = (*said, essential_code(step), step.error, step.feedback, *replied)
    return [_normalise_text(text) for text in texts if text]


def _normalise_text(text: str) -> str:
    return " ".join(text.translate(_PLAIN_MARKS).lower().split()).rstrip(".\u2026 ")


def _decisive_step(diagnosis: Diagnosis, facts: RunFacts) -> Step | None:
    return facts.steps[diagnosis.step - 1].step if diagnosis.step else None


def _citation_problems(diagnosis: Diagnosis, task: TaskEvidence, facts: RunFacts) -> Iterator[str]:
    if not all(getattr(diagnosis, name).strip() for name in ACCOUNT):
        yield "It leaves out what the agent did, what the machine did, or the mechanism."
    for quote in diagnosis.quotes:
        if not quote_is_in_runs(quote, task.runs):
            yield f"The quote {quote.text[:80]!r} is not at step {quote.step} of run {quote.rollout}."
    step = _decisive_step(diagnosis, facts)
    if step and _normalise_text(step.text + step.source) and not _decisive_quotes(diagnosis):
        yield "It quotes nothing from the decisive step."
    if diagnosis.reference is not None:
        reference = task.runs.get(diagnosis.reference)
        if reference is None or (reference.run.score or 0) <= (facts.run.score or 0):
            yield f"The reference {diagnosis.reference} is not a better run of this task."


def _decisive_quotes(diagnosis: Diagnosis) -> list[Quote]:
    return [
        each for each in diagnosis.quotes if (each.rollout, each.step) == (diagnosis.rollout, diagnosis.step)
    ]


def _vague_quote_problems(diagnosis: Diagnosis, task: TaskEvidence, facts: RunFacts) -> Iterator[str]:
    step = _decisive_step(diagnosis, facts)
    quotes = [quote.text for quote in _decisive_quotes(diagnosis) if quote_is_in_runs(quote, task.runs)]
    if step and quotes and not any(_is_distinctive(quote, step, facts) for quote in quotes):
        yield (
            f"The quote {quotes[0][:80]!r} could be from any step. Quote the whole action of step "
            f"{step.number}, or words that are particular to it."
        )


def _is_distinctive(quote: str, step: Step, facts: RunFacts) -> bool:
    """Whether the quote is all that the step said or did, or else tells it from the run's other steps."""
    if _normalise_text(quote) in map(_normalise_text, (step.text, step.source, essential_code(step))):
        return True
    stock = _CODE_WORDS | content_words(" ".join(headings(step)))
    # A quote may begin or end in the middle of a word.
    own = [word for word in content_words(quote) if not any(word in each for each in stock)]
    if not own or not _is_in(quote, _substance(step)):
        return False
    others = [other for other in facts.run.steps if other.code != step.code and other.turn != step.turn]
    return sum(_is_in(quote, _substance(other)) for other in others) < max(MIN_OTHER_STEPS, len(others) / 2)


def _signal_problems(diagnosis: Diagnosis, facts: RunFacts) -> Iterator[str]:
    seen = {(signal.kind.value, signal.step) for signal in facts.signals}
    claimed = [(claim.signal, claim.step) for claim in diagnosis.claims]
    # A symptom that was followed back to where it began is claimed at the later step where it shows.
    if diagnosis.signal and not any(
        name == diagnosis.signal and at >= diagnosis.step for name, at in claimed
    ):
        claimed.append((diagnosis.signal, diagnosis.step))
    for signal, step in claimed:
        if (signal, step) not in seen:
            yield f"The facts show no {signal} at step {step}."
