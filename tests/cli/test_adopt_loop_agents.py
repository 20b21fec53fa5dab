"""`init --harness` on agents that run their own loop. No framework is needed: tests/frameworks has those."""

import ast
import subprocess
import sys
import textwrap

import pytest

from harvest.adopt import adopt_agent
from harvest.config import BackboneSettings, Config
from harvest.errors import InputError
from harvest.gates.smoke import check_smoke
from support.adopting import copied, write

RUNS = "await Agent(task=task, llm=ChatOpenAI(model='gpt-x')).run()"
BROWSER_USE = "import asyncio, sys\nfrom browser_use import Agent, ChatOpenAI\n"
SOLVE = f"{BROWSER_USE}async def solve(task):\n    {RUNS}\n"
ANTHROPIC = "import anthropic\nfrom playwright.sync_api import sync_playwright\n"
ASKS = "anthropic.Anthropic().messages.create(model='claude-x', messages=[task], tools=[])"
OPENS = "sync_playwright().start().chromium.launch()"
GYM = "import browsergym.core\nclass Bot:\n    def get_action(self, obs): return 'noop()', {}\n"
LOOP = "class Bot:\n    def run(self, instruction, env): return 'done'\n"
MAIN = "if __name__ == '__main__':\n    "


def drafted(tmp_path, files, **options):
    agent = write(tmp_path / "mine", files if isinstance(files, dict) else {"a.py": files})
    return adopt_agent(agent, tmp_path / "campaign", **options)


ENTRY_POINTS = {
    "function": (SOLVE + MAIN + "asyncio.run(solve('Look.'))", "return await solve(task=instruction)"),
    "outer function": (
        SOLVE + "def main(goal, max_steps, url='http://a'): asyncio.run(solve(goal))",
        "return main(goal=instruction, max_steps=self.env.max_steps, url=self.url)",
    ),
    "alias, and a builder": (
        (
            "import browser_use as bu\ndef build(task, llm): return bu.Agent(task, llm)\n"
            "def work(prompt, llm): return build(prompt, llm).run_sync()"
        ),
        "return work(prompt=instruction, llm=self.llm())",
    ),
    "class": (
        f"{BROWSER_USE}class Bot:\n  def __init__(self, model): pass\n  async def run(self, task): {RUNS}",
        "agent = Bot(model=name_of(self.model))\n        return await agent.run(task=instruction)",
    ),
    "task in the constructor": (
        f"{BROWSER_USE}class Bot:\n  def __init__(self, task): pass\n  async def go(self): {RUNS}",
        "agent = Bot(task=instruction)\n        return await agent.go()",
    ),
    "generator": (SOLVE + "    yield 1", "[event async for event in solve(task=instruction)]"),
    "sub-package": (
        {
            "src/bot/__init__.py": "",
            "src/bot/core.py": "from . import words\n" + SOLVE,
            "src/bot/words.py": "",
        },
        "from bot.core import solve",
    ),
    "written task": (
        {"my-bot.py": f"{BROWSER_USE}TASK = 'Look.'\nasync def main(): {RUNS}\n{MAIN}asyncio.run(main())"},
        "run_script(SOURCE, instruction, [], variable='TASK')",
    ),
    "no guard": (SOLVE + "asyncio.run(solve(sys.argv[1]))", "load_imports('a.py')"),
    "argparse": (
        (
            f"{BROWSER_USE}async def main():\n    p.add_argument('-t', '--task')\n"
            f"    p.add_argument('--slow')\n    {RUNS}\n{MAIN}asyncio.run(main())"
        ),
        "run_script(SOURCE, instruction, ['--task', instruction])",
    ),
    "a script that supplies what its function needs": (
        f"{BROWSER_USE}async def solve(task, shop): {RUNS}\n{MAIN}asyncio.run(solve(sys.argv[1], 2))",
        "run_script(SOURCE, instruction, [instruction])",
    ),
    "own browser": (f"{ANTHROPIC}def loop(task):\n    {OPENS}\n    {ASKS}", "return loop(task=instruction)"),
    "page": (
        f"{ANTHROPIC}def loop(page, task): {ASKS}",
        "loop(page=self.playwright_object('page'), task=instruction)",
    ),
    "async page": (
        f"{ANTHROPIC}async def loop(page, client, task): await client.beta.messages.create()",
        "loop(page=await self.playwright_object_async('page'), client=anthropic.AsyncAnthropic(), task=",
    ),
    "browser on import": (
        {"a.py": f"import anthropic, hands\ndef loop(task): {ASKS}", "hands.py": ANTHROPIC + OPENS},
        "load_imports('a.py', 'hands.py')",
    ),
    "context manager": (
        f"{ANTHROPIC}class Bot:\n  def __enter__(self): {OPENS}\n  def run(self, task): {ASKS}",
        "with agent:\n            return agent.run(task=instruction)",
    ),
    "set-up method": (
        f"{ANTHROPIC}class Bot:\n  def start(self): {OPENS}\n  def run(self, task): {ASKS}",
        "agent.start()\n        return agent.run(task=instruction)",
    ),
    "get_action": (GYM, "return Bot()"),
    "make_agent": (
        GYM + "    def __init__(self, flags): pass\nclass BotArgs:\n    def make_agent(self): return Bot(1)",
        "return BotArgs().make_agent()",
    ),
    "AgentLab's settings": (
        "from agentlab.agents.generic_agent import GenericAgentArgs\nMINE = GenericAgentArgs(flags=1)",
        "return MINE.make_agent()",
    ),
}


