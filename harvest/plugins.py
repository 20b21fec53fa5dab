"""The types that an environment, provider, role, executor or search strategy of your own needs."""

from gaft import Element
from gaft.run import TaskSetup
from harvest.campaign.steps import SearchSteps
from harvest.campaign.strategies import Strategy, Workload
from harvest.config import ModelSettings, SearchSettings
from harvest.config.rollouts import RolloutSettings
from harvest.envs import (
    ActionDescriber,
    BrowserSharer,
    Environment,
    ScriptRunner,
    SecretHolder,
    SetupChecker,
    StageChecker,
    TaskDescriber,
)
from harvest.errors import InfrastructureError, InputError, ModelError, RejectedError, TransientError
from harvest.models import Configurable, Model, Ranking, RankingModel
from harvest.models.chat import ChatMessage, ChatModel, ChatRequest, Conversation, Decoding, Image, Reply
from harvest.records import Observation, ScriptResult, SharedBrowser, StepResult, Task
from harvest.roles import Analyst, Clusterer, Engineer, Validator
from harvest.roles.parallel import ConcurrentRole
from harvest.roles.view import Brief, Comparison, SearchView, TaskCard, TaskEvidence
from harvest.rollout.jobs import Executor, Job, JobResult, WorkerSetup
from ledger.calls import Tokens
from ledger.history import Attempt, History
from ledger.records import (
    Assessment,
    CheckResult,
    Decision,
    Diagnosis,
    Finding,
    Grouping,
    Mode,
    Patch,
    Plan,
    Prediction,
    Proposal,
    Quote,
    SignalCheck,
    SignalClaim,
)

__all__ = [
    "ActionDescriber",
    "Analyst",
    "Assessment",
    "Attempt",
    "Brief",
    "BrowserSharer",
    "ChatMessage",
    "ChatModel",
    "ChatRequest",
    "CheckResult",
    "Clusterer",
    "Comparison",
    "ConcurrentRole",
    "Configurable",
    "Conversation",
    "Decision",
    "Decoding",
    "Diagnosis",
    "Element",
    "Engineer",
    "Environment",
    "Executor",
    "Finding",
    "Grouping",
    "History",
    "Image",
    "InfrastructureError",
    "InputError",
    "Job",
    "JobResult",
    "Mode",
    "Model",
    "ModelError",
    "ModelSettings",
    "Observation",
    "Patch",
    "Plan",
    "Prediction",
    "Proposal",
    "Quote",
    "Ranking",
    "RankingModel",
    "RejectedError",
    "Reply",
    "RolloutSettings",
    "ScriptResult",
    "ScriptRunner",
    "SearchSettings",
    "SearchSteps",
    "SearchView",
    "SecretHolder",
    "SetupChecker",
    "SharedBrowser",
    "SignalCheck",
    "SignalClaim",
    "StageChecker",
    "StepResult",
    "Strategy",
    "Task",
    "TaskCard",
    "TaskDescriber",
    "TaskEvidence",
    "TaskSetup",
    "Tokens",
    "TransientError",
    "Validator",
    "WorkerSetup",
    "Workload",
]
