"""The viewer in Chromium, on 1080p frames: served and offline, on a desktop and on a phone."""

import json
import shutil
from functools import cache
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from gaft import Exchange, RunWriter
from harvest.cli import cli
from harvest.errors import InputError
from harvest.records import Observation, StepResult
from harvest.report import embedding
from harvest.rollout.recording import Recording
from harvest.rollout.store import Store

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)  # a busy machine is no failure
pytestmark = pytest.mark.slow

MARKUP = '</script><!--<script>console.error(1)</script><img src="absent.png"> hidden-validation'
SHOWN = MARKUP.replace("hidden-validation", "[held-out task]")
LONG = "I think it over. " * 150 + "So I click."
INSTALL = "try:\n    import pyperclip\nexcept ImportError:\n    os.system('pip install pyperclip')\n"
SEED, PATCHED = "a" * 40, "b" * 40
FAILED, FIXED = "a-search-one-2", "b-search-one-0"
DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 844}


@cache
def screen(number):
    canvas = np.full((1080, 1920, 3), 250, np.uint8)
    cv2.putText(canvas, f"Screen {number}", (900, 500 + 30 * number), 0, 0.6, (0, 0, 0), 1)
    return cv2.imencode(".png", canvas)[1].tobytes()


def play(story, harness, repeat, score, places):
    """Record a run of search-one that clicks at these x. Only a click at a new place changes the screen."""
    rollout = story.run(harness, "search-one", score, steps=len(places), repeat=repeat)
    shutil.rmtree(story.state / rollout.path)
    recording = Recording(Store(story.state), Observation(MARKUP, screen(0)))
    for step, x in enumerate(places, 1):
        request = {"messages": [{"role": "user", "content": f"Question {step}: {MARKUP} step_0.png"}]}
        call = Exchange("/v1/chat/completions", json.dumps(request), text=f"Answer {step}")
        seen = StepResult(Observation(MARKUP, screen(len(set(places[:step])))))
        words = LONG if step == 1 else f"Words of {rollout.id}: {MARKUP}"
        recording.add(step, words, f"{INSTALL}pyautogui.click({x}, 520)", seen, [], [call])
    recording.finish(rollout)
    return rollout


@pytest.fixture
def campaign(story):
    """The third of three runs loops from step 3 until its steps run out. After a patch it does not."""
    story.frame = lambda *_: screen(0)
    story.run(SEED, "hidden-validation", 0, "validation")
    story.run(SEED, "search-two", 0)
    play(story, SEED, 0, 1, [100, 900])
    play(story, SEED, 1, 0, [100, 300])
    failed = play(story, SEED, 2, 0, [100, 900, 900, 900])
    story.round(1, SEED, [story.finding(failed, 1, step=3)])
    story.plan(1, 1, SEED)
    play(story, PATCHED, 0, 1, [100, 900, 1500])
    story.decide(1, PATCHED, "utility", True, "x")
    story.ledger.publish()
    return story


@pytest.fixture
def open_page(request):
    def open_(story, how, size=DESKTOP):
        served = how == "served"
        page = request.getfixturevalue("serve" if served else "view")(
            story.state if served else story.report()
        )
        page.set_viewport_size(size)
        page.evaluate("document.querySelectorAll('main details').forEach(details => details.open = true)")
        return page

    return open_


def ready(page):
    page.locator("#viewer[open][aria-busy=false]").wait_for()
    return dict(parse_qsl(urlsplit(page.url).fragment))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return ready(page)


def go(page, address):
    page.goto(page.url.partition("#")[0] + address)
    return ready(page)


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.heavy)


