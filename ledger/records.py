"""What the ledger stores. Each `Record` is one row of the table that it names, and never changes."""

from datetime import UTC, datetime
from typing import ClassVar, Literal

from pydantic import Field

from harvest_core.old_names import keep_old_names
from harvest_core.records import FrozenModel

SplitName = Literal["search", "validation", "test", "compare"]
RolloutStatus = Literal["completed", "crashed", "timed_out"]
FaultSource = Literal["environment", "model", "start", "node", "judge"]
VerdictName = Literal["supported", "refuted", "inconclusive"]
Explains = Literal["cause", "symptom", "unknown"]
CorrectionKind = Literal["reject", "amend", "rename", "merge", "mute", "broken", "note", "turn_down", "undo"]
ACCOUNT = ("did", "machine", "mechanism")
"""The fields of a diagnosis that tell in sentences what happened."""
NOT_YET_JUDGED = "pending"
CONTROL = "control"
"""The draw of the runs that only test whether the set-up works. They count in no score."""
BRANCH_DRAW = "branch-"
"""Begins the draw of an intervention's or a milestone's run. Those count in no score either."""


def now() -> datetime:
    """Return the time in UTC with no zone attached, which DuckDB's clients read without further packages."""
    return datetime.now(UTC).replace(tzinfo=None)


class Record(FrozenModel):
    table: ClassVar[str]
    recorded_at: datetime = Field(default_factory=now)


class CampaignRecord(Record):
    """The start of a campaign: its seed harness, its backbone and its frozen settings."""

    table = "campaigns"
    id: int
    seed: str
    """The harness that the search starts from."""
    backbone: str
    terms: str
    """JSON of the settings that must not change while the campaign runs."""


class Stop(Record):
    """The end of a search. It freezes the selected harness."""

    table = "stops"
    campaign: int
    reason: str
    selected: str


class Epoch(Record):
    """A period in which the model and environment stayed the same, so that runs can be compared."""

    table = "epochs"
    setting: str
    number: int
    fingerprint: str
    max_steps: int | None = None


class Usage(FrozenModel):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = 0.0
    """None when a price is unknown."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            dollars=None if self.dollars is None or other.dollars is None else self.dollars + other.dollars,
        )


class RolloutKey(FrozenModel):
    """Everything that identifies a rollout, and the campaign and split that first asked for it."""

    id: str
    campaign: int
    harness: str
    backbone: str
    setting: str
    epoch: int
    split: SplitName
    domain: str
    task_id: str
    draw: str
    repeat: int

    @property
    def is_branch(self) -> bool:
        return self.draw.startswith(BRANCH_DRAW)


class Rollout(RolloutKey, Record):
    """One finished episode of a harness on a task, with its score."""

    table = "rollouts"
    status: RolloutStatus
    score: float
    steps: int
    seconds: float
    usage: Usage
    error: str | None
    path: str
    """Relative to the state folder."""
    judge: str | None = None
    """The judge that gave the score, where no verifier did."""
    source: str | None = None
    """The rollout that it replays, for as long as its harness does the same."""
    live: bool = True
    """Whether it touched an environment."""
    reused: Usage | None = None
    """The part of `usage` that came from the recording, and was not paid for."""

    @property
    def awaits_judge(self) -> bool:
        """Whether the episode is stored but not yet scored. Such a rollout is never in the ledger."""
        return self.judge == NOT_YET_JUDGED


class PaidRollout(Rollout):
    """Reads every rollout. Reading `Rollout` leaves out control runs, branches and those set aside."""


class BranchRollout(Rollout):
    """Reads the runs of interventions and milestones."""


class RunCounts(FrozenModel):
    """How many runs a figure rests on, and how many of them went wrong."""

    total: int = 0
    crashed: int = 0
    """The harness crashed or hung, and scored 0."""
    cut_off: int = 0
    """A model's reply ended at the limit on tokens."""
    left_out: int = 0
    """Faults left them without a score."""

    def __str__(self) -> str:
        return (
            f"{self.total:,} runs: {self.crashed:,} crashed, {self.cut_off:,} cut off, "
            f"{self.left_out:,} left out"
        )


