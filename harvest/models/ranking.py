"""Ranking with a chat model: it is shown numbered options, and names the best."""

import random
import re
from collections.abc import Collection, Mapping, Sequence

from harvest.models.chat import ChatRequest, Conversation, Decoding

MAX_NAMED = 5
_SYSTEM = (
    "You rank options by how well they serve a request. Reply with the numbers of the best options, "
    f"at most {MAX_NAMED}, best first and separated by commas. Write nothing else."
)
_LIST = re.compile(r"^[\d\s,.\[\]*`]*\d[\d\s,.\[\]*`]*$")
_TIE_BREAK = 0.01


def ranking_request(
    query: str, documents: Sequence[str], decoding: Decoding, constrained: bool = False
) -> ChatRequest:
    """Build a request to rank the documents. With `constrained`, a local model can write only the list."""
    options = "\n".join(f"{number}. {' '.join(text.split())}" for number, text in enumerate(documents, 1))
    conversation = Conversation.opening(_SYSTEM, f"Request: {query}\n\nOptions:\n{options}")
    option_count = len(documents) if constrained else 0
    return ChatRequest(conversation, decoding, name=f"rerank-{decoding.seed}", options=option_count)


def read_ranking_request(request: ChatRequest) -> tuple[str, list[str]] | None:
    """Return the query and the options of a request that `ranking_request` built, or None for any other."""
    conversation = request.conversation
    if conversation.system != _SYSTEM or len(conversation.turns) != 1:
        return None
    query, found, listed = str(conversation.turns[0].parts[0]).rpartition("\n\nOptions:\n")
    options = [line.partition(". ")[2] for line in listed.split("\n")]
    return (query.removeprefix("Request: "), options) if found else None


class RankingGrammar:
    """Constrains a local model's reply to the form "3, 1, 2": distinct options, and few of them."""

    def __init__(self, vocabulary: Mapping[str, int], end_tokens: Collection[int]) -> None:
        # Byte-level and SentencePiece vocabularies each have their own sign for a space.
        texts = {token: re.sub("[\u0120\u2581]", " ", text) for text, token in vocabulary.items()}
        self._pieces = {token: text for token, text in texts.items() if re.fullmatch(r"[0-9, ]+", text)}
        self._end_tokens = list(end_tokens)
        self.is_usable = bool(end_tokens) and set("0123456789,") <= set(self._pieces.values())

    def next_tokens(self, option_count: int, generated: Sequence[int]) -> list[int]:
        """Return the tokens that may follow those generated so far."""
        text = "".join(self._pieces[token] for token in generated)
        tokens = [
            token for token, piece in self._pieces.items() if _is_ranking_prefix(text + piece, option_count)
        ]
        *_, last = numbers = [part.strip() for part in text.split(",")]
        return tokens + self._end_tokens * (last != "" and last not in numbers[:-1])


def _is_ranking_prefix(text: str, option_count: int) -> bool:
    *named, last = (part.removeprefix(" ") for part in text.split(","))
    left = {str(number) for number in range(1, option_count + 1)}
    if len(named) >= MAX_NAMED or len(left.intersection(named)) < len(named):
        return False
    return any(number.startswith(last) for number in left.difference(named))


def read_ranking(reply: str, option_count: int, rng: random.Random) -> list[float]:
    """Score each option by its place in the reply. Those not named come last, in random order."""
    answer = reply.rpartition("</think>")[2].strip()
    last_line = answer.rpartition("\n")[2]
    if not _LIST.match(answer[:200]) and _LIST.match(last_line[:200]):  # it reasoned first
        answer = last_line
    numbers = dict.fromkeys(map(int, re.findall(r"(?<!\d)\d{1,6}(?!\d)", answer)))
    named = [number - 1 for number in numbers if 1 <= number <= option_count]
    scores = [-len(named) - _TIE_BREAK * rng.random() for _ in range(option_count)]
    for place, index in enumerate(named):
        scores[index] = -place
    return scores
