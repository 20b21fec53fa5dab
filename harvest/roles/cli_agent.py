"""The Engineer for `engineer = "command:..."`."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harvest.config import Config
from harvest.errors import HarvestError, InputError
from harvest.gates.static import MAX_FILES, MAX_LINES
from harvest.process import TAIL_BYTES
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.roles.behaviour import COUNTABLE
from harvest.roles.engineer import plan_errors
from harvest.roles.evidence_folder import write_evidence_folder, write_tasks
from harvest.roles.experiments import Experiments, describe_trials, past_trials
from harvest.roles.prompting import RolePrompts
from harvest.roles.validator import undecidable_predictions
from harvest.roles.view import Brief
from harvest.sandbox import Sandbox, SandboxAccess, require_paths, require_sandbox
from harvest_core.files import decode
from ledger.records import CheckResult, Plan, Proposal

PLANNING_TRIES = 3
MAX_PLAN_BYTES = 200_000
MIN_SECRET_CHARS = 8
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH", re.IGNORECASE)
_NOT_FOUND = 127


class BadPlanError(Exception):
    """The agent's plan cannot be used. The message is sent back to the agent."""


class CliAgentEngineer:
    """An Engineer that runs the user's coding agent in the sandbox: first to plan, then to patch."""

    def __init__(self, command: str, config: Config, prompts: RolePrompts | None = None) -> None:
        if not command.strip() or "\0" in command:
            raise InputError('[roles] engineer has no command. Write it after "command:".')
        require_sandbox(config)
        self._command, self._prompts = command, prompts or RolePrompts()
        self._settings = settings = config.sandbox.engineer
        if unset := [name for name in settings.variables if name not in os.environ]:
            raise InputError(
                f"[sandbox.engineer] variables names {', '.join(unset)}, which is not set. Set or remove it."
            )
        self._variables = {name: os.environ[name] for name in settings.variables}
        secrets = [value for name, value in self._variables.items() if _SECRET_NAME.search(name)]
        self._secrets = [secret for secret in secrets if len(secret) >= MIN_SECRET_CHARS]
        self._readable = require_paths(settings.read_only, "[sandbox.engineer] read_only")
        self._writable = require_paths(settings.writable, "[sandbox.engineer] writable")
        # JavaScript runtimes reserve far more memory than they use, so the limit would stop them starting.
        self._sandbox = Sandbox(config.sandbox.model_copy(update={"memory_mb": 2**30}), config.harness.python)
        self._experiments: Experiments | None = None

    def use_experiments(self, experiments: Experiments) -> None:
        self._experiments = experiments

    def plan(self, brief: Brief, folder: Path) -> Proposal | None:
        problems = ""
        with self._scratch_folder(brief) as scratch:
            for _ in range(PLANNING_TRIES):
                self._run_stage("plan", brief, folder, scratch, problems=problems)
                try:
                    return self._read_plan(scratch / "plan" / "plan.json", brief)
                except BadPlanError as error:
                    problems = self._redact(str(error))
        raise HarvestError(
            f"The Engineer's command gave no valid plan in {PLANNING_TRIES} tries. {problems} "
            "Check that it follows the file in $HARVEST_PROMPT, then run again."
        )

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        known = self._files_with_secrets(folder)
        with self._scratch_folder(brief) as scratch:
            (scratch / "plan" / "plan.json").write_text(plan.model_dump_json(indent=1), encoding="utf-8")
            self._run_stage("repair" if failure else "patch", brief, folder, scratch, failure=failure)
        if leaks := self._files_with_secrets(folder) - known:
            raise HarvestError(
                f"The Engineer's command wrote one of its keys into {self._redact(min(leaks))}, "
                "so its patch was not kept. Run again to ask for another."
            )

    @contextlib.contextmanager
    def _scratch_folder(self, brief: Brief) -> Iterator[Path]:
        scratch = make_scratch()
        try:
            write_evidence_folder(brief, scratch / "brief", link=self._sandbox.confined)
            self._write_past_trials(brief, scratch / "brief" / "attempts")
            (scratch / "plan").mkdir()
            yield scratch
        finally:
            remove_tree(scratch)

    def _write_past_trials(self, brief: Brief, folder: Path) -> None:
        if self._experiments and (trials := past_trials(brief, self._experiments)):
            summary = describe_trials(trials, brief, self._prompts)
            (folder / "trials.md").write_text(summary + "\n", encoding="utf-8")
            for trial in trials:
                tasks = self._experiments.read(brief, [run.id for run in trial.runs])
                write_tasks(tasks, folder / str(trial.attempt.plan.attempt), link=self._sandbox.confined)

    def _run_stage(
        self,
        stage: str,
        brief: Brief,
        folder: Path,
        scratch: Path,
        problems: str = "",
        failure: CheckResult | None = None,
    ) -> None:
        files, plan = scratch / "brief", scratch / "plan" / "plan.json"
        prompt = self._prompts.render(
            "outside",
            stage=stage,
            brief=files,
            plan=plan,
            rules=brief.rules,
            actions=brief.view.actions,
            most_files=MAX_FILES,
            most_lines=MAX_LINES,
            signals={kind.value: kind.description for kind in COUNTABLE},
            problems=problems,
            failure=failure,
        )
        if brief.guidance.has_words:
            prompt += "\n\n" + self._prompts.render("engineer_guidance", guidance=brief.guidance)
        (files / "prompt.md").write_text(prompt + "\n", encoding="utf-8")
        read_only, writable = (folder, plan.parent) if stage == "plan" else (plan.parent, folder)
        access = SandboxAccess((files, read_only, *self._readable), (writable, *self._writable), network=True)
        variables = self._variables | {
            "HARVEST_STAGE": stage,
            "HARVEST_PROMPT": str(files / "prompt.md"),
            "HARVEST_BRIEF": str(files),
            "HARVEST_PLAN": str(plan),
        }
        seconds = self._settings.seconds
        finished = self._sandbox.run(["/bin/sh", "-c", self._command], folder, access, seconds, variables)
        if finished.code == 0:
            return
        if finished.code is None:
            cause, fix = f"ran over {seconds:g} seconds", "Raise [sandbox.engineer] seconds"
        elif finished.code == _NOT_FOUND:
            cause, fix = "was not found", "List the folder that holds it in [sandbox.engineer] read_only"
        else:
            cause, fix = f"exited with {finished.code}", "Check it and what [sandbox.engineer] gives it"
        output = self._redact(finished.output)
        if len(finished.output.encode()) > TAIL_BYTES // 2:  # the cut may have left half a key
            output = output[max(map(len, self._secrets), default=0) :]
        raise HarvestError(
            f"At the {stage} stage, the Engineer's command {cause}. {fix}, then run again.\n{output}".strip()
        )

    def _read_plan(self, path: Path, brief: Brief) -> Proposal | None:
        # A link would have us read, outside the sandbox, a file of the agent's choosing.
        if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
            raise BadPlanError(f"It wrote no plain file named {path.name}.")
        if path.stat().st_size > MAX_PLAN_BYTES:
            raise BadPlanError(f"The plan is over {MAX_PLAN_BYTES:,} bytes.")
        text = decode(path.read_bytes(), errors="replace")
        if self._redact(text) != text:
            raise BadPlanError("The plan holds a key.")
        try:
            proposal: Proposal | None = TypeAdapter(Proposal | None).validate_json(text)
        except ValidationError as error:
            found = (f"{'.'.join(map(str, e['loc'])) or path.name}: {e['msg']}." for e in error.errors()[:20])
            raise BadPlanError(" ".join(found)) from error
        if proposal is None:
            return None
        if not proposal.title.strip() or not proposal.title.isprintable():  # it becomes a commit's subject
            raise BadPlanError("The title must be one line of plain text.")
        if problems := " ".join(
            list(plan_errors(proposal, brief)) or undecidable_predictions(proposal, brief)
        ):
            raise BadPlanError(problems)
        return proposal.model_copy(update={"remedy": None})  # a command cannot use remedies

    def _files_with_secrets(self, folder: Path) -> set[str]:
        files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
        return {
            str(path.relative_to(folder))
            for path in files
            if any(os.fsencode(secret) in path.read_bytes() for secret in self._secrets)
        }

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text
