"""The data that roles are given. Nothing in it leads to the ledger, or to a validation or test task."""

from dataclasses import dataclass, field

from gaft import RunFacts
from gaft.facts import TaskFacts
from harvest.config import HarnessSettings
from ledger.branches import Intervention, MilestoneSearch
from ledger.history import Attempt
from ledger.judgings import StepNote
from ledger.records import Finding, Mode

NOTEBOOK = "NOTEBOOK.md"
"""The file of notes that population search puts in the copy of the harness that an Engineer plans on."""


@dataclass(frozen=True)
class TaskCard:
    """A task without its verifier."""

    id: str
    domain: str
    instruction: str
    feasible: bool
    setup: tuple[str, ...] = ()
    """What is done before the agent begins, a line for each step."""
    applications: tuple[str, ...] = ()


@dataclass(frozen=True)
class TaskEvidence:
    """One search task, and GAFT's facts about its runs."""

    card: TaskCard
    rollouts: tuple[str, ...]
    """The ids of `facts.runs`, in the same order."""
    facts: TaskFacts
    labels: dict[str, tuple[StepNote, ...]] = field(default_factory=dict)
    """For each run that a judge scored, the judge's label for each step."""
    milestones: MilestoneSearch | None = None
    """For the Analyst, if no run passed. If a further attempt did, it is the last of `rollouts`."""

    @property
    def runs(self) -> dict[str, RunFacts]:
        return dict(zip(self.rollouts, self.facts.runs, strict=True))

    @property
    def failures(self) -> dict[str, RunFacts]:
        """The runs that scored under 1, by rollout id."""
        return {name: f for name, f in self.runs.items() if f.run.score is not None and f.run.score < 1}


@dataclass(frozen=True)
class SearchView:
    """One harness's runs of the search tasks. Of validation there is only the mean."""

    harness: str
    harness_card: str
    tasks: tuple[TaskEvidence, ...]
    search_score: float
    validation_score: float
    environment: str = ""
    """The environment's kind, such as `web`."""
    actions: str = ""
    """The environment's own description of its action language, if it gives one."""


@dataclass(frozen=True)
class TurnedDown:
    """A patch that a reviewer does not want."""

    attempt: int
    title: str
    reason: str
    remedies: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Guidance:
    """What people's corrections tell the Engineer, beyond the corrected findings and modes."""

    notes: tuple[str, ...] = ()
    amended: tuple[Finding, ...] = ()
    muted: tuple[Mode, ...] = ()
    """The modes that must get no patch. The brief has neither them nor their findings."""
    muted_tasks: frozenset[str] = frozenset()
    """The tasks that fail only in muted modes."""
    merged_parts: tuple[Mode, ...] = ()
    """The modes that were merged, each with its own signal and tasks, and the id of the whole."""
    turned_down: tuple[TurnedDown, ...] = ()

    @property
    def has_words(self) -> bool:
        """Whether there is anything for a model to read."""
        return bool(self.notes or self.amended or self.muted or self.turned_down)


@dataclass(frozen=True)
class Brief:
    """All that the Engineer is given: the runs, findings and modes, the rules, and earlier attempts."""

    view: SearchView
    rules: HarnessSettings
    findings: tuple[Finding, ...]
    modes: tuple[Mode, ...]
    """This round's modes that two or more tasks share: the largest first, or the one with most rescues."""
    attempts: tuple[Attempt, ...]
    """The decided attempts of every campaign on this split, backbone and environment."""
    campaign: int = 1
    round: int = 1
    gated: bool = True
    """Whether the patch must pass the utility and behaviour gates. That is the search strategy's choice."""
    scores_hidden: bool = False
    """If so, the runs have no scores, and the view's two means are NaN."""
    interventions: dict[str, Intervention] = field(default_factory=dict)
    """The tests of this round's findings, by finding."""
    guidance: Guidance = Guidance()

    @property
    def not_to_repeat(self) -> tuple[Attempt, ...]:
        """The attempts that were not promoted, and all that this campaign made on this very harness."""
        here = self.campaign, self.view.harness
        return tuple(a for a in self.attempts if not a.promoted or (a.plan.campaign, a.plan.base) == here)


@dataclass(frozen=True)
class Comparison:
    """One search task's runs before and after a patch, by rollout id, with their scores removed."""

    card: TaskCard
    before: dict[str, RunFacts]
    after: dict[str, RunFacts]
    solved: frozenset[str] = frozenset()
    """The runs that solved the task. It tells one that rightly stops early from one that quits."""
