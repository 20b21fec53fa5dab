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


class NamedLinksTest(unittest.TestCase):
    def test_follows_a_named_link_instead_of_typing_its_name(self):
        page = [("textbox", "Find"), ("link", "Lamp")]
        self.assertEqual(play('Archive "Lamp".', [page], "Find"), ['click the "Lamp" link'])

    def test_neither_follows_nor_types_that_name_again(self):
        page = [("textbox", "Find"), ("link", "Lamp"), ("button", "Archive")]
        said = play('Archive "Lamp".', [page, page], "Find", "Archive")
        self.assertEqual(said, ['click the "Lamp" link', 'click the "Archive" button'])

    def test_a_new_task_forgets_the_links(self):
        subject = agent.Agent()
        obs = observation([("textbox", "Find"), ("link", "Lamp"), ("button", "Archive")])
        with mock.patch.object(agent, "rerank", lambda query, texts: ["Archive" in text for text in texts]):
            for _ in range(2):
                subject.reset()
                self.assertEqual(subject.predict('Archive "Lamp".', obs)[0], 'click the "Lamp" link')

    def test_types_a_value_that_is_also_the_name_of_a_link(self):
        for label in ("Caption", "Caption:", "Caption *"):
            page = [("link", "Help"), ("textbox", label)]
            said = play('Set the caption to "Help".', [page], "Caption")
            self.assertEqual(said, [f'type "Help" into the "{label}" field'])

    def test_does_not_favour_a_destructive_link(self):
        page = [("link", "Delete"), ("button", "Keep")]
        self.assertEqual(play("Keep it, never Delete it.", [page], "Keep"), ['click the "Keep" button'])

    def test_does_not_favour_a_link_that_is_only_part_of_a_quoted_text(self):
        page = [("link", "Lamp"), ("button", "Archive")]
        self.assertEqual(play('Archive "Old Lamp".', [page], "Archive"), ['click the "Archive" button'])

    def test_follows_a_link_to_a_record_beside_a_field_of_its_kind(self):
        page = [("textbox", "User"), ("link", "bob")]
        self.assertEqual(play('Open the user "bob".', [page], "User"), ['click the "bob" link'])
