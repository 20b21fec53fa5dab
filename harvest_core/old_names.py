"""Names that release 0.1.0 offered and that have since changed. Programs and plug-ins may still use them."""

import pkgutil
import sys

# For each module, an old name and the new one. A name from another module is written MODULE:NAME.
OLD_NAMES = {
    "harvest.envs": {"RunsScripts": "ScriptRunner"},
    "harvest.errors": {"PassingError": "TransientError"},
    "harvest.models": {"Ranks": "RankingModel"},
    "harvest.models.chat": {
        "Asks": "StructuredModel",
        "Chats": "ChatModel",
        "Prose": "TextReply",
        "Question": "ChatRequest",
        "Strict": "StrictSchema",
        "Turn": "ChatMessage",
    },
    "harvest.records": {"storable": "to_valid_utf8"},
    "harvest.rollout.executors.local": {"require_own_environment": "refuse_external_environment"},
    "harvest.rollout.jobs": {"Outcome": "JobResult", "Setup": "WorkerSetup", "spoiled": "fault_result"},
    "harvest.rollout.store": {"Recording": "harvest.rollout.recording:Recording"},
    "ledger.calls": {
        "Call": "ModelCall",
        "Cost": "RoleCost",
        "Hold": "Reservation",
        "Purpose": "CallTags",
        "Shift": "WallTime",
    },
    "ledger.judgings": {
        "Appointment": "JudgeAccuracyRecord",
        "Credentials": "JudgeAccuracy",
        "Judged": "JudgeSummary",
        "Judging": "VerdictRecord",
        "Remark": "StepNote",
        "read_judged": "read_judge_summary",
    },
    "ledger.records": {
        "Campaign": "CampaignRecord",
        "Check": "SignalCheck",
        "Claim": "SignalClaim",
        "GateResult": "CheckRecord",
        "Opening": "SealOpening",
        "Ruling": "CheckResult",
        "Value": "FrozenModel",
        "Verdict": "AssessmentRecord",
    },
    "splits": {"SplitError": "harvest_core.errors:InputError"},
}
# The old name of a role's attribute `max_concurrency`.
OLD_MAX_CONCURRENCY = "at_once"


def keep_old_names(module: str) -> None:
    """Make a module answer to its old names. Type checkers do not see them, so new code cannot use one."""

    def find(name: str) -> object:
        if (new := OLD_NAMES[module].get(name)) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return pkgutil.resolve_name(new if ":" in new else f"{module}:{new}")

    vars(sys.modules[module])["__getattr__"] = find
