"""A provider that answers `harvest tasks generate` from a script."""

import json
from typing import ClassVar

from harvest.plugins import Reply, Tokens
from support.scripted import words

MODEL = "support.generator.ScriptedGenerator:any"


class ScriptedGenerator:
    replies: ClassVar[list] = []
    asked: ClassVar[list] = []

    def __init__(self, name):
        pass

    @classmethod
    def script(cls, *replies):
        """Returns a list that gains the last message of each request."""
        cls.replies, cls.asked = list(replies), []
        return cls.asked

    def fingerprint(self):
        return ""

    def chat(self, question, seconds):
        self.asked.append(words(question.conversation.turns[-1]))
        return Reply(json.dumps(self.replies.pop(0)), tokens=Tokens(input=1000, output=100))


def reply(*proposals, trials=(), queries=(), finished=False):
    return {"notes": "", "queries": queries, "trials": trials, "proposals": proposals, "finished": finished}


def proposal(name, toml):
    return {"domain": "shop", "name": name, "toml": toml}


def trial(toml):
    return {"toml": toml, "screenshot": True}
