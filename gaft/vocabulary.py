"""Picks out the words that matter in an English instruction, or in an agent's account of a step."""

import re
import unicodedata

_QUOTED = re.compile(r"\"([^\"\n]+)\"|“([^“”\n]+)”|(?<!\w)['\u2018]([^'\u2018\u2019\n]+)['\u2019](?!\w)")
_WORD = re.compile(r"[^\W_]+")
# Keeps an address, a date, a time or a file name in one piece.
_TOKEN = re.compile(r"\w+(?:[.@/:-]\w+)*")
_ORDINAL = re.compile(r"\d+(st|nd|rd|th)")
_SENTENCE_BREAK = re.compile(r"[.!?](?:\s+|$)|\n")

_GRAMMAR = """
    a about all also am an and any are as at be been but by can could do does for from has have i if in into
    is it its me my need now of on onto or our please s should so t that the their them then there these
    this to us want was we which will with would you your
"""
# Nearly every instruction and every step names a gesture or a widget, so sharing one proves nothing.
_INTERFACE = """
    box button checkbox choose click double drag dropdown element enter field icon input item key link menu
    option pick press radio scroll select tap text textarea textbox type write
"""
_COMMON = frozenset((_GRAMMAR + _INTERFACE).split())


def quoted_values(text: str) -> list[str]:
    """Return what stands between quotation marks, without the sentence's own punctuation."""
    values = ("".join(groups).strip().rstrip(".,") for groups in _QUOTED.findall(text))
    return [value for value in values if value]


def without_quoted(text: str) -> str:
    return _QUOTED.sub("_", text)


def quoted_values_and_names(instruction: str) -> list[str]:
    """Return the quoted values, then the names: tokens with a digit, or a capital that starts no sentence."""
    found = quoted_values(instruction)
    for sentence in _SENTENCE_BREAK.split(without_quoted(instruction)):
        for index, token in enumerate(_TOKEN.findall(sentence)):
            marked = token if index else token[1:]
            named = any(map(str.isupper, marked)) or any(map(str.isdigit, token))
            if named and len(token) > 1 and token.lower() not in _COMMON and not _ORDINAL.fullmatch(token):
                found.append(token)
    return list(dict.fromkeys(found))


def content_words(text: str) -> set[str]:
    """Return the lower-case, singular words that name a subject. Any quoted word does."""
    words = {word for word in _WORD.findall(text.lower()) if not {word, _singular(word)} & _COMMON}
    words.update(_WORD.findall(" ".join(quoted_values(text)).lower()))
    return set(map(_singular, words))


def mentions(text: str, value: str) -> bool:
    """Whether the value occurs in the text as whole words, in any case."""
    return re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.IGNORECASE) is not None


def has_word_spaces(text: str) -> bool:
    """Whether spaces separate the words, as they do not in Chinese or Japanese."""
    return not any(letter.isalpha() and unicodedata.east_asian_width(letter) == "W" for letter in text)


def _singular(word: str) -> str:
    return word.removesuffix("s") if len(word) > 3 else word
