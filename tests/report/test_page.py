"""The report as Chromium shows it."""

import base64
import re
import shutil
import xml.etree.ElementTree as ET
from urllib.parse import unquote

import cv2
import numpy as np
import pytest

from harvest.errors import InputError
from harvest.report import build_page, gallery, write_report
from harvest.report.viewer import Viewer
from ledger.records import CampaignRecord, Correction, NotAnalysed, SealOpening
from ledger.writer import Ledger

MARKUP = '</pre></title>"><script>console.error(1)</script><img src="absent.png"> {{ 7 * 7 }}'


def embedded(path, after="href="):
    return re.findall(after + r"\"data:image/(\w+);base64,([^\"]+)", path.read_text("utf-8"))


def widths(path):
    """Of the viewer's frames too."""
    images = (np.frombuffer(base64.b64decode(data), np.uint8) for _, data in embedded(path, ""))
    return {cv2.imdecode(image, cv2.IMREAD_COLOR).shape[1] for image in images}


def text(page, selector):
    return " ".join(" ".join(page.locator(selector).all_inner_texts()).split())


@pytest.mark.slow
def test_a_finished_campaign_is_told_in_full(story, view):
    story.search()
    story.test()
    story.compare()
    page = view(story.report())
    for expected in (
        "+19.0 points",
        "+8.1 to +30.0",
        "39.0%",
        "58.0%",
        "never been opened",
        "nothing left to try",
    ):
        assert expected in text(page, "header")
    assert text(page, ".figures b") == "1 $0.00 0 s 0 0 11"
    assert "1 The seed harness 25.0% 50.0% 2 title 1: plain words 75.0% 50.0% to 100.0% 50.0%" in text(
        page, "#scores table"
    )
    first, second = (mark.bounding_box() for mark in page.locator(".plot .search circle").all())
    assert second["x"] > first["x"] and second["y"] < first["y"]
    assert "+25.0 \N{MINUS SIGN}90% steps +4% cost promoted" in text(page, ".lineage")
    assert "held on 3 tasks failed on 1 task" in text(page, "#attempt-1")
    assert text(page, "#attempt-1 .added") == '+new = "plain words"'
    assert text(page, "#attempt-2 .badge") == "rejected"
    assert text(page, "#attempt-2 .gates b") == "✗ Keeps the rules for a patch"
    assert not re.search(r"\b(P1|L0)\b", text(page, "main"))
    assert "repeat The agent repeats an action it has already tried." in text(page, "#words")
    assert "seed harness 40.0% selected harness 60.0%" in text(page, ".compared .versus")
    assert "+20.0 points selected harness against seed harness. More than noise" in text(page, ".differences")
    check_modes(page)
    check_changed_runs(page)
    check_saved_charts(page)


def check_modes(page):
    """In round 2, one run of four fails in the mode, one has a refused finding and one an empty one."""
    assert page.locator(".mode h3").all_inner_texts() == ["Unexplained (in no mode)", "Loops: plain words"]
    assert text(page, ".cost b") == "50.0 25.0" and text(page, ".sizes b") == "12.5 50.0 87.5 25.0"
    assert text(page, "#mode-loop .tasks") == "Do a search chore: plain words search-one step 1"
    assert "run=b-search-one-0" in page.locator("#mode-loop .tasks a").get_attribute("href")
    assert page.locator(".example .shot svg").count() == 2
    assert sorted(text(page, "#unexplained .tasks code").split()) == ["search-four", "search-three"]
    assert text(page, "#unexplained td") == "1 5 0 4 1 2 3 0 1 2"
    assert "refused 1 finding" in text(page, "#unexplained") and "a refused account" not in text(page, "main")
    page.evaluate("document.getElementById('mode-loop').open = false")
    page.locator("#attempt-1").get_by_role("link", name="Loops").click()
    page.locator("#mode-loop[open]").wait_for()


def check_changed_runs(page):
    assert text(page, ".contrast .task code") == text(page, ".better code") == "search-two"
    assert text(page, ".contrast .badge") == "failed passed" and "0% → 100%" in text(page, ".better")
    assert "in 10 steps, of which the first 5" in text(page, ".contrast")
    assert "repeat 1" in page.get_by_label("Before the patch").inner_text()
    assert page.locator(".better a").get_attribute("href") == "#run=a-search-two-1&beside=b-search-two-0"
    assert page.locator(".verdicts .cite").count() == 4


def check_saved_charts(page):
    charts = {
        link.get_attribute("download"): ET.fromstring(unquote(link.get_attribute("href").partition(",")[2]))
        for link in page.locator(".save").all()
    }
    figures = {
        "gain": "58.0%",
        "patches": "+25.0",
        "modes": "87.5, 25.0",
        "scores": "75.0%",
        "comparison-1": "60.0%",
    }
    assert list(charts) == [f"{name}.svg" for name in figures]
    for chart, figure in zip(charts.values(), figures.values(), strict=True):
        assert chart.tag == "{http://www.w3.org/2000/svg}svg" and figure in "".join(chart.itertext())
    with page.expect_download() as saved:
        page.locator(".save").first.click()
    assert "58.0%" in saved.value.path().read_text("utf-8")


