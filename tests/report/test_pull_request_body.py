import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harvest.report.html import task_id_pattern
from harvest.report.pull_request import (
    MAX_BODY_CHARS,
    format_body,
    format_commit_message,
    format_title,
)
from harvest.report.pull_request.advice import advise
from harvest.report.pull_request.changed_runs import ChangedTask, find_changed_tasks
from harvest.report.pull_request.escaping import escape_markdown, redacted_line
from harvest.report.pull_request.evidence import read_evidence
from harvest.report.pull_request.placement import BranchPlacement
from ledger.history import read_history
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord, Round, SealedResult, Stop
from ledger.writer import Ledger
from support.ledgers import (
    FIRST,
    REJECTED,
    SEARCH,
    SECOND,
    SEED,
    VALIDATION,
    attempt,
    finding,
    mode,
    rollouts,
    write_story,
)

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What GitHub acts on in text that is outside code.
LIVE = re.compile(r"@\w|#\d|GH-\d|\$|://|www\.|:\w+:")
MARKUP = (
    "@octocat fixes #12 GH-3 <img src=x> ![a](http://b.example) **b** $x^2$ :tada: a|b `c` </details>\n"
    "# Heading\n[skip ci] <!-- held-out-one"
)
CLEAR = SealedResult(
    campaign=1,
    opening=1,
    earlier_openings=0,
    tasks=80,
    domains=8,
    seed=0.4,
    selected=0.6,
    gain=0.2,
    low=0.1,
    high=0.3,
)


def read(folder):
    with open_snapshot(folder / "state") as reader:
        history = read_history(reader, reader.last(CampaignRecord))
        return read_evidence(reader, folder / "state", history, SEARCH, VALIDATION)


def story(folder, **how):
    return read(write_story(folder, **how))


def place(evidence, **changes):
    return replace(BranchPlacement("main", "1" * 40, evidence.patches, SEED, SECOND, "2" * 40), **changes)


def body_of(evidence, max_looks=50, **changes):
    placement = place(evidence, **changes)
    return format_body(evidence, placement, advise(evidence, placement, max_looks))


def sealed(evidence, **changes):
    return replace(evidence, history=replace(evidence.history, result=CLEAR.model_copy(update=changes)))


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    return story(tmp_path_factory.mktemp("story"))


def inline(markdown):
    return [child for token in MARKDOWN.parse(markdown) for child in token.children or ()]


def test_the_body_gives_what_a_reviewer_needs(evidence):
    body = body_of(evidence)
    assert body.splitlines()[1] == "## Recommendation: wait" and "The gain could be luck" in body
    for expected in [
        "| 2 | 50.0% | 100.0% | +50.0 | -100.0 to +100.0 | 1 | 0 |",
        "| 2 | 0.0% | 50.0% | +50.0 |",
        "## Patch 3: Second",
        "That was on top of patch 1.",
        "which includes zero",
        "Its author did not say.",
        "No tests came with patches 1 and 3.",
        "Of 1 task that it was checked on, that held on 1 and failed on none.",
        "**Attempt 2:** Hopeless",
        "played 24 runs",
        "12.00 dollars",
    ]:
        assert expected in body
    assert not re.search(r"\b(P1|L0|L1|[Ll]ooks)\b", body)
    assert format_title(evidence, evidence.patches) == "Harness: First (and 1 more)"


def test_a_fall_is_named_even_if_a_later_patch_makes_it_good(evidence):
    body = body_of(evidence)
    assert "Patch 1 did worse on 1 search task." in body and "| search-two | 2 of 2 → 1 of 2 |" in body


def test_a_fall_that_the_mean_hides_is_shown_with_its_instruction_and_actions(tmp_path):
    def run(name, score, actions, source=None):
        (tmp_path / name).mkdir()
        (tmp_path / name / "instruction.txt").write_text("Keep a|b")
        steps = [{"step_num": n, "action": action, "response": ""} for n, action in enumerate(actions, 1)]
        (tmp_path / name / "traj.jsonl").write_text("".join(f"{json.dumps(step)}\n" for step in steps))
        return next(rollouts("")).model_copy(
            update={"id": name, "path": name, "score": score, "source": source}
        )

    opens, saves, quits = (f"pyautogui.press('{key}')" for key in "osq")
    before = [run("passed", 1, [opens, saves]), run("failed", 0, [quits])]
    after = [run("won", 1, [opens, saves], "failed"), run("lost", 0, [opens, quits], "passed")]
    (task,) = find_changed_tasks(tmp_path, before, after)
    assert (task.direction, task.instruction, task.step) == ("worse", "Keep a|b", 2)
    assert (task.old_action, task.new_action, task.infeasible) == (saves, quits, False)
    (task,) = find_changed_tasks(tmp_path, before[1:], [run("gave-up", 1, [opens, "FAIL"], "failed")])
    assert (task.direction, task.infeasible) == ("better", True)


def test_a_modes_count_is_that_of_the_harness_on_the_branch(tmp_path):
    write_story(tmp_path)
    again = {"id": "again", "round": 4, "harness": FIRST, "rollout": "b-search-two-1"}
    with Ledger(tmp_path / "state") as ledger:  # the first patch's harness is diagnosed a second time
        ledger.add(
            finding("", SEARCH[1], "").model_copy(update=again),
            mode("loop", 4, 1, "").model_copy(update={"findings": ("again",)}),
            Round(campaign=1, number=4, harness=FIRST, epoch=1, search=0.75, validation=0.5),
        )
    assert "| Loop | 1 | 1 | 25.0 |" in body_of(read(tmp_path), after=FIRST)
    assert "| Loop | 1 | 0 | 0.0 |" in body_of(read(tmp_path))