@pytest.mark.parametrize(("files", "expected"), ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_each_entry_point_gets_an_entry_that_patches_cannot_touch(tmp_path, files, expected):
    draft = drafted(tmp_path, files)
    assert expected in ast.unparse(ast.parse(draft.generated["harness_entry.py"]))
    assert draft.environment == "web" and "## Levers" in draft.generated["HARNESS.md"]
    assert not any(draft.settings.allows(name) for name in draft.generated)


REFUSALS = {
    "no method": ("class Bot:\n    def act(self): return 1", {"entry": "Bot"}, "Bot has no method that"),
    "placeholder": (
        "class Bot:\n    def predict(self, a, b): ...",
        {"entry": "Bot"},
        "Bot has no method that",
    ),
    "selenium": ("import selenium, anthropic\ndef loop(task): pass", {}, "It drives Selenium"),
    "pyautogui": ("import pyautogui\npyautogui.click()", {}, "a harness has no display"),
    "playwright alone": (f"from playwright.sync_api import sync_playwright\n{OPENS}", {}, "env.connect()"),
    "only a builder": (
        BROWSER_USE + "def build(task): return Agent(task, llm)",
        {},
        "builds an Agent and runs",
    ),
    "google": (SOLVE.replace("ChatOpenAI", "ChatGoogle"), {}, "only through ChatGoogle"),
    "no llm": (BROWSER_USE + "Agent(task='Look.').run_sync()", {}, "the default without llm="),
    "bedrock": (
        f"{ANTHROPIC}def loop(page, task): {ASKS.replace('Anthropic', 'AnthropicBedrock')}",
        {},
        "only through AnthropicBedrock",
    ),
    "parameter": (SOLVE.replace("(task)", "(task, shop)"), {}, "a.py:solve requires shop"),
    "option": (SOLVE + "p.add_argument('shop')\nasyncio.run(solve(''))", {}, "a.py requires shop"),
    "constructor": (LOOP + "    def __init__(self, planner): pass", {}, "a.py:Bot requires planner"),
    "desktop": (SOLVE, {"example": "desktop"}, "cannot run the desktop example"),
    "miniwob": (GYM, {"example": "browser"}, "cannot run the browser example"),
    "two": ({"a.py": SOLVE, "b.py": SOLVE}, {}, "--entry a.py:solve\n  --entry b.py:solve"),
    "another kind of policy": (GYM.replace("browsergym.core", "torch"), {}, "No agent that Harvest can run"),
}


@pytest.mark.parametrize(("files", "options", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_what_cannot_run_is_refused_with_the_reason(tmp_path, files, options, reason):
    with pytest.raises(InputError) as refusal:
        drafted(tmp_path, files, **options)
    assert reason in str(refusal.value)


@pytest.mark.parametrize("entry", ["b.py:solve", "b.py", "b:solve"])
def test_entry_chooses_among_several(tmp_path, entry):
    assert drafted(tmp_path, {"a.py": SOLVE, "b.py": SOLVE}, entry=entry).description.endswith("b.py:solve")


def test_a_class_that_may_inherit_predict_is_still_taken_at_its_word(tmp_path):
    draft = drafted(tmp_path, "from theirs import Base\nclass Bot(Base): pass", entry="Bot")
    assert (draft.description, draft.environment) == ("Bot in a.py", "desktop")


def test_a_checkout_keeps_the_files_of_an_earlier_campaign(tmp_path):
    first = drafted(tmp_path, SOLVE)
    second = drafted(tmp_path, dict(first.generated))
    assert (second.generated, second.settings, second.backbone) == ({}, first.settings, "openai:gpt-x")


@pytest.mark.parametrize(
    ("more", "entry"),
    [
        ("", "a:Bot"),
        ("def __init__(self, model_name, api_key): assert model_name == 'gpt-x'", "harness_entry:Agent"),
    ],
)
def test_a_plain_loop_starts(tmp_path, more, entry):
    draft = drafted(tmp_path, LOOP + textwrap.indent(more, "    "))
    config = Config(backbone=BackboneSettings(model="openai:gpt-x"), harness=draft.settings)
    assert (draft.settings.entry, draft.environment) == (entry, "desktop")
    assert (result := check_smoke(copied(draft, tmp_path / "harness"), config)).passed, result.reason


STAND_INS = {
    "browser_use.py": "class Agent:\n def __init__(self, task, llm): print(task)\n def run_sync(self): pass",
    "harness_browser_use.py": "from harness_start import BaseHarness as BrowserUseHarness",
}
SAYS = "from browser_use import Agent\nAgent({}, None).run_sync()"


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "TASK: str = 'Look.'\n" + SAYS.format("TASK")},
        {"a.py": SAYS.format("input()")},
        {
            "bot/__init__.py": "",
            "bot/__main__.py": "import sys\nfrom . import b\n" + SAYS.format("sys.argv[1]"),
        },
    ],
    ids=["variable", "input", "package"],
)
def test_a_script_without_a_guard_runs_only_in_the_episode_and_gets_the_task(tmp_path, files):
    harness = write(copied(drafted(tmp_path, files | {"bot/b.py": ""}), tmp_path / "harness"), STAND_INS)
    play = "import harness_entry; print('Imported.'); harness_entry.Agent({}, None).start('Buy milk.')"
    assert subprocess.check_output([sys.executable, "-c", play], cwd=harness) == b"Imported.\nBuy milk.\n"
