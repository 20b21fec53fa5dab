"""A browser-use agent with the library's own prompt. It reads pages as text.

It works through the page, as a user does: it must not run JavaScript that its model wrote, or post forms
without the page.
"""

import asyncio
import sys

from browser_use import Agent, Browser, ChatOpenAI, Tools

PATIENCE_SECONDS = 3600  # a person or an agent answers for the model


async def solve(task: str) -> str | None:
    agent = Agent(
        task=task,
        llm=ChatOpenAI(model="any", timeout=PATIENCE_SECONDS),
        browser=Browser(headless=True),
        tools=Tools(exclude_actions=["evaluate"]),
        use_vision=False,
        use_judge=False,
        llm_timeout=PATIENCE_SECONDS,
        step_timeout=PATIENCE_SECONDS,
    )
    history = await agent.run()
    return history.final_result()


if __name__ == "__main__":
    print(asyncio.run(solve(sys.argv[1])))
