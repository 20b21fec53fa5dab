"""The three shapes of harness, each sandboxed, metered and recorded by Harvest."""

import gzip
import json
import textwrap
from dataclasses import dataclass

import pytest

from gaft import ActionKind, Ending, analyse, read_run
from harvest import Campaign
from harvest.errors import OutageError
from harvest.rollout.runner import RolloutRequest
from harvest.sandbox import why_no_sandbox
from support.campaigns import make_campaign, session
from support.judging import calibration_of
from support.services import Says, service  # noqa: F401
from support.web import ADD, ASK, PASSWORD, make_web_campaign

pytestmark = pytest.mark.slow

STEPPED = """
import re
class Agent:
    def reset(self): pass
    def predict(self, instruction, obs):
        if not obs["url"].endswith("/new"):
            return "It is there.", ["send_msg_to_user('Added.')"]
        ids = {element["name"]: id for id, element in zip(obs["element_ids"], obs["elements"])}
        name = re.search('"(.*)"', instruction)[1]
        return "I fill it in.", [
            f"fill({ids['Product']!r}, {name!r})",
            f"select_option({ids['Colour']!r}, 'blue')",
            f"click({ids['Save']!r})",
        ]
"""
LOOPING = """
class Agent:
    async def run(self, instruction, env):
        assert env.step({"name": "get_page_text", "input": {}}, "I read.")["error"] is None
        assert "no longer" in env.step("click('99')")["error"]
        while "Ann" not in instruction and "Bo" not in instruction and "Cy" not in instruction:
            env.step("WAIT")
        return "The " + env.observe()["elements"][-1]["name"]
"""
DRIVING = """
import anthropic
from playwright.sync_api import sync_playwright
class Agent:
    def run(self, instruction, env):
        with sync_playwright() as playwright:
            page = playwright.chromium.connect_over_cdp(env.connect()).contexts[0].pages[0]
{body}
"""
TOOL_LOOP = """
messages = [{"role": "user", "content": instruction}]
while True:
    reply = anthropic.Anthropic().messages.create(
        model="any", max_tokens=9, messages=messages, tools=[{"type": "browser_toolset_20260801"}]
    )
    if reply.content[-1].type == "text":
        return None
    given = reply.content[0].input
    if target := given.get("target"):
        page.mouse.click(target["x"], target["y"])
    else:
        page.goto(page.url + given["url"])
"""


@dataclass
class Calls:
    name: str
    input: dict

    def body(self, path):
        return Says().body(path) | {"content": [{"type": "tool_use", "id": "1", **vars(self)}]}


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)


def driving(body):
    return DRIVING.format(body=textwrap.indent(textwrap.dedent(body), " " * 12))


def play(folder, *domains):
    with session(folder) as opened:
        tasks = [next(task for task in opened.tasks.search if task.domain == domain) for domain in domains]
        rollouts = opened.runner.run(
            [RolloutRequest(opened.campaign.seed, task, "search", 0) for task in tasks], ""
        )
        steps = opened.config.environment.max_steps
        return [(each, read_run(opened.state / each.path, max_steps=steps)) for each in rollouts]


def test_one_that_is_called_each_step(tmp_path):
    ((rollout, run),) = play(make_web_campaign(tmp_path, STEPPED), "add")
    assert (rollout.score, run.answer, [step.turn for step in run.steps]) == (1, "Added.", [1, 1, 1, 2])
    fill, select, save, _ = (step.actions[0] for step in run.steps)
    assert (fill.kind, fill.replaces, str(fill.element)) == (ActionKind.type, True, 'the textbox "Product"')
    assert (select.kind, select.text) == (ActionKind.select, "blue")
    assert save.point == next(each.centre for each in run.steps[2].elements if each.name == "Save")
    assert [step.url.rpartition("/")[2] for step in run.steps] == ["new", "new", "new", ""]


def test_one_that_runs_its_own_loop_answers_or_meets_the_step_limit(tmp_path):
    (asked, answered), (added, endless) = play(make_web_campaign(tmp_path, LOOPING), "ask", "add")
    assert (asked.score, answered.answer, analyse(answered).ending) == (1, "The Lamp", Ending.done)
    assert [signal.kind for signal in analyse(answered).signals if signal.step < 3] == ["refused"]
    assert (added.status, added.steps, analyse(endless).ending) == ("completed", 5, Ending.step_limit)


def test_an_own_loop_works_in_any_environment_and_can_give_up(tmp_path):
    agent = """
    class Agent:
        def run(self, instruction, env):
            if "lamp" in instruction:
                return "FAIL: there is no lamp."
            env.step("pyautogui.click(40, 30)")
            raise SystemExit("It is never reached, as the episode is over.")
    """
    (pressed, _), (_, gave_up) = play(make_campaign(tmp_path, agent), "press", "switch")
    assert (pressed.status, pressed.score, analyse(gave_up).ending) == ("completed", 1, Ending.fail)


