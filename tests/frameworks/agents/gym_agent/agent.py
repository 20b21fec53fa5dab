"""A BrowserGym agent that reads the accessibility tree."""

from dataclasses import dataclass

from browsergym.core.action.highlevel import HighLevelActionSet
from browsergym.experiments import AbstractAgentArgs, Agent
from browsergym.experiments.agent import AgentInfo
from browsergym.utils.obs import flatten_axtree_to_str
from openai import OpenAI


class TreeAgent(Agent):
    def __init__(self, model_name, subsets):
        self.model_name, self.client, self.history = model_name, OpenAI(), []
        self.action_set = HighLevelActionSet(subsets)

    def obs_preprocessor(self, obs):
        assert obs["screenshot"].ndim == 3 and obs["open_pages_urls"][obs["active_page_index"][0]]
        return {"goal": obs["goal"], "page": flatten_axtree_to_str(obs["axtree_object"])}

    def get_action(self, obs):
        prompt = f"Goal: {obs['goal']}\nSteps so far: {len(self.history)}\n{obs['page']}"
        messages = [
            {"role": "system", "content": self.action_set.describe(with_examples=False)},
            {"role": "user", "content": prompt},
        ]
        reply = self.client.chat.completions.create(model=self.model_name, messages=messages)
        self.history.append(reply.choices[0].message.content)
        return self.history[-1], AgentInfo(think="I follow the goal.")


@dataclass
class TreeAgentArgs(AbstractAgentArgs):
    model_name: str = "gpt-x"

    def make_agent(self):
        return TreeAgent(self.model_name, ["chat", "infeas", "bid", "tab"])
