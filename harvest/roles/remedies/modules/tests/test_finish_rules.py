import unittest

from finish_rules import RULES, with_finish_rules


class FinishRulesTest(unittest.TestCase):
    def test_adds_the_rules_and_passes_on_the_other_arguments(self):
        self.assertEqual(
            with_finish_rules(dict)(task="Look."), {"task": "Look.", "extend_system_message": RULES}
        )

    def test_keeps_what_the_caller_adds_to_the_system_message(self):
        built = with_finish_rules(dict)(extend_system_message="Be brief.")
        self.assertEqual(built["extend_system_message"], f"Be brief.\n\n{RULES}")
