import unittest

from repeat_notice import NOTICE, noticing_repeats


def turn(result):
    call = {"type": "tool_use", "id": "1", "name": "next", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "1", "content": result}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


class RepeatNoticeTest(unittest.TestCase):
    def test_notes_only_a_call_that_repeats_with_its_result(self):
        messages = [*turn("Page 1"), *turn("Page 2"), *turn("Page 2")]
        sent = noticing_repeats(dict)(messages=messages)["messages"]
        self.assertEqual([NOTICE in str(message) for message in sent], [False] * 5 + [True])
        self.assertNotIn(NOTICE, str(messages))
