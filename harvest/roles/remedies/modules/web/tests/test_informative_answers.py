import unittest
from unittest import mock

import agent


def play(instruction, pages, *favourites):
    """What the agent says on each page, with a model that slightly prefers its favourites, in order."""

    def rerank(query, documents):
        return [sum(0.5**n for n, words in enumerate(favourites) if words in text) for text in documents]

    subject = agent.Agent()
    subject.reset()
    with mock.patch.object(agent, "rerank", rerank):
        return [subject.predict(instruction, observation(page))[0] for page in pages]


def observation(page):
    elements = [
        {"role": role, "name": name, "value": "", "interactive": role != "text", "y": 20 * row}
        for row, (role, name) in enumerate(page)
    ]
    ids = [str(row) for row in range(len(page))]
    return {"url": "http://shop.example/", "elements": elements, "element_ids": ids}


class InformativeAnswersTest(unittest.TestCase):
    def test_does_not_answer_with_the_words_of_the_question(self):
        page = [("text", "Lamp"), ("text", "Owned by Bo")]
        self.assertEqual(play('Who has "Lamp"?', [page], "Lamp"), ["Owned by Bo"])

    def test_moves_on_from_a_page_about_something_else_and_deletes_nothing(self):
        page = [("text", "Owned by Al"), ("button", "Delete"), ("button", "More")]
        self.assertEqual(play('Who has "Lamp"?', [page], "Owned", "Delete"), ['click the "More" button'])
