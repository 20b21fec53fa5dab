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


class UntriedHereTest(unittest.TestCase):
    def test_tries_something_else_on_the_same_page(self):
        page = [("link", "Help"), ("link", "More")]
        self.assertEqual(play("Go on.", [page, page], "Help")[-1], 'click the "More" link')

    def test_repeats_an_action_while_the_page_changes(self):
        pages = [[("text", f"Page {n}"), ("link", "Help"), ("button", "Next")] for n in range(3)]
        self.assertEqual(play("Leaf through.", pages, "Next"), ['click the "Next" button'] * 3)

    def test_does_not_fall_back_on_a_destructive_button(self):
        page = [("button", "Delete account"), ("button", "Next")]
        self.assertEqual(play("Leaf through.", [page, page], "Next"), ['click the "Next" button'] * 2)
