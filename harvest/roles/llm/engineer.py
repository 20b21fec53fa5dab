"""The model-driven Harness Engineer."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gaft import SignalKind
from harvest.config import Config
from harvest.errors import HarvestError
from harvest.gates.static import COPIED_WORDS, MAX_FILES, MAX_LINES, MIN_LEAKED_INSTRUCTION_WORDS
from harvest.models.chat import Conversation, StructuredModel
from harvest.models.prompting import fenced
from harvest.records import digest
from harvest.roles.engineer import plan_errors
from harvest.roles.llm import ModelRole, Part, calls
from harvest.roles.llm.files import HarnessFiles, ToolError
from harvest.roles.llm.tools import EngineerTools, mask_volatile_text
from harvest.roles.prompting import RolePrompts
from harvest.roles.remedies import applicable_remedies, library_for
from harvest.roles.view import NOTEBOOK, Brief
from ledger.records import CheckResult, Plan, Proposal

MAX_TURNS = 30
MAX_CALLS = 16
MAX_SOURCE_CHARS = 40_000
"""How much source the first message holds. A small harness can then be planned for in one turn."""

FinalCall = calls.RegisterPlan | calls.EndSearch | calls.Finish


class ModelEngineer(ModelRole):
    """An Engineer that gives a model one tool loop to plan, and another to patch."""

    def __init__(self, model: StructuredModel, prompts: RolePrompts, config: Config) -> None:
        super().__init__(model, prompts)
        self._config = config

    def plan(self, brief: Brief, folder: Path) -> Proposal | None:
        library = library_for(brief.view.environment)

        def plan_problems(call: FinalCall) -> Iterator[str]:
            if isinstance(call, calls.RegisterPlan):
                yield from plan_errors(call.to_proposal(), brief)
                if not all(text.strip() for text in (call.title, call.mechanism, call.change)):
                    yield "It needs a title, a mechanism and a change."
                if call.remedy is not None and not library.keys() >= set(call.remedy.split("+")):
                    yield f"There is no remedy {call.remedy}. For code of your own, give null."

        tools = EngineerTools(folder, brief, self._config)
        remedies = [library[name] for name in applicable_remedies(folder, brief.rules, library)]
        task = self._prompts.render("engineer_plan", remedies=remedies, signals=SignalKind)
        parts = [self._render_source(tools.files, brief, ()), task]
        final = self._run_tool_loop(brief, parts, tools, calls.PlanningTurn, plan_problems)
        if final is None:
            raise HarvestError(
                f"The Engineer made no valid plan in {MAX_TURNS} turns. Its replies are stored, so choose "
                "another model for [roles] engineer, or override its prompts, and run again."
            )
        return final.to_proposal() if isinstance(final, calls.RegisterPlan) else None

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        """Have the model edit `folder`. If its turns run out, the gates check the folder as it is."""
        tools, card = EngineerTools(folder, brief, self._config), brief.rules.card
        before = tools.files.file_digests()

        def patch_problems(call: FinalCall) -> Iterator[str]:
            after = tools.files.file_digests()
            if failure is None and after != before and after.get(card) == before.get(card):
                yield f"The code has changed and {card} has not. Make it true of the new harness."

        task = self._prompts.render(
            "engineer_patch",
            plan=plan,
            gate=failure.gate if failure else None,
            failure=mask_volatile_text(failure.reason) if failure else None,
            # Two repairs of one failure must not be the same request.
            version=digest(before)[:12],
        )
        parts = [self._render_source(tools.files, brief, plan.locations), task]
        self._run_tool_loop(brief, parts, tools, calls.PatchingTurn, patch_problems)

    def _run_tool_loop(
        self,
        brief: Brief,
        parts: Sequence[Part],
        tools: EngineerTools,
        turn_schema: type[calls.PlanningTurn | calls.PatchingTurn],
        find_problems: Callable[[FinalCall], Iterator[str]],
    ) -> FinalCall | None:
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
        summary = self._prompts.render("engineer_brief", brief=brief)
        conversation = Conversation.opening(system, summary, *parts)
        for left in reversed(range(MAX_TURNS)):
            turn: Any = self._model.ask(conversation, turn_schema)
            results, final = _run_tool_calls(turn.calls, tools, find_problems)
            if final is not None:
                return final
            conversation = conversation.continued(turn, *results, f"Turns left: {left}.")
        return None

    def _render_source(self, files: HarnessFiles, brief: Brief, locations: Sequence[str]) -> str:
        def display_order(name: str) -> tuple[bool, bool, bool, bool]:
            planned = any(name in location for location in locations)
            is_notes = name in (brief.rules.card, NOTEBOOK)
            return not is_notes, not planned, name != brief.rules.entry_file, not files.is_editable(name)

        shown, room = {}, MAX_SOURCE_CHARS
        for name, text in sorted(files.text_files(), key=lambda file: display_order(file[0])):
            relevant = name.endswith(".py") or name == NOTEBOOK or files.is_editable(name)
            if relevant and 0 < len(text) <= room:
                shown[name], room = text, room - len(text)
        return self._prompts.render("engineer_source", listing=files.list_files("."), files=shown)


def _run_tool_calls(
    tool_calls: Sequence[calls.ReadCall | calls.WriteCall | FinalCall],
    tools: EngineerTools,
    find_problems: Callable[[FinalCall], Iterator[str]],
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
