# Written against the first release, 0.1.0. Never update it to newer names: mend Harvest instead.
"""Presses the button that the ranker likes best, and says what the guest and the chat model said."""

import json
import os
import urllib.request

CHOOSE = max


def post(server, route, **body):
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ[server] + route, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


class Agent:
    def __init__(self, env):
        self.env = env

    def reset(self):
        pass

    def predict(self, instruction, obs):
        buttons = obs["elements"]
        ranked = post("OPENAI_BASE_URL", "/rerank", query=instruction, documents=[b["name"] for b in buttons])
        button = buttons[CHOOSE(ranked["results"], key=lambda result: result["relevance_score"])["index"]]
        guest = self.env.controller.run_python_script("floor")["output"]
        messages = [{"role": "system", "content": "Echo."}, {"role": "user", "content": guest}]
        reply = post("GROUNDING_BASE_URL", "/chat/completions", model="any", messages=messages)
        click = f"pyautogui.click({button['x'] + 10}, {button['y'] + 10})"
        return reply["choices"][0]["message"]["content"], [click]
