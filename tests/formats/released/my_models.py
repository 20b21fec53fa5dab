# Written against the first release, 0.1.0. Never update it to newer names: mend Harvest instead.
"""Two providers: a ranker, and a chat model that is busy the first time."""

from seen import SEEN, see

from harvest.config import ModelSettings
from harvest.errors import PassingError, RejectedError
from harvest.models import Ranking
from harvest.models.chat import Image, Question, Reply
from ledger.calls import Tokens


class Ranker:
    """It likes long names."""

    def __init__(self, name):
        self.name = name

    def configure(self, settings: ModelSettings, folder):
        see("configure", settings, "concurrency base_url key_variable api max_tokens effort timeout_seconds")
        SEEN["configured in"].append(folder.name)

    def fingerprint(self):
        return self.name

    def rank(self, query, documents):
        SEEN["rank"].append([query, *documents])
        return Ranking(scores=tuple(float(len(document)) for document in documents), input_tokens=7)


class Chatter:
    def __init__(self, name):
        self.name = name

    def fingerprint(self):
        return self.name

    def chat(self, question: Question, seconds):
        see("chat", question, "system conversation.system schema name stop decoding.max_tokens decoding.seed")
        if len(SEEN["chat"]) == 1:
            raise PassingError("Busy.", billed=False, retry_after=0)
        turn = question.conversation.turns[-1]
        if any(isinstance(part, Image) for part in turn.parts):
            raise RejectedError("It takes no pictures.")
        text = f"The {turn.speaker} said {turn.parts[0]}"
        return Reply(
            text=text, ending="complete", tokens=Tokens(input=11, output=5, cache_read=0, cache_write=0)
        )
