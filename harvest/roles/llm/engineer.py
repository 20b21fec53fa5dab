"""The model-driven Harness Engineer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harvest.config import Config
from harvest.errors import HarvestError
from harvest.formatting import printable
from harvest.gates.static import COPIED_WORDS, MAX_FILES, MAX_LINES, MIN_LEAKED_INSTRUCTION_WORDS
from harvest.models.chat import Conversation, StructuredModel
from harvest.models.prompting import fenced
from harvest.progress import note
from harvest.records import digest
from harvest.roles.behaviour import COUNTABLE
from harvest.roles.engineer import plan_errors
from harvest.roles.experiments import Experiments, describe_trials, past_trials
from harvest.roles.llm import ModelRole, Part, calls
from harvest.roles.llm.files import HarnessFiles, ToolError
from harvest.roles.llm.memory import ConversationStore, SavedConversation, ToolUsage, conversation_name
from harvest.roles.llm.tools import MAX_READ_CHARS, EngineerTools
from harvest.roles.prompting import RolePrompts, mask_volatile_text
from harvest.roles.remedies import applicable_remedies, library_for
from harvest.roles.validator import countable_signals, undecidable_predictions
from harvest.roles.view import NOTEBOOK, Brief
from ledger.records import CheckResult, Plan, Proposal

MAX_TURNS = 30
MAX_CALLS = 16
MAX_SOURCE_CHARS = 40_000
"""How much source the first message holds. A small harness can then be planned for in one turn."""
ROOM_TO_PATCH_CHARS = 50_000
"""So much may be read while patching or repairing, whatever was read before."""

FinalCall = calls.RegisterPlan | calls.EndSearch | calls.Finish


class ModelEngineer(ModelRole):
    """An Engineer that holds one conversation with a model for each attempt: to draft, plan and repair."""

    def __init__(self, model: StructuredModel, prompts: RolePrompts, config: Config) -> None:
        super().__init__(model, prompts)
        self._config, self._store = config, ConversationStore()
        self._experiments: Experiments | None = None

    def use_experiments(self, experiments: Experiments) -> None:
        self._experiments, self._store = experiments, ConversationStore(experiments.folder)

    def plan(self, brief: Brief, folder: Path) -> Proposal | None:
        """Have the model draft and plan. The draft is kept for `patch`, as `folder` is discarded."""
        library = library_for(brief.view.environment)
        tools = EngineerTools(folder, brief, self._config, self._experiments, ToolUsage())

        def plan_problems(call: FinalCall) -> Iterator[str]:
            if isinstance(call, calls.RegisterPlan):
                proposal = call.to_proposal()
                yield from list(plan_errors(proposal, brief)) or undecidable_predictions(proposal, brief)
                if not all(text.strip() for text in (call.title, call.mechanism, call.change)):
                    yield "It needs a title, a mechanism and a change."
                if call.remedy is not None and not library.keys() >= set(call.remedy.split("+")):
                    yield f"There is no remedy {call.remedy}. For code of your own, give null."
                yield from _card_problems(tools, brief)

        countable = countable_signals([task.card.id for task in brief.view.tasks], brief)
        task = self._prompts.render(
            "engineer_plan",
            remedies=[library[name] for name in applicable_remedies(folder, brief.rules, library)],
            signals=[kind for kind in COUNTABLE if kind in countable],
            reads_statements=not self._config.roles.validator.builtin,
        )
        opening = self._open(brief, self._render_source(tools.files, brief, ()), task)
        conversation, final = self._run_tool_loop(opening, tools, calls.PlanningTurn, plan_problems)
        if final is None:
            raise HarvestError(
                f"The Engineer made no valid plan in {MAX_TURNS} turns. Its replies are stored, so choose "
                "another model for [roles] engineer, or override its prompts, and run again."
            )
        if not isinstance(final, calls.RegisterPlan):
            if isinstance(final, calls.EndSearch):
                note(f"  The Engineer has nothing left to try: {printable(final.reason)}")
            return None
        self._store.clear()
        saved = SavedConversation(conversation=conversation, usage=tools.usage, draft=tools.edits())
        self._store.save(conversation_name(brief, final.to_proposal()), saved)
        return final.to_proposal()

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        """Hand in the draft, or have the model edit `folder`. If its turns run out, that is its patch."""
        files = HarnessFiles(folder, brief.rules)
        saved = self._store.load(conversation_name(brief, plan, files.file_digests() if failure else None))
        if saved and saved.draft:
            files.apply(saved.draft)
            saved = SavedConversation(conversation=saved.conversation, usage=saved.usage)
        else:
            saved = self._ask_for_patch(brief, plan, files, failure, saved)
        self._store.save(conversation_name(brief, plan, files.file_digests()), saved)

    def _ask_for_patch(
        self,
        brief: Brief,
        plan: Plan,
        files: HarnessFiles,
        failure: CheckResult | None,
        saved: SavedConversation | None,
    ) -> SavedConversation:
        """Go on with the saved conversation, or begin one from the plan alone."""
        task = self._prompts.render(
            "engineer_patch",
            plan=plan,
            gate=failure.gate if failure else None,
            failure=mask_volatile_text(failure.reason) if failure else None,
            # Two repairs of one failure must not be the same request.
            version=digest(files.file_digests())[:12],
        )
        if saved:
            conversation, usage = _with_more_parts(saved.conversation, task), saved.usage
            usage.chars = min(usage.chars, MAX_READ_CHARS - ROOM_TO_PATCH_CHARS)
        else:
            source = self._render_source(files, brief, plan.locations)
            conversation, usage = self._open(brief, source, task), ToolUsage()
        tools = EngineerTools(files.root, brief, self._config, self._experiments, usage)
        conversation, _ = self._run_tool_loop(
            conversation, tools, calls.PatchingTurn, lambda _: [] if failure else _card_problems(tools, brief)
        )
        return SavedConversation(conversation=conversation, usage=usage)

    def _open(self, brief: Brief, *parts: Part) -> Conversation:
        system = self._prompts.render(
            "engineer",
            rules=brief.rules,
            files=MAX_FILES,
            lines=MAX_LINES,
            calls=MAX_CALLS,
            copied=COPIED_WORDS,
            shortest=MIN_LEAKED_INSTRUCTION_WORDS,
            environment=self._config.environment,
            actions=brief.view.actions,
            search=self._config.search,
            gated=brief.gated,
        )
        summary = [self._prompts.render("engineer_brief", brief=brief)]
        if trials := past_trials(brief, self._experiments):
            summary.append(describe_trials(trials, brief, self._prompts))
        if brief.guidance.has_words:
            summary.append(self._prompts.render("engineer_guidance", guidance=brief.guidance))
        return Conversation.opening(system, *summary, *parts)

    def _run_tool_loop(
        self,
        conversation: Conversation,
        tools: EngineerTools,
        turn_schema: type[calls.PlanningTurn | calls.PatchingTurn],
        find_problems: Callable[[FinalCall], Iterable[str]],
    ) -> tuple[Conversation, FinalCall | None]:
        for left in reversed(range(MAX_TURNS)):
            turn: Any = self._model.ask(conversation, turn_schema)
            results, final = _run_tool_calls(turn.calls, tools, find_problems)
            if final is not None:
                return conversation.continued(turn, *results), final
            conversation = conversation.continued(turn, *results, f"Turns left: {left}.")
        return conversation, None

    def _render_source(self, files: HarnessFiles, brief: Brief, locations: Sequence[str]) -> str:
        def display_order(name: str) -> tuple[bool, bool, bool, bool]:
            planned = any(name in location for location in locations)
            is_notes = name in (brief.rules.card, NOTEBOOK)
            return not is_notes, not planned, name != brief.rules.entry_file, not files.is_editable(name)

        shown, room = {}, MAX_SOURCE_CHARS
        for name, text in sorted(files.text_files(), key=lambda file: display_order(file[0])):
            is_code = name.endswith(".py") and not Path(name).name.startswith("test_")
            relevant = is_code or name == NOTEBOOK or files.is_editable(name)
            if relevant and 0 < len(text) <= room:
                shown[name], room = text, room - len(text)
        return self._prompts.render("engineer_source", listing=files.list_files("."), files=shown)


def _card_problems(tools: EngineerTools, brief: Brief) -> list[str]:
    edits, card = tools.edits(), brief.rules.card
    if edits and card not in edits:
        return [f"The code has changed and {card} has not. Make it true of the new harness."]
    return []


def _with_more_parts(conversation: Conversation, *parts: Part) -> Conversation:
    *earlier, last = conversation.turns
    return replace(conversation, turns=(*earlier, replace(last, parts=(*last.parts, *parts))))


def _run_tool_calls(
    tool_calls: Sequence[calls.ReadCall | calls.WriteCall | calls.RestoreDraft | FinalCall],
    tools: EngineerTools,
    find_problems: Callable[[FinalCall], Iterable[str]],
) -> tuple[list[Part], FinalCall | None]:
    results: list[Part] = [] if tool_calls else ["The reply calls no tool."]
    failed = False
    for number, call in enumerate(tool_calls[:MAX_CALLS], start=1):
        try:
            if not isinstance(call, FinalCall):
                results += [f"Call {number}, {call.tool}:", *tools.run(call)]
            elif failed or number < len(tool_calls):
                raise ToolError("This must be the last call of a turn in which no call failed.")
            elif problems := " ".join(find_problems(call)):
                raise ToolError(problems)
            else:
                return results, call
        except ToolError as refusal:
            failed = True
            results += [f"Call {number}, {call.tool}, FAILED:", fenced(str(refusal))]
    if len(tool_calls) > MAX_CALLS:
        results.append(f"Only the first {MAX_CALLS} calls were carried out.")
    return results, None
