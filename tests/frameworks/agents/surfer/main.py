"""Usage: main.py URL TASK"""

import asyncio
import os
import sys

from browser_use import Agent, Browser, ChatOpenAI


async def solve(task, url):
    browser = Browser(
        executable_path=os.environ.get("CHROMIUM"),
        headless=True,
        chromium_sandbox=False,
        args=os.environ.get("CHROMIUM_FLAGS", "").splitlines(),
    )
    agent = Agent(
        task=f"{task}\nWork in the open tab.",
        llm=ChatOpenAI(model="gpt-x"),
        browser=browser,
        initial_actions=[{"navigate": {"url": url}}],
        extend_system_message="Be brief.",
        use_judge=False,
    )
    history = await agent.run(max_steps=int(os.environ.get("MAX_STEPS", "50")))
    await browser.kill()
    return history.final_result()


if __name__ == "__main__":
    print(asyncio.run(solve(sys.argv[2], sys.argv[1])))
