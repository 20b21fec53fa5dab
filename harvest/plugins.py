"""The types that an environment, provider, role or executor of your own needs."""

from gaft import Element
from harvest.config import ModelSettings
from harvest.config.rollouts import RolloutSettings
from harvest.envs import (
    ChecksSetup,
    DescribesActions,
    Environment,
    HoldsSecrets,
    RunsScripts,
    SharesBrowser,
)
from harvest.errors import InfrastructureError, InputError, ModelError, PassingError, RejectedError
from harvest.models import Configurable, Model, Ranking, Ranks
from harvest.models.chat import Chats, Conversation, Decoding, Image, Question, Reply, Turn
from harvest.records import Observation, ScriptResult, SharedBrowser, StepResult, Task
from harvest.roles import Analyst, Clusterer, Engineer, Validator
from harvest.roles.view import Brief, Comparison, SearchView, TaskCard, TaskEvidence
from harvest.rollout.jobs import Executor, Job, Outcome, Setup
from ledger.calls import Tokens
from ledger.records import (
    Assessment,
    Check,
    Claim,
    Diagnosis,
    Finding,
    Grouping,
    Mode,
    Plan,
    Prediction,
    Proposal,
    Quote,
    Ruling,
)

__all__ = [
    "Analyst",
    "Assessment",
    "Brief",
    "Chats",
    "Check",
    "ChecksSetup",
    "Claim",
    "Clusterer",
    "Comparison",
    "Configurable",
    "Conversation",
    "Decoding",
    "DescribesActions",
    "Diagnosis",
    "Element",
    "Engineer",
    "Environment",
    "Executor",
    "Finding",
    "Grouping",
    "HoldsSecrets",
    "Image",
    "InfrastructureError",
    "InputError",
    "Job",
    "Mode",
    "Model",
    "ModelError",
    "ModelSettings",
    "Observation",
    "Outcome",
    "PassingError",
    "Plan",
    "Prediction",
    "Proposal",
    "Question",
    "Quote",
    "Ranking",
    "Ranks",
    "RejectedError",
    "Reply",
    "RolloutSettings",
    "Ruling",
    "RunsScripts",
    "ScriptResult",
    "SearchView",
    "Setup",
    "SharedBrowser",
    "SharesBrowser",
    "StepResult",
    "Task",
    "TaskCard",
    "TaskEvidence",
    "Tokens",
    "Turn",
    "Validator",
]
