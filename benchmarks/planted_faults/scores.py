"""Scores the campaigns that have ended, by the rules in README.md."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from layout import VARIANTS
from truth import right_step

from faults import FAULTS
from harvest import Campaign
from harvest.records import digest

JUDGEMENTS = "judgements.toml"


@dataclass(frozen=True)
class ScoredFinding:
    """A finding that survived the verifier, beside its run's right step."""

    key: str
    """Names its mechanism in the file of judgements."""
    task: str
    step: int
    right_step: int | None
    explains: str
    mechanism: str
    is_the_fault: bool | None
    """The reader's judgement of the mechanism, if there is one yet."""

    @property
    def at_right_step(self) -> bool:
        return self.step == self.right_step

    @property
    def names_the_fault(self) -> bool:
        return self.at_right_step and bool(self.is_the_fault)

    @property
    def is_near(self) -> bool:
        return self.right_step is not None and abs(self.step - self.right_step) <= 1


@dataclass(frozen=True)
class Result:
    """What one variant made of one fault."""

    case: str
    findings: list[ScoredFinding]
    attempts: int
    promoted: bool
    repaired: bool


def read_result(root: Path, case: str, variant: str, judgements: dict[str, bool]) -> Result | None:
    """Return a campaign's result, or None if it has not ended."""
    folder = root / case / variant
    if not folder.exists() or not (sql := Campaign(folder).sql)("FROM records.stops"):
        return None
    findings = []
    for row in sql(
        "SELECT f.*, r.path FROM findings f JOIN rollouts r ON r.id = f.rollout ORDER BY f.task_id, r.repeat"
    ):
        key = f"{case}-{digest(row['mechanism'])[:6]}"
        right = right_step(folder / "state" / row["path"], folder / "harness")
        findings.append(
            ScoredFinding(
                key,
                row["task_id"],
                row["step"],
                right,
                row["explains"],
                row["mechanism"],
                judgements.get(key),
            )
        )
    attempts = sql("SELECT harness, decision FROM attempts")
    promoted = next((row["harness"] for row in attempts if row["decision"] == "promote"), None)
    runs = sql(f"SELECT task_id, score FROM rollouts WHERE harness = '{promoted}'") if promoted else []
    repaired = all(
        fmean([run["score"] for run in runs if run["task_id"] == task] or [0]) >= 0.5
        for task in FAULTS[case].broken_tasks
    )
    return Result(case, findings, len(attempts), promoted is not None, repaired)


def report(root: Path, details: bool) -> None:
    """Print a row for each variant. With `details`, each fault and its findings come first."""
    judgements = read_judgements(root / JUDGEMENTS)
    results = {
        variant: [result for case in FAULTS if (result := read_result(root, case, variant, judgements))]
        for variant in VARIANTS
    }
    for case in FAULTS if details else ():
        _print_case(case, results)
    print(
        "| Variant | Cases ended | At the right step | Named there | Named within a step | Promoted "
        "| Repaired | Causes that are the cause |"
    )
    print("|---" * 8 + "|")
    for variant, ended in results.items():
        causes = [f for result in ended for f in result.findings if f.explains == "cause"]
        cells = (
            variant,
            len(ended),
            sum(any(f.at_right_step for f in result.findings) for result in ended),
            sum(any(f.names_the_fault for f in result.findings) for result in ended),
            sum(any(f.is_near and f.is_the_fault for f in result.findings) for result in ended),
            sum(result.promoted for result in ended),
            sum(result.repaired for result in ended),
            f"{sum(f.names_the_fault for f in causes)} of {len(causes)}",
        )
        print("|", " | ".join(map(str, cells)), "|")
    findings = [f for ended in results.values() for result in ended for f in result.findings]
    if unjudged := {f.key for f in findings if f.is_near and f.is_the_fault is None}:
        print(
            f"\n{len(unjudged)} mechanisms are not judged yet, and count as wrong. Read them with --details, "
            f"and write `KEY = true` or `KEY = false` for each in {root / JUDGEMENTS}."
        )


def read_judgements(file: Path) -> dict[str, bool]:
    try:
        judgements = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.exists() else {}
    except ValueError as error:
        raise SystemExit(f"{file}: {error}. Write each line as `KEY = true` or `KEY = false`.") from None
    if wrong := [key for key, value in judgements.items() if not isinstance(value, bool)]:
        raise SystemExit(f"{file}: {wrong[0]} must be true or false, without quotation marks.")
    return judgements


def _print_case(case: str, results: dict[str, list[Result]]) -> None:
    print(f"{case}: {FAULTS[case].description}")
    for variant, ended in results.items():
        for result in (each for each in ended if each.case == case):
            outcome = (
                "repaired" if result.repaired else "promoted only" if result.promoted else "not repaired"
            )
            print(f"  {variant}: {outcome}; attempts: {result.attempts}")
            for key, mechanism in {f.key: f.mechanism for f in result.findings}.items():
                alike = [f for f in result.findings if f.key == key]
                judged = {None: "?", True: "true", False: "false"}[alike[0].is_the_fault]
                places = (f"{f.task} step {f.step} (right: {f.right_step}), {f.explains}" for f in alike)
                print(f"    {key} = {judged}  # {' '.join(mechanism.split())}")
                print(f"      # {'; '.join(dict.fromkeys(places))}")
    print()
