"""The remedies for agents that run their own loop, on stand-ins. tests/frameworks has the real ones."""

import asyncio
import subprocess
import sys

import numpy as np
import pytest

from gaft import read_run
from harvest.adopt import draft_from_source
from harvest.gates.static import LeakPatterns, check_static
from harvest.roles.remedies.for_frameworks import FOR_FRAMEWORKS
from harvest.roles.remedies.modules import goal_notices, repeat_notice, step_notice
from harvest.workspace import Workspace
from support.adopting import copied, write
from support.campaigns import make_campaign, session

REMEDIES = {remedy.name: remedy for remedy in FOR_FRAMEWORKS}
SOLVE = """
from browser_use import Agent as Surfer
async def solve(task, llm):
    await Surfer(task, llm, extend_system_message="Be brief.").run()
"""
AGENTS = {
    ("circling_notice", "finish_rules"): (SOLVE, "with_finish_rules(noticing_circles(Surfer))(task, llm,"),
    ("repeat_notice",): (
        """
        import anthropic, playwright
        def loop(task, page, client):
            client.messages.create(messages=[])
            client.beta.messages.create(messages=[], tools=[])
        """,
        "    client.messages.create(messages=[])\n    noticing_repeats(client.beta.messages.create)(",
    ),
    ("goal_notices",): (
        "import browsergym\nclass Bot:\n    def get_action(self, obs): return 'noop()'",
        "@with_goal_notices\nclass Bot:",
    ),
    ("step_notice",): (
        "class Bot:\n    def run(self, instruction, env): return env.step('WAIT')['error']",
        "    @with_step_notice\n    def run(",
    ),
}


def adopted(tmp_path, files):
    draft = draft_from_source(write(tmp_path / "mine", files), None)
    return copied(draft, tmp_path / "harness"), draft.settings


@pytest.mark.slow
@pytest.mark.parametrize("names", AGENTS, ids=" ".join)
def test_each_fits_its_own_framework_alone_and_edits_the_users_file(tmp_path, names):
    source, expected = AGENTS[names]
    folder, rules = adopted(tmp_path, {"a.py": source})
    assert (
        tuple(name for name, remedy in REMEDIES.items() if not remedy.why_not_applicable(folder, rules))
        == names
    )
    workspace = Workspace(tmp_path / "store")
    base = workspace.freeze(folder, "Seed")
    for name in names:
        REMEDIES[name].apply(folder, rules)
        assert "already has" in REMEDIES[name].why_not_applicable(folder, rules)
    result = check_static(
        workspace, base, workspace.freeze(folder, "Patch", base), rules, LeakPatterns([], [])
    )
    assert result.passed, result.reason
    assert expected in (folder / "a.py").read_text()
    assert draft_from_source(folder, None).settings == rules


CALLS = "import asyncio\nif __name__ == '__main__': asyncio.run(solve('Look.', None))"
STAND_IN = """
class Agent:
    def __init__(self, *_, extend_system_message): print(extend_system_message)
    async def run(self): pass
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (
            {"main.py": "from bot.core import solve\n" + CALLS, "bot/core.py": SOLVE.replace("task", "text")},
            [["main.py"]],
        ),
        ({"bot/__init__.py": "", "bot/main.py": SOLVE + CALLS}, [["bot/main.py"], ["-m", "bot.main"]]),
        ({"scripts/main.py": SOLVE + CALLS}, [["scripts/main.py"]]),
    ],
    ids=["imported", "in a package", "in a folder"],
)
def test_the_patched_source_runs_as_its_user_ran_it(tmp_path, files, commands):
    folder, rules = adopted(tmp_path, files)
    REMEDIES["finish_rules"].apply(folder, rules)
    library = write(tmp_path / "library", {"browser_use.py": STAND_IN})
    for command in commands:
        said = subprocess.check_output([sys.executable, *command], cwd=folder, env={"PYTHONPATH": library})
        assert said.startswith(b"Be brief.\n\nBefore you call done")


def test_a_remedy_says_why_it_does_not_fit(tmp_path):
    folder, rules = adopted(tmp_path, {"a.py": "class Bot:\n    def run(self, task, env): return ''"})
    assert "does not use `error`" in REMEDIES["step_notice"].why_not_applicable(folder, rules)
    assert "no editable file of the agent builds" in REMEDIES["finish_rules"].why_not_applicable(
        folder, rules
    )


def test_only_a_tool_call_that_repeats_with_its_result_gets_a_notice():
    def turn(name, result):
        call = {"type": "tool_use", "id": name, "name": name, "input": {}}
        answer = {"type": "tool_result", "tool_use_id": name, "content": result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]

    moves = [("next", "1"), ("screenshot", "a"), ("next", "2"), ("screenshot", "a"), ("next", "2")]
    messages = [{"role": "user", "content": "Look."}, *(part for move in moves for part in turn(*move))]
    sent = repeat_notice.noticing_repeats(dict)(messages=messages)["messages"]
    assert [repeat_notice.NOTICE in str(message) for message in sent] == [False] * 10 + [True]
    assert repeat_notice.NOTICE not in str(messages)


@pytest.mark.parametrize("prepares", [True, False])
def test_a_browsergym_agent_reads_of_loops_and_errors_in_its_goal(prepares):
    methods = {"get_action": lambda _, obs: obs["goal"]} | (
        {"obs_preprocessor": lambda _, o: o} if prepares else {}
    )
    agent = goal_notices.with_goal_notices(type("Bot", (), methods))()

    def goal(action, shade, error=""):
        obs = {
            "goal": "Look.",
            "screenshot": np.full(3, shade),
            "last_action": action,
            "last_action_error": error,
        }
        return agent.get_action(getattr(agent, "obs_preprocessor", dict)(obs))

    assert [goal("", 0), goal("click('1')", 1), goal("click('1')", 1)] == ["Look."] * 3
    assert goal("click('1')", 1) == f"Look.\n\n{goal_notices.REPEATED}"
    assert (
        goal("click('2')", 1, "No such element.\nlog") == "Look.\n\nYour last action failed: No such element."
    )


def test_an_async_loop_is_told_of_its_second_try_on_one_screen():
    class Env:
        max_steps = 2

        def observe(self):
            return {"screenshot": b"same", "error": None}

        def step(self, action):
            return self.observe()

    @step_notice.with_step_notice
    async def run(self, instruction, env):
        env.observe()
        return [env.step("click")["error"] for _ in range(env.max_steps)]

    assert asyncio.run(run(None, "Look.", Env())) == [None, step_notice.NOTICE]


@pytest.mark.slow
def test_a_patched_loop_hears_of_its_repeats_in_a_real_episode(tmp_path):
    source = """
        class Bot:
            def run(self, instruction, env):
                while not (error := env.step("pyautogui.click(1, 1)")["error"]):
                    pass
                return error
        """
    folder, rules = adopted(tmp_path, {"agent.py": source})
    REMEDIES["step_notice"].apply(folder, rules)
    campaign = make_campaign(tmp_path / "campaign", harness={"path": str(folder), "entry": rules.entry})
    with session(campaign) as opened:
        [[rollout, _]] = opened.runs(opened.campaign.seed, opened.tasks.search[:1], "search", "")
    assert read_run(campaign / "state" / rollout.path).answer == step_notice.NOTICE
