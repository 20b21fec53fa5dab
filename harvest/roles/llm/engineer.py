"""The model-driven Harness Engineer: one tool loop to plan, and another to patch."""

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
from harvest.roles.llm import calls
from harvest.roles.llm.base import ModelRole, Part
from harvest.roles.llm.files import HarnessFiles, ToolError
from harvest.roles.llm.tools import EngineerTools, mask_volatile_text
from harvest.roles.plans import plan_errors
from harvest.roles.prompting import RolePrompts
from harvest.roles.remedies import library_for
from harvest.roles.remedies.fit import applicable_remedies
from harvest.roles.view import NOTEBOOK, Brief
from ledger.records import CheckResult, Plan, Proposal

MAX_TURNS = 30
MAX_CALLS = 16
SOURCE_CHARACTERS = 40_000
"""How much source is shown unasked. A small harness is then planned for in one turn."""

Closing = calls.RegisterPlan | calls.EndSearch | calls.Finish


class ModelEngineer(ModelRole):
    def __init__(self, model: StructuredModel, prompts: RolePrompts, config: Config) -> None:
        super().__init__(model, prompts)
        self._config = config

    def plan(self, brief: Brief, folder: Path) -> Proposal | None:
        library = library_for(brief.view.environment)

        def objections(call: Closing) -> Iterator[str]:
            if isinstance(call, calls.RegisterPlan):
                yield from plan_errors(call.to_proposal(), brief)
                if not all(text.strip() for text in (call.title, call.mechanism, call.change)):
                    yield "It needs a title, a mechanism and a change."
                if call.remedy is not None and not library.keys() >= set(call.remedy.split("+")):
                    yield f"There is no remedy {call.remedy}. For code of your own, give null."

        tools = EngineerTools(folder, brief, self._config)
        task = self._prompts.render(
            "engineer_plan",
            remedies=[library[name] for name in applicable_remedies(folder, brief.rules, library)],
            signals=SignalKind,
        )
        parts = [self._source(tools.files, brief, ()), task]
        closing = self._work(brief, parts, tools, calls.PlanningTurn, objections)
        if closing is None:
            raise HarvestError(
                f"The Engineer made no valid plan in {MAX_TURNS} turns. Its replies are stored, so choose "
                "another model for [roles] engineer, or override its prompts, and run again."
            )
        return closing.to_proposal() if isinstance(closing, calls.RegisterPlan) else None

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        """If the turns run out, the gates judge the folder as it stands."""
        tools, card = EngineerTools(folder, brief, self._config), brief.rules.card
        before = tools.files.file_digests()

        def objections(call: Closing) -> Iterator[str]:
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
        parts = [self._source(tools.files, brief, plan.locations), task]
        self._work(brief, parts, tools, calls.PatchingTurn, objections)

    def _work(
        self,
        brief: Brief,
        parts: Sequence[Part],
        tools: EngineerTools,
        shape: type[calls.PlanningTurn | calls.PatchingTurn],
        objections: Callable[[Closing], Iterator[str]],
    ) -> Closing | None:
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
        talk = Conversation.opening(system, self._prompts.render("engineer_brief", brief=brief), *parts)
        for left in reversed(range(MAX_TURNS)):
            turn: Any = self._model.ask(talk, shape)
            results, closing = _carry_out(turn.calls, tools, objections)
            if closing is not None:
                return closing
            talk = talk.continued(turn, *results, f"Turns left: {left}.")
        return None

    def _source(self, files: HarnessFiles, brief: Brief, locations: Sequence[str]) -> str:
        def urgency(name: str) -> tuple[bool, bool, bool, bool]:
            planned = any(name in location for location in locations)
            return (
                name not in (brief.rules.card, NOTEBOOK),
                not planned,
                name != brief.rules.entry_file,
                not files.is_editable(name),
            )

        shown, room = {}, SOURCE_CHARACTERS
        for name, text in sorted(files.text_files(), key=lambda file: urgency(file[0])):
            if (name.endswith(".py") or name == NOTEBOOK or files.is_editable(name)) and 0 < len(
                text
            ) <= room:
                shown[name], room = text.replace("\r\n", "\n"), room - len(text)
        return self._prompts.render("engineer_source", listing=files.list_files("."), files=shown)


def _carry_out(
    wanted: Sequence[calls.ReadCall | calls.WriteCall | Closing],
    tools: EngineerTools,
    objections: Callable[[Closing], Iterator[str]],
) -> tuple[list[Part], Closing | None]:
    results: list[Part] = [] if wanted else ["The reply calls no tool."]
    failed = False
    for number, call in enumerate(wanted[:MAX_CALLS], start=1):
        try:
            if not isinstance(call, Closing):
                results += [f"Call {number}, {call.tool}:", *tools.run(call)]
            elif failed or number < len(wanted):
                raise ToolError("This must be the last call of a turn in which no call failed.")
            elif problems := " ".join(objections(call)):
                raise ToolError(problems)
            else:
                return results, call
        except ToolError as refusal:
            failed = True
            results += [f"Call {number}, {call.tool}, FAILED:", fenced(str(refusal))]
    if len(wanted) > MAX_CALLS:
        results.append(f"Only the first {MAX_CALLS} calls were carried out.")
    return results, None