@pytest.mark.parametrize(
    ("how", "size"),
    [("served", DESKTOP), ("offline", PHONE), heavy("served", PHONE), heavy("offline", DESKTOP)],
)
def test_a_citation_is_followed_read_reloaded_and_closed_by_keyboard(campaign, open_page, how, size):
    page = open_page(campaign, how, size)
    citation = page.locator(f'main a[href="#run={FAILED}&step=3"]').last
    citation.focus()
    entries = page.evaluate("history.length")
    assert press(page, "Enter") == {"run": FAILED, "step": "3", "beside": "a-search-one-0,a-search-one-1"}
    expect(page.locator(".run h3")).to_have_text([f"Seed harness · Run {n}" for n in (3, 1, 2)])
    cited, second, _ = page.locator(".run").all()
    expect(cited.locator(".stage")).to_be_in_viewport(ratio=1)
    assert (cited.bounding_box()["y"] == second.bounding_box()["y"]) == (size == DESKTOP)
    assert page.evaluate("viewer.scrollWidth") <= size["width"]
    expect(page.locator("#viewer-title")).to_have_text(SHOWN)
    expect(cited.locator(".words")).to_have_text(f"Words of {FAILED}: {SHOWN}")
    expect(cited.locator(".action")).to_have_text("pyautogui.click(900, 520)")
    expect(cited.locator(".tally")).to_contain_text("repeat \N{MULTIPLICATION SIGN}2")
    expect(cited.locator(".tally")).to_contain_text("It ran out of steps after step 4.")
    expect(page.locator("#signal-legend")).to_contain_text("repeat: the agent repeats an action")
    assert cited.locator("[aria-current] i").count() == cited.locator(".signal").count() > 1

    left = press(page, "ArrowLeft", "a", "z", "Shift+ArrowRight", "r")
    wanted = {"step": "2", "side": "after", "zoom": "100", "at": "980,520", "calls": "open"}
    assert wanted.items() <= left.items()
    page.reload()
    assert ready(page) == left
    frame, stage = (cited.locator(each).bounding_box() for each in (".stage img", ".stage"))
    assert frame["width"] == cited.locator(".stage img").evaluate("image => image.naturalWidth") == 1920
    assert frame["x"] + 980 == pytest.approx(stage["x"] + stage["width"] / 2, abs=1)
    expect(cited.locator(".calls pre")).to_have_text([f"[user]\nQuestion 2: {SHOWN} step_0.png", "Answer 2"])
    expect(cited.locator(".sent figcaption")).to_have_text("step_0.png")

    page.keyboard.press("Escape")
    expect(citation).to_be_focused()
    expect(citation).to_be_in_viewport()
    assert "#" not in page.url and "hidden-validation" not in page.content()
    press(page, "Enter")
    page.get_by_role("button", name="Close").click()
    expect(citation).to_be_focused()
    assert page.evaluate("history.length") == entries + 1


@pytest.mark.heavy
@pytest.mark.parametrize("how", ["served", "offline"])
def test_a_run_before_and_after_a_patch_opens_where_they_part(campaign, open_page, how):
    page = open_page(campaign, how)
    assert go(page, f"#run={FAILED}&beside={FIXED}")["step"] == "3"
    expect(page.locator(".run h3")).to_have_text(["Seed harness · Run 3", "Attempt 1 · Run 1"])
    expect(page.locator(".action")).to_have_text([f"pyautogui.click({x}, 520)" for x in (900, 1500)])
    expect(page.locator(".run .pip.parting")).to_have_text("3")

    press(page, "Home")
    words = page.locator(".words").first
    folded = words.bounding_box()["height"]
    page.get_by_role("button", name=f"Show all {len(LONG):,} characters").first.click()
    assert words.inner_text() == LONG and words.bounding_box()["height"] > 2 * folded

    stage = page.locator(".stage").first
    stage.click()
    box, (x, y) = stage.bounding_box(), map(int, ready(page)["at"].split(","))
    page.mouse.move(box["x"] + 200, box["y"] + 200)
    page.mouse.down()
    page.mouse.move(box["x"] + 150, box["y"] + 170)
    page.mouse.up()
    assert ready(page)["at"] == f"{x + 50},{y + 30}"

    page.get_by_role("button", name="Alone").last.click()
    assert {"run": FIXED, "beside": "none"}.items() <= ready(page).items()
    page.get_by_role("button", name="Before and after its patch").click()
    assert {"run": "a-search-one-0", "beside": FIXED, "step": "3"}.items() <= ready(page).items()


@pytest.mark.parametrize(("how", "size"), [("served", PHONE), heavy("offline", DESKTOP)])
def test_the_list_is_filtered_by_its_address_and_names_a_run_that_is_missing(campaign, open_page, how, size):
    page = open_page(campaign, how, size)

    def listed():
        return [
            link.get_attribute("href").removeprefix("#run=") for link in page.locator("#run-list a").all()
        ]

    for filters, wanted in {
        "": ["a-search-one-0", "a-search-one-1", FAILED, FIXED, "a-search-two-0"],
        "&task=search-two": ["a-search-two-0"],
        "&mode=loop": [FAILED],
        "&signal=no_effect&task=search-one": [FAILED],
        "&text=CLICK(1500": [FIXED],
        f"&outcome=passed&harness={SEED}": ["a-search-one-0"],
        "&task=hidden-validation": [],
    }.items():
        go(page, f"#runs{filters}")
        assert listed() == wanted, filters
    go(page, "#runs&page=9")
    page.get_by_role("searchbox").fill("words of a-search-one-1")
    page.wait_for_url("**#runs&text=words%20of%20a-search-one-1")
    ready(page)
    assert page.evaluate("viewer.scrollWidth") <= size["width"]
    page.locator("#run-list a").press("Enter")
    assert ready(page)["run"] == "a-search-one-1"
    page.keyboard.press("Escape")
    expect(page.locator("#run-list a")).to_be_focused()

    for address in ("#run=nonsense", "#run=a-hidden-validation-0", f"#run={FAILED}&beside=nonsense"):
        go(page, address)
        expect(page.get_by_role("alert")).to_contain_text("There is no run")
    assert go(page, f"#run={FAILED}&step=99&zoom=x&at=y")["step"] == "4"


