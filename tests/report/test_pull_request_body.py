import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harvest.report.html import task_id_pattern
from harvest.report.pull_request import (
    MAX_BODY_CHARS,
    BranchPlacement,
    format_body,
    format_commit_message,
    format_title,
)
from harvest.report.pull_request.escaping import escape_markdown, redacted_line
from harvest.report.pull_request.evidence import read_evidence
from ledger.history import read_history
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord, CheckResult, Stop
from support.ledgers import FIRST, REJECTED, SEARCH, VALIDATION, write_story

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What GitHub acts on in text that is outside code.
LIVE = re.compile(r"@\w|#\d|GH-\d|\$|://|www\.|:\w+:")
MARKUP = (
    "@octocat fixes #12 GH-3 <img src=x> ![a](http://b.example) **b** $x^2$ :tada: a|b `c` </details>\n"
    "# Heading\n[skip ci] <!-- held-out-one"
)
PLACE = BranchPlacement(
    "main", "1" * 40, "2" * 40, True, (CheckResult(gate="L1", passed=True, reason="Starts."),), 0
)


def story(folder, **how):
    with open_snapshot(write_story(folder, **how) / "state") as reader:
        return read_evidence(reader, read_history(reader, reader.last(CampaignRecord)), SEARCH, VALIDATION)


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    return story(tmp_path_factory.mktemp("story"))


def inline(markdown):
    return [child for token in MARKDOWN.parse(markdown) for child in token.children or ()]


def test_the_body_gives_what_a_reviewer_needs(evidence):
    body = format_body(evidence, PLACE, 50)
    for expected in [
        "| Search | 2 | 50.0% | 100.0% | +50.0 | -100.0 to +100.0 | 1 | 0 |",
        "| Validation | 2 | 0.0% | 50.0% | +50.0 |",
        "Loop (2 search tasks before, 0 after)",
        "In search-one, step 3",
        "supported on 1 task, refuted on 0",
        "+25.0 points (+5.0 to +45.0)",
        "**Attempt 2:** Hopeless",
        "24 new rollouts",
        "12.00 dollars",
        f"commit {'2' * 40}",
    ]:
        assert expected in body
    assert "[!" not in body and format_title(evidence, evidence.patches) == "Harness: First (and 1 more)"


def test_regressions_are_named(tmp_path):
    with open_snapshot(write_story(tmp_path) / "state") as reader:
        history = read_history(reader, reader.last(CampaignRecord))
        first = read_evidence(reader, replace(history, attempts=history.attempts[:1]), SEARCH, VALIDATION)
    assert first.history.incumbent == FIRST
    assert "- search-two went from 100.0% to 50.0%" in format_body(first, PLACE, 50)


def test_worn_validation_tasks_and_a_moved_base_are_said(evidence):
    assert "fresh tasks" not in format_body(evidence, PLACE, 3)
    body = format_body(evidence, replace(PLACE, as_measured=False), 2)
    assert "judged 3 versions" in body and "fresh tasks" in body and "has not been scored" in body


def test_a_selected_harness_need_not_be_a_promoted_one(evidence):
    history = replace(evidence.history, stop=Stop(campaign=1, reason="children", selected=REJECTED))
    assert [attempt.plan.title for attempt in history.ancestry()] == ["First", "Hopeless"]


def test_markup_mentions_and_formulas_stay_text(evidence, tmp_path):
    marked = story(tmp_path, words=MARKUP, title=MARKUP)
    body, plain = format_body(marked, PLACE, 50), format_body(evidence, PLACE, 50)
    assert [t.type for t in MARKDOWN.parse(body)] == [t.type for t in MARKDOWN.parse(plain)]
    structure = [[t.type for t in inline(b) if t.type not in ("text", "code_inline")] for b in (body, plain)]
    assert structure[0] == structure[1]
    assert "@octocat" in body and not any(LIVE.search(t.content) for t in inline(body) if t.type == "text")
    for text in (format_title(marked, marked.patches), format_commit_message(marked, marked.patches[0])):
        assert not re.search(r"@\w|#\d|GH-\d|\[skip", text) and "held-out-one" not in text
    assert not any(task in body for task in VALIDATION)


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
    long = story(tmp_path, words="\U0001f600` a " * 3000, title="\u9577" * 3000)
    patches = []
    for patch in long.patches:
        plan = patch.attempt.plan.model_copy(update={"predictions": patch.attempt.plan.predictions * 9})
        patches += [
            replace(patch, targets=patch.targets * 9, attempt=replace(patch.attempt, plan=plan))
        ] * 100
    body = format_body(replace(long, patches=patches, rejected=long.rejected * 500), PLACE, 50)
    assert len(body.encode()) <= MAX_BODY_CHARS
    assert "described in their commits" in body and "## Cost and checks" in body