class Fault(Record):
    """A try at a rollout that failed through the infrastructure. It is never scored."""

    table = "faults"
    campaign: int
    rollout: str
    harness: str
    task_id: str
    source: FaultSource
    reason: str


class Quote(FrozenModel):
    """Text that is cited from one step of a run."""

    rollout: str
    step: int
    text: str


class SignalClaim(FrozenModel):
    """A claim that GAFT shows a signal at a step of the diagnosed run."""

    signal: str
    step: int


class Diagnosis(FrozenModel):
    """An Analyst's explanation of one failed run, before it is verified."""

    harness: str
    rollout: str
    step: int
    """The decisive step; 0 if the run took none."""
    outcome: str
    signal: str | None = None
    """The GAFT signal that names the mechanism, if one does. It is at `step`, or later in `claims`."""
    did: str
    machine: str
    mechanism: str
    counterfactual: str | None = None
    reference: str | None = None
    """A better run of the same task."""
    quotes: tuple[Quote, ...] = ()
    claims: tuple[SignalClaim, ...] = ()
    explains: Explains = "unknown"
    """Whether the Analyst holds that it names why the run failed, only how that showed, or neither."""
    correction: str | None = None
    """The action that should have been taken at `step`, in the environment's action language."""
    verified: tuple[str, ...] = ()
    """The fields that the record bears out. The verifier sets this and `unverified`, never the Analyst."""
    unverified: tuple[str, ...] = ACCOUNT
    """The fields that the record neither bears out nor contradicts."""

    @property
    def is_verified(self) -> bool:
        """Whether the record bears out the whole account. It may still not be why the run failed."""
        return set(ACCOUNT) <= set(self.verified)

    @property
    def status(self) -> str:
        """What it explains and whether it is verified, in a few words."""
        if self.explains == "unknown":
            return "cause unknown"
        kind = "likely cause" if self.explains == "cause" else "symptom"
        return f"{kind}, {'verified' if self.is_verified else 'unverified'}"


class Finding(Diagnosis, Record):
    """A diagnosis that the verifier has checked, with its category."""

    table = "findings"
    id: str
    campaign: int
    round: int
    domain: str
    task_id: str
    category: str
    dropped: str | None
    """Why the verifier or a person refused it. A dropped finding is kept, and is never evidence."""


class OriginalFinding(Finding):
    """Reads findings as they were recorded. Reading `Finding` applies people's corrections."""


class Analysis(Record):
    """A record that a task's runs were analysed, whether or not anything was found."""

    table = "analyses"
    campaign: int
    round: int
    task_id: str


class NotAnalysed(Record):
    """A task that has no findings because the Analyst's model refused it, or could not take the request."""

    table = "not_analysed"
    campaign: int
    round: int
    task_id: str
    reason: str


class Grouping(FrozenModel):
    """A Clusterer's group of findings. It keeps its `id` from round to round."""

    id: str
    category: str
    label: str
    mechanism: str
    membership_test: str
    behavioural_target: str | None
    signal: str | None = None
    findings: tuple[str, ...]


class Mode(Grouping, Record):
    """A failure mode in one round: a group of findings, and the tasks that they come from."""

    table = "modes"
    campaign: int
    round: int
    tasks: tuple[str, ...]


class OriginalMode(Mode):
    """Reads modes as they were recorded. Reading `Mode` applies people's corrections."""


class Correction(Record):
    """A person's word on a finding, mode, task or patch, or a note for the Engineer."""

    table = "corrections"
    id: str
    campaign: int
    """The last one when it was made. It holds for later ones too."""
    kind: CorrectionKind
    subject: str | None = None
    """The id of the finding, mode or task; the attempt's number; or the id of the correction to undo."""
    text: str = ""
    """The note, or the reason."""
    label: str | None = None
    to_mode: str | None = None
    """The mode that a mode is merged into, or that a finding is moved to."""
    did: str | None = None
    machine: str | None = None
    mechanism: str | None = None
    counterfactual: str | None = None
    explains: Explains | None = None
    author: str
    source: str = ""
    """Where it was said, if elsewhere, such as a pull request's address."""

    @property
    def words(self) -> str:
        """All of its free text."""
        texts = self.text, self.label, self.did, self.machine, self.mechanism, self.counterfactual
        return "\n".join(filter(None, texts))


