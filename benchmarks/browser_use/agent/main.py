"""A browser-use agent with the library's own prompt and tools. It reads pages as text."""

import asyncio
import sys

from browser_use import Agent, Browser, ChatOpenAI

PATIENCE_SECONDS = 3600  # a person or an agent answers for the model


async def solve(task: str) -> str | None:
    agent = Agent(
        task=task,
        llm=ChatOpenAI(model="any", timeout=PATIENCE_SECONDS),
        browser=Browser(headless=True),
        use_vision=False,
        use_judge=False,
        llm_timeout=PATIENCE_SECONDS,
        step_timeout=PATIENCE_SECONDS,
    )
    history = await agent.run()
    return history.final_result()


if __name__ == "__main__":
    print(asyncio.run(solve(sys.argv[1])))