@pytest.mark.heavy
def test_a_long_list_has_pages(story, serve):
    for number in range(51):
        story.run(SEED, f"task-{number:02}", 0, steps=0)
    story.ledger.publish()
    page = serve(story.state, "#runs")
    expect(page.locator("#run-list a")).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    assert ready(page) == {"page": "2"}
    expect(page.locator("#run-list code")).to_have_text(["task-50"])
    page.locator("#run-list a").click()
    expect(page.locator(".ending")).to_have_text("It took no step.")
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#viewer")).to_be_hidden()
    assert "#" not in page.url


@pytest.mark.heavy
def test_an_offline_file_spends_its_budget_on_the_cited_step_first(campaign, open_page, monkeypatch):
    monkeypatch.setattr(embedding, "LIGHT_BYTES", 0)
    monkeypatch.setattr(embedding, "FULL_SIZE_BYTES", 1)
    monkeypatch.setattr(embedding.Embedding, "_cited_steps", lambda *_: [(FAILED, 3)])
    page = open_page(campaign, "offline")
    go(page, f"#run={FAILED}&step=3&beside=none")
    assert page.locator(".stage img").evaluate("image => image.naturalWidth") == 1920
    press(page, "Home")
    expect(page.locator(".stage")).to_have_text("Reduced to keep this file small")
    assert page.locator(".stage img").evaluate("image => image.naturalWidth") == embedding.REDUCED_WIDTH
    monkeypatch.setattr(embedding, "REDUCED_BYTES", 0)
    campaign.report()
    page.reload()
    expect(page.locator(".stage")).to_contain_text("Left out to keep this file small")
    expect(page.locator(".action")).to_have_text("pyautogui.click(100, 520)")


@pytest.mark.heavy
def test_a_served_page_follows_its_campaign_and_keeps_the_readers_place(campaign, open_page):
    page = open_page(campaign, "served", PHONE)
    citation = page.locator(f'main a[href="#run={FAILED}&step=3"]').last
    citation.focus()
    page.wait_for_load_state("networkidle")
    top = citation.bounding_box()["y"]
    campaign.plan(2, 1, PATCHED)
    campaign.ledger.publish()
    expect(page.locator("#attempt-2")).to_be_attached(timeout=30_000)
    expect(citation).to_be_focused()
    assert citation.bounding_box()["y"] == pytest.approx(top, abs=2)
    assert page.locator("#attempt-1").get_attribute("open") is not None

    place = press(page, "Enter") and press(page, "Home")
    page.get_by_role("button", name="Show all").first.click()
    campaign.run(SEED, "search-one", 1, repeat=3)
    campaign.ledger.publish()
    expect(page.locator("#picker summary")).to_have_text("Showing 3 of this task's 5 runs")
    assert ready(page) == place
    expect(page.get_by_role("button", name="Show less")).to_be_focused()


@pytest.mark.heavy
def test_a_form_shows_its_handlers_answer_or_error(campaign, serve):
    def echo(_, fields):
        if not fields["text"][0]:
            raise InputError("Write something.")
        return fields["text"][0]

    page = serve(campaign.state, forms={"echo": echo})
    form = '<form id="echo" method="post" action="/forms/echo"><input name="text"></form>'
    page.locator("main").evaluate("(main, form) => main.insertAdjacentHTML('afterbegin', form)", form)
    page.locator("#echo input").press("Enter")
    expect(page.locator("#notice.bad")).to_have_text("Write something.")
    page.locator("#echo input").fill("<b>é</b>")
    page.locator("#echo input").press("Enter")
    expect(page.locator("#notice")).to_have_text("<b>é</b>")


@pytest.mark.heavy
@pytest.mark.parametrize("how", ["served", "offline"])
def test_a_diagnosis_shows_every_step_of_two_arms(tmp_path, monkeypatch, request, how):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for arm, places in {"before": (100, 900), "after": (100, 1500)}.items():
        writer = RunWriter(f"{arm}/shop/lamp", "Buy a lamp.", max_steps=2)
        writer.screenshot(screen(0))
        for step, x in enumerate(places, 1):
            writer.step(f"pyautogui.click({x}, 520)")
            writer.screenshot(screen(step))
        writer.finish(float(arm == "after"))
    assert CliRunner().invoke(cli, ["diagnose", "before", "after", "--out", "out"]).exit_code == 0
    served = how == "served"
    page = request.getfixturevalue("serve" if served else "view")(
        tmp_path / "out" / ("state" if served else "report.html")
    )
    go(page, "#runs&outcome=failed")
    page.locator("#run-list a").click()
    page.get_by_role("button", name="Beside after").click()
    assert ready(page)["step"] == "2"
    expect(page.locator(".run h3")).to_have_text(["before · Run 1", "after · Run 1"])
    expect(page.locator(".ending b").first).to_have_text("It ran out of steps after step 2.")
    assert page.locator(".stage img").evaluate_all("all => all.map(one => one.naturalWidth)") == [1920] * 2
    if served:
        shutil.rmtree(tmp_path / "before")
        (tmp_path / "out/state/ledger.duckdb").touch()
        page.reload()
        expect(page.locator(".stage").first).to_have_text("Its files have been moved, changed or removed.")
