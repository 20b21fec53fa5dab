"""Usage: loop.py URL TASK"""

import base64
import os
import sys

import anthropic
from playwright.sync_api import sync_playwright

SIZE = {"width": 1024, "height": 768}
TOOLS = [
    {
        "type": "computer_20251124",
        "name": "computer",
        "display_width_px": SIZE["width"],
        "display_height_px": SIZE["height"],
    }
]
client = anthropic.Anthropic()


def act(page, order):
    if order["action"] == "left_click":
        page.mouse.click(*order["coordinate"])
    elif order["action"] == "type":
        page.keyboard.type(order["text"])
    elif order["action"] == "key":
        page.keyboard.press(order["text"].replace("Return", "Enter"))
    page.wait_for_timeout(300)
    picture = base64.b64encode(page.screenshot()).decode()
    return [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture}}]


def run(task, home="http://shop.invalid/"):
    with sync_playwright() as playwright:
        flags = os.environ.get("CHROMIUM_FLAGS", "").splitlines()
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM"), args=flags)
        page = browser.new_context(viewport=SIZE).new_page()
        page.goto(home)
        messages, answer = [{"role": "user", "content": task}], None
        for _ in range(int(os.environ.get("MAX_STEPS", "50"))):
            reply = client.beta.messages.create(
                model="claude-x",
                max_tokens=1024,
                tools=TOOLS,
                messages=messages,
                betas=["computer-use-2025-11-24"],
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                answer = reply.content[-1].text
                break
            results = [
                {"type": "tool_result", "tool_use_id": call.id, "content": act(page, call.input)}
                for call in calls
            ]
            messages += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results},
            ]
        browser.close()
        return answer


if __name__ == "__main__":
    print(run(sys.argv[2], sys.argv[1]))