@pytest.mark.slow
def test_corrections_and_tasks_with_no_account_are_shown(story, view):
    story.search()
    story.ledger.add(
        NotAnalysed(campaign=1, round=2, task_id="search-four", reason="It was a refusal."),
        SealOpening(id=1, campaign=1, commitment="", purpose="test", tasks=("hidden-test",)),
        Correction(id="1", campaign=1, author="Ada", kind="rename", subject="loop", label="Goes round"),
        Correction(id="2", campaign=1, author="Ada", kind="mute", subject="loop"),
        Correction(
            id="3", campaign=1, author="Bo", kind="amend", subject="f-b-search-one-0", mechanism="Lag."
        ),
    )
    story.test()
    page = view(story.report())
    assert "Round 2, search-four: It was a refusal." in text(page, "#unexplained")
    assert re.match(
        "Goes round .* renamed by Ada muted by Ada .* Lag. .* Amended by Bo", text(page, "#mode-loop")
    )
    assert "since the search stopped" in text(page, "header")


def test_a_served_page_reads_no_more_than_one_run(story, monkeypatch):
    """That one gives the size of a screen."""
    story.search()
    read = []
    monkeypatch.setattr("harvest.report.library.RunLibrary._read", lambda _, run: read.append(run))
    page = "".join(build_page(story.ledger, story.state, Viewer(story.ledger, story.state, served=True)))
    assert len(read) == 1 and "pictures/a-search-two-1/5/0/before" in page


@pytest.mark.slow
def test_a_weak_or_repeated_test_says_so(story, view):
    story.search()
    story.test(low=-0.02, earlier_openings=2)
    page = view(story.report())
    assert "includes zero" in text(page, ".lead") and "opened 2 times before" in text(page, ".lead")
    assert page.locator("h1 .good").count() == 0


@pytest.mark.slow
def test_markup_stays_text_and_fits_a_phone(story, view):
    story.words = MARKUP + "x" * 200
    story.search()
    story.compare()
    page = view(story.report())
    assert page.locator("main script, img").count() == 0
    for place in (".task", ".example .facts", ".mode h3", ".attempt h3", ".decision", "figcaption", ".added"):
        assert MARKUP in text(page, place)
    for link in page.locator(".save").all():
        chart = ET.fromstring(unquote(link.get_attribute("href").partition(",")[2]))
        assert not chart.findall(".//{*}script")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_nothing_of_a_held_out_task_appears_even_if_a_finding_cites_it(story, view):
    story.search()
    stray = story.run("d" * 40, "hidden-stray", 0, "validation")
    tasks = [story.finding(stray, 3, id=f"stray-{n}", task_id=f"other-{n}", did="hidden") for n in range(5)]
    story.round(3, "d" * 40, tasks)
    path = story.report()
    page = view(path)
    for secret in ("hidden-", ">hidden<", "validation chore", "test chore"):
        assert secret not in path.read_text("utf-8")
    assert "if task == [held-out task]" in text(page, "#attempt-2 .added")
    assert widths(path) == {200}


@pytest.mark.slow
def test_an_unfinished_campaign_has_a_page_at_every_stage(story, view):
    page = view(story.report())
    assert text(page, "h1") == "The search is unfinished"
    assert "No round has been scored" in text(page, "main") and "No patch has been" in text(page, "main")
    story.round(1, "a" * 40, [], search=1.0)
    story.plan(1, 1, "a" * 40)
    page = view(story.report())
    assert text(page, ".attempt .badge") == "undecided"
    assert "writing the patch of attempt 1" in text(page, ".lead")
    assert page.locator(".plot circle").count() == 2


@pytest.mark.slow
def test_missing_frames_and_folders_leave_the_words(story, view):
    story.search()
    for frame in story.state.glob("rollouts/**/*.png"):
        frame.unlink()
    page = view(story.report())
    assert "Frame missing" in text(page, ".contrast") and page.locator(".shot svg").count() == 0
    shutil.rmtree(story.state / "rollouts")
    page = view(story.report())
    assert "did: plain words" in text(page, ".example") and "search-two" in text(page, ".better")


@pytest.mark.slow
def test_only_the_last_campaign_is_told_and_it_may_reuse_earlier_rollouts(story, view):
    story.search()
    rollout = story.run("a" * 40, "search-one", 0, repeat=2)
    story.campaign = 2
    story.ledger.add(CampaignRecord(id=2, seed="a" * 40, backbone="local:tiny", terms="{}"))
    story.round(1, "a" * 40, [story.finding(rollout, 1)])
    page = view(story.report())
    assert page.locator(".attempt").count() == 0 and page.locator(".shot svg").count() == 2


@pytest.mark.slow
def test_each_picture_is_embedded_once(story):
    story.search()
    path = story.report()
    assert len(set(embedded(path))) == len(embedded(path)) < path.read_text("utf-8").count("<use ")


@pytest.mark.slow
def test_large_frames_are_shrunk_and_kept_within_the_budget(story, monkeypatch):
    story.size = (1920, 1080)
    story.round(1, "a" * 40, [story.finding(story.run("a" * 40, "search-one", 0), 1)])
    path = story.report()
    assert widths(path) == {gallery.MAX_WIDTH, 1920}
    assert [kind for kind, _ in embedded(path)] == ["jpeg", "jpeg"]
    monkeypatch.setattr(gallery, "BUDGET_BYTES", len(embedded(path)[0][1]) + 30)
    assert len(embedded(story.report())) == 1
    assert "1 screenshot had to be left out" in path.read_text("utf-8")


def test_long_text_is_cut_and_says_so(story):
    story.words = "word " * 20_000
    story.plan(1, 1, "a" * 40)
    written = story.report().read_text("utf-8")
    assert len(written) < 100_000 and "more characters]" in written


def test_bad_input_names_the_fix(story, tmp_path):
    with pytest.raises(InputError, match="--out"):
        write_report(story.ledger, story.state, tmp_path)
    with Ledger(tmp_path / "empty") as empty, pytest.raises(InputError, match="harvest run"):
        write_report(empty, tmp_path / "empty", tmp_path / "report.html")
