import unittest
from unittest import mock

import agent

PAGE = [
    ("1", "link", "Help", ""),
    ("2", "textbox", "City", "Rome"),
    ("3", "combobox", "Size", "small"),
    ("", "option", "small", ""),
    ("", "option", "large", ""),
    ("4", "button", "Save", ""),
]


def observation():
    elements = [
        {"role": role, "name": name, "value": value, "interactive": bool(id), "y": 20 * row}
        for row, (id, role, name, value) in enumerate(PAGE)
    ]
    return {"url": "http://shop.example/", "elements": elements, "element_ids": [row[0] for row in PAGE]}


def play(instruction, *favourites):
    """The actions of each step, with a model that strongly favours one description a step."""
    subject, steps = agent.Agent(), []
    subject.reset()
    for favourite in favourites:

        def rerank(query, documents, favourite=favourite):
            return [100.0 * (favourite in document) for document in documents]

        with mock.patch.object(agent, "rerank", rerank):
            steps.append(subject.predict(instruction, observation())[1])
    return steps


class AgentTest(unittest.TestCase):
    def test_follows_a_link(self):
        self.assertEqual(play("Open the help.", "Help"), [["click('1')"]])

    def test_fills_in_a_form_and_stops_after_submitting_it(self):
        steps = play('Order a large one for "Paris".', "City", "Size", "Save")
        self.assertEqual(
            steps, [["fill('2', 'Paris')"], ["select_option('3', 'large')"], ["click('4')", "DONE"]]
        )

    def test_answers_a_question_from_a_field(self):
        self.assertEqual(play("Which city is it for?", "City"), [["send_msg_to_user('City is Rome')"]])