def test_a_prediction_that_held_on_a_task_which_still_fails_says_so(tmp_path):
    with Ledger(write_story(tmp_path) / "state") as ledger:
        zeros = [r for r in rollouts("local:small") if (r.harness, r.task_id) == (SEED, SEARCH[0])]
        ledger.add(
            *(run.model_copy(update={"id": f"e{run.id}", "harness": "e" * 40}) for run in zeros),
            *attempt(4, 1, SEED, "e" * 40, "promote", "Idle", "words"),
        )
    assert "On 1 of those where it held, the score is 0 both before and after" in body_of(read(tmp_path))


def test_no_figure_of_another_harness_passes_for_the_branchs(evidence):
    tested = sealed(evidence)
    assert "40.0% to 60.0%" in body_of(tested)
    unknown = body_of(tested, after="f" * 40)
    assert "Recommendation: wait" in unknown and "`harvest pr --measure`" in unknown
    assert "%" not in unknown.partition("## Patch 1")[0] + unknown.partition("## Scores")[2]
    known = body_of(tested, patches=tested.patches[:1], after=FIRST)
    assert "25.0% to 62.5%" in known and "60.0%" not in known and "sealed result is of other code" in known


def test_the_recommendation_follows_the_records(evidence):
    def advice(evidence, max_looks=50, **changes):
        return advise(evidence, place(evidence, **changes), max_looks)

    first, second = evidence.patches
    plan = first.attempt.plan.model_copy(update={"risks": ("It may hide a field.",)})
    sound = replace(
        first, attempt=replace(first.attempt, plan=plan), changed_tasks=[], test_files=["tests/a.py"]
    )
    assert advice(sealed(evidence), patches=[sound]).recommendation == "merge"
    assert "- It may hide a field." in body_of(sealed(evidence), patches=[sound])
    for doubt in ({"low": -0.1}, {"earlier_openings": 1}):
        assert advice(sealed(evidence, **doubt), patches=[sound]).recommendation == "merge with care"
    assert advice(sealed(evidence), patches=[first]).recommendation == "merge with care"
    assert advice(sealed(evidence, gain=0), patches=[sound]).recommendation == "wait"
    harmful = replace(second, change=evidence.scores.compare(SECOND, FIRST))
    assert advice(sealed(evidence), patches=[sound, harmful]).drop == (3,)
    assert "fresh tasks" not in body_of(evidence, 3) and "judged 3 versions" in body_of(evidence, 2)


def test_a_selected_harness_need_not_be_a_promoted_one(evidence):
    history = replace(evidence.history, stop=Stop(campaign=1, reason="children", selected=REJECTED))
    assert [attempt.plan.title for attempt in history.ancestry()] == ["First", "Hopeless"]


def test_markup_mentions_and_formulas_stay_text(evidence, tmp_path):
    marked = story(tmp_path, words=MARKUP, title=MARKUP)
    body, plain = body_of(marked), body_of(evidence)
    assert [t.type for t in MARKDOWN.parse(body)] == [t.type for t in MARKDOWN.parse(plain)]
    structure = [[t.type for t in inline(b) if t.type not in ("text", "code_inline")] for b in (body, plain)]
    assert structure[0] == structure[1]
    assert "@octocat" in body and not any(LIVE.search(t.content) for t in inline(body) if t.type == "text")
    for text in (format_title(marked, marked.patches), format_commit_message(marked, marked.patches[0])):
        assert not re.search(r"@\w|#\d|GH-\d|\[skip", text) and "held-out-one" not in text
    assert not any(task in body for task in VALIDATION)


def test_a_bar_stays_in_its_cell(evidence):
    task = ChangedTask("one", "worse", (1,), (0,), MARKUP, 1, "a|b", "`c` </details> |")
    body = body_of(evidence, patches=[replace(evidence.patches[0], changed_tasks=[task])])
    assert {"a|b", "`c` </details> |"} <= {t.content for t in inline(body) if t.type == "code_inline"}
    assert not any(LIVE.search(t.content) for t in inline(body) if t.type == "text")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"`*_~[]()<>!#@$&;:|\\-+=.1aé \n", "www.", "://", "GH-"])).map("".join))
def test_any_text_renders_as_itself(text):
    line = redacted_line(text, task_id_pattern(()), 1000)
    shown = inline(escape_markdown(line))
    assert {token.type for token in shown} <= {"text", "code_inline"}
    assert "".join(token.content for token in shown) == line
    assert not any(LIVE.search(token.content) for token in shown if token.type == "text")


@pytest.mark.slow
def test_a_long_campaign_fits_githubs_limit(tmp_path):
    long = story(tmp_path, words="\U0001f600` a " * 300, title="\u9577" * 1500)
    words = long.patches[0].attempt.plan.change
    tasks = [
        ChangedTask("one", way, (1,), (0,), words, 1, words, words) for way in ("worse", "better", "same")
    ]
    patches = []
    for patch in long.patches:
        attempt = replace(patch.attempt, plan=patch.attempt.plan.model_copy(update={"risks": (words,) * 9}))
        patches += [
            replace(patch, attempt=attempt, predictions=patch.predictions * 9, changed_tasks=tasks * 9)
        ] * 100
    body = body_of(replace(long, patches=patches, rejected=long.rejected * 500))
    assert len(body.encode()) <= MAX_BODY_CHARS
    assert "described in their commits" in body and "## Checks, and how to answer" in body
