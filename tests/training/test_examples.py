"""Stored exchanges become the very questions that a local model would be asked."""

import json
import random

import pytest

from gaft import Exchange, Run, RunStatus, Step
from harvest.models.chat import Decoding, Image
from harvest.models.ranking import ranking_request, read_ranking_request
from harvest.training.examples import Example, examples_of
from harvest.training.runs import hold_out
from support.world import png

FRAME = "step_0.png"
REQUESTS = {
    "/v1/chat/completions": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": FRAME},
                    {"type": "image_url", "image_url": {"url": FRAME}},
                ],
            },
        ]
    },
    "/v1/messages": {
        "system": "Be brief.",
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": FRAME},
                    {"type": "image", "source": {"type": "base64", "data": FRAME}},
                ],
            }
        ],
    },
    "/v1/responses": {
        "instructions": "Be brief.",
        "input": [
            {
                "role": "user",
                "content": [
                    {"type": "input_text", "text": FRAME},
                    {"type": "input_image", "image_url": FRAME},
                ],
            }
        ],
    },
}


def examples(folder, *exchanges, said="", error=None, **options):
    (folder / FRAME).write_bytes(png([0]))
    step = Step(1, 1, said, "pyautogui.click(1, 1)", (), None, None, False, error, exchanges=exchanges)
    run = Run(folder, "task", "domain", "Do it.", RunStatus.scored, 1, (step,), None, None, None)
    return list(examples_of(run, "rollout", ["grounder"], **options))


def chat(route="/v1/messages", answer=None, calls="", **more):
    return Exchange(route, json.dumps(REQUESTS[route] | more), json.dumps(answer or {}), "Click.", calls)


@pytest.mark.parametrize("route", REQUESTS)
def test_a_request_in_any_api_keeps_its_text_and_images(tmp_path, route):
    (example,) = examples(tmp_path, chat(route))
    conversation = example.to_request().conversation
    assert (conversation.system, conversation.turns[0].parts) == ("Be brief.", (FRAME, Image(png([0]))))
    assert (example.answer, example.complete) == ("Click.", True)


def test_tools_and_their_calls_become_text(tmp_path):
    tools = [{"name": "click", "description": "", "input_schema": {"type": "object"}}]
    (example,) = examples(tmp_path, chat(calls='{"name": "click", "input": {"x": 1}}', tools=tools))
    assert '<tools>\n{"name": "click"' in example.system
    assert example.answer == 'Click.\n<tool_call>\n{"name": "click", "arguments": {"x": 1}}\n</tool_call>'


def test_calls_that_the_backbone_did_not_answer_in_full_are_told_apart(tmp_path):
    grounded = Exchange("/grounding/v1/messages", chat().request, "{}", "1, 1")
    failed = Exchange("/v1/messages", chat().request, error="Too long.")
    continued = chat("/v1/responses", previous_response_id="earlier")
    assert not examples(
        tmp_path, chat(model="grounder"), grounded, failed, continued, Exchange("/v1/messages", "")
    )
    assert not examples(tmp_path, chat(), error="Refused.")
    assert examples(tmp_path, chat(), error="Refused.", with_refused=True)
    assert not examples(tmp_path, chat(answer={"stop_reason": "max_tokens"}))[0].complete


def test_the_option_that_the_agent_names_overrules_the_ranking(tmp_path):
    request, reply = (
        {"query": "Go.", "documents": ["a", "b", "c"]},
        {"results": [{"index": n} for n in (1, 2, 0)]},
    )
    ranked = Exchange("/v1/rerank", json.dumps(request), json.dumps(reply))
    assert [examples(tmp_path, ranked, said=said)[0].answer for said in ("c", "Thinking.")] == ["3", "2"]


def test_a_ranking_request_is_read_back_whatever_its_text():
    source, pieces = random.Random(0), ["a", "\n", "\n\nOptions:\n", "1. ", " ", "Request: "]
    for _ in range(200):
        query, *options = ("".join(source.choices(pieces, k=4)) for _ in range(source.randint(2, 12)))
        expected = query, [" ".join(option.split()) for option in options]
        assert read_ranking_request(ranking_request(query, options, Decoding(1))) == expected


def test_no_task_is_both_trained_on_and_held_out():
    source = random.Random(0)
    for _ in range(50):
        given = [Example(task_id=str(source.randrange(12)), rollout=str(n)) for n in range(30)]
        share = source.random() / 2
        kept, held = ({each.task_id for each in part} for part in hold_out(given, share))
        assert not kept & held and len(held) == round(share * len(kept | held))
