"""Usage: play.py URL TASK"""

import os
import sys

import browsergym.core  # noqa: F401 - registers the open-ended task
import gymnasium
from playwright.sync_api import BrowserType

from agent import TreeAgentArgs

if __name__ == "__main__":
    launch = BrowserType.launch
    chromium = {"executable_path": os.environ["CHROMIUM"], "args": os.environ["CHROMIUM_FLAGS"].splitlines()}
    BrowserType.launch = lambda kind, **options: launch(kind, **options | chromium)
    agent = TreeAgentArgs().make_agent()
    env = gymnasium.make(
        "browsergym/openended",
        task_kwargs={"start_url": sys.argv[1], "goal": sys.argv[2]},
        action_mapping=agent.action_set.to_python_code,
    )
    obs, _ = env.reset()
    for _ in range(int(os.environ["MAX_STEPS"])):
        obs, *_ = env.step(agent.get_action(agent.obs_preprocessor(obs))[0])
    env.close()