def test_one_that_drives_the_browser_is_cut_into_steps_at_its_model_calls(tmp_path, service):  # noqa: F811
    service.script = [
        Calls("navigate", {"url": "new"}),
        Calls("left_click", {"target": {"type": "coordinate", "x": 100, "y": 60}}),
        Says("A lamp."),
    ]
    folder = make_web_campaign(tmp_path, driving(TOOL_LOOP), backbone={"model": "anthropic:m"})
    ((rollout, run),) = play(folder, "ask")
    assert (rollout.score, rollout.usage.calls, run.answer) == (1, 3, "A lamp.")
    assert [step.actions[0].kind for step in run.steps] == ["navigate", "click", "done"]
    assert run.steps[1].url.endswith("/new") and run.steps[1].actions[0].element.name == "Product"
    assert [len(step.exchanges) for step in run.steps] == [1, 1, 1]
    assert "Which product" in run.steps[0].exchanges[0].request
    assert service.requests[0]["tools"] == [{"type": "browser_toolset_20260801"}]


def test_one_that_reports_its_steps_types_a_secret_that_reaches_no_model_or_file(tmp_path, service):  # noqa: F811
    body = """
    self.records_steps = True
    page.get_by_label("Confirm").press_sequentially("{SHOP_PASSWORD}")
    found = page.get_by_label("Confirm").input_value()
    messages = [{"role": "user", "content": found}]
    anthropic.Anthropic().messages.create(model="any", max_tokens=9, messages=messages)
    env.record({"input": {"index": 70, "text": found}}, f"I typed {found}.", point=(100, 60))
    page.get_by_text("Send").click()
    env.record({"click": {"index": 71}}, error=f"Not {found}", same_turn=True)
    env.record({"done": {"text": found}})
    """
    task = """
    instruction = "Confirm with {SHOP_PASSWORD}, {who}."
    start = "account"
    parameters = [{ who = "a" }, { who = "b" }, { who = "c" }]
    check = [{ read = "page", contains = "Right: True" }]
    """
    folder = make_web_campaign(tmp_path, driving(body), {"confirm": task}, backbone={"model": "anthropic:m"})
    ((rollout, run),) = play(folder, "confirm")
    assert (rollout.score, [step.turn for step in run.steps], run.answer) == (1, [1, 1, 2], "{SHOP_PASSWORD}")
    assert run.steps[0].actions[0].element.name == "Confirm"
    assert service.requests[0]["messages"][0]["content"] == "{SHOP_PASSWORD}"
    for path in (folder / "state").rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        assert b"same/42" not in (gzip.decompress(content) if path.suffix == ".gz" else content), path
    steps = json.dumps(Campaign(folder).sql("FROM steps"))  # the ledger's bytes are compressed
    assert "I typed {SHOP_PASSWORD}." in steps and "same/42" not in steps


@pytest.mark.skipif(why_no_sandbox() is not None, reason="needs bubblewrap")
def test_a_shared_browser_reads_the_tasks_files_for_upload_and_none_of_the_campaigns(tmp_path):
    body = f"""
    page.set_input_files("#f", env.files)
    page.get_by_text("Enclosed").wait_for()
    try:
        page.goto("file://{tmp_path}/tasks/add.toml")
    except Exception as error:
        return str(error)
    """
    tasks = {"add": ADD.replace('start = "new"', 'start = "files"\nfiles = { "a.txt" = "Enclosed" }')}
    ((_, run),) = play(make_web_campaign(tmp_path, driving(body), tasks), "add")
    assert "ERR_FILE_NOT_FOUND" in run.answer


def test_driving_a_browser_where_there_is_none_is_no_score(tmp_path):
    folder = make_campaign(tmp_path, "class Agent:\n    def run(self, instruction, env): env.connect()")
    with pytest.raises(OutageError, match='Set \\[environment\\] kind = "web"'):
        play(folder, "press")


def test_a_task_with_no_check_is_judged_on_its_typed_actions_and_answer(tmp_path, service):  # noqa: F811
    def judging(request):
        verdict = "SUCCESS" if 'answers \\"The Lamp\\"' in json.dumps(request) else "FAIL"
        return Says(f"Judge: {verdict}")

    tasks = {"ask": ASK.partition("[[check]]")[0] + "judge = true"}
    folder = make_web_campaign(tmp_path, LOOPING, tasks, judge={"model": "openai:m", "kind": "single"})
    calibration_of("openai:m", kind="single").model_copy(update={"served": "m"}).write(
        folder / "calibration.json"
    )
    service.usual = judging
    ((rollout, run),) = play(folder, "ask")
    assert (rollout.score, run.score) == (1, None) and rollout.judge


def test_images_in_requests_are_stored_once_by_name(tmp_path, service):  # noqa: F811
    agent = """
    import base64, openai
    class Agent:
        def reset(self): pass
        def predict(self, instruction, obs):
            images = [obs["screenshot"], obs["screenshot"] + b"changed"]
            urls = ["data:image/png;base64," + base64.b64encode(image).decode() for image in images]
            parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": parts}])
            return "", ["DONE"]
    """
    ((_, run),) = play(make_campaign(tmp_path, agent, backbone={"model": "openai:m"}), "press")
    ((exchange,),) = (step.exchanges for step in run.steps)
    frame, other = (
        part["image_url"]["url"] for part in json.loads(exchange.request)["messages"][0]["content"]
    )
    assert (frame, exchange.text) == ("step_0.png", '{"buttons": 2}')
    assert (run.path / other).read_bytes() == (run.path / frame).read_bytes() + b"changed"