class Round(Record):
    """One fixed harness, scored and diagnosed."""

    table = "rounds"
    campaign: int
    number: int
    harness: str
    epoch: int
    search: float
    validation: float
    runs: RunCounts | None = None
    diagnosed: bool = True
    """False if the search ended with this harness, so that no model was paid to explain its failures."""
    rollouts: tuple[str, ...] | None = None
    """The ids of the runs behind `search`. Format 1 did not record them."""


class SignalCheck(FrozenModel):
    """A prediction's check: that a task's runs will show a GAFT signal less often than before."""

    fewer: str


class Prediction(FrozenModel):
    """A statement of how a patch will change the agent's behaviour on some tasks."""

    id: str
    statement: str
    tasks: tuple[str, ...]
    check: SignalCheck | None = None


class Proposal(FrozenModel):
    """What an Engineer intends, stated before the runs that judge it."""

    title: str
    modes: tuple[str, ...]
    mechanism: str
    change: str
    locations: tuple[str, ...]
    predictions: tuple[Prediction, ...]
    invariants: tuple[str, ...] = ()
    remedy: str | None = None
    risks: tuple[str, ...] = ()
    """What the change could break, a sentence for each case. The pull request shows them to its reviewer."""


class Plan(Proposal, Record):
    """A proposal, registered as an attempt before its patch is frozen."""

    table = "plans"
    attempt: int
    campaign: int
    round: int
    """The round whose diagnosis it answers."""
    base: str
    """The harness that it patches."""


class Patch(Record):
    """An attempt's patched harness and its diff. Each repair after L0 or L1 is a further revision."""

    table = "patches"
    attempt: int
    revision: int
    harness: str
    diff: str


class CheckResult(FrozenModel):
    """Whether a patch passed one gate, and why."""

    gate: str
    passed: bool
    reason: str


class CheckRecord(CheckResult, Record):
    table = "gate_results"
    attempt: int
    revision: int


class Assessment(FrozenModel):
    """A Validator's conclusion on whether a prediction came true on one task."""

    verdict: VerdictName
    reason: str
    citations: tuple[Quote, ...] = ()


class AssessmentRecord(Assessment, Record):
    table = "verdicts"
    attempt: int
    prediction: str
    task_id: str


class Decision(Record):
    """The end of an attempt: whether its harness became the best so far, and on what figures."""

    table = "decisions"
    attempt: int
    decision: Literal["promote", "reject"]
    reason: str
    charged: bool
    """False when it failed before any rollout, which costs no attempt."""
    stage: str | None = None
    """Where the staged gate ended."""
    rollouts: int = 0
    search_change: float | None = None
    validation_change: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    steps_change: float | None = None
    cost_change: float | None = None
    runs: RunCounts | None = None


class SealOpening(Record):
    """A record that the sealed test split was opened. It is written before any test task is run."""

    table = "openings"
    id: int
    campaign: int
    commitment: str
    purpose: str
    tasks: tuple[str, ...]


class SuiteOpening(SealOpening):
    """A record that `compare` showed scores on tasks outside the seal, which a later split may seal."""

    table = "suite_openings"


class SealedResult(Record):
    table = "sealed_results"
    campaign: int
    opening: int
    earlier_openings: int
    tasks: int
    domains: int
    unresolved: int = 0
    """Rollouts that faults left without a score."""
    seen_tasks: int = 0
    """Sealed tasks that were left out, as an earlier search or the backbone's training had used them."""
    seed: float
    selected: float
    gain: float
    low: float
    high: float
    runs: RunCounts | None = None


keep_old_names(__name__)
