"""A chat model behind /v1/rerank."""

import random

import pytest

from harvest.config import Config
from harvest.config.impact import config_hash
from harvest.models.chat import Decoding
from harvest.models.ranking import RankingGrammar, ranking_request, read_ranking
from support.services import APIS, Says, client, gateway_episode, open_registry


@pytest.mark.parametrize(
    ("reply", "order"),
    [
        ("3, 1, 2", [2, 0, 1]),
        ("Option 2 is best, then 2 again, 99 and 3.", [1, 2]),
        ("<think>1 is poor</think> 3", [2]),
        ("Surely not 1.\n**2, 3**", [1, 2]),
    ],
)
def test_named_options_lead_in_the_order_named(reply, order):
    scores = read_ranking(reply, 3, random.Random(0))
    assert sorted(range(3), key=lambda index: -scores[index])[: len(order)] == order


def test_any_reply_gives_a_ranking_and_a_useless_one_favours_no_option():
    rng = random.Random(0)
    for _ in range(300):
        assert (
            len(set(read_ranking("".join(rng.choices("0123, \n-x\u0663", k=rng.randrange(40))), 4, rng))) == 4
        )
    rankings = [read_ranking("I cannot say.", 4, rng) for _ in range(40)]
    assert {scores.index(max(scores)) for scores in rankings} == {0, 1, 2, 3}


def test_the_gateway_asks_a_chat_model_and_meters_it(service, ledger):
    import openai

    service.usual = Says("2, 1")
    spec = next(spec for spec in APIS.values() if spec.startswith("openai:"))
    with gateway_episode(open_registry(ledger), spec) as meter:
        body = {"query": "red lamp", "documents": ["blue door", "red\ndoor"]}
        answer = client(openai, meter).post("/rerank", body=body, cast_to=object)
        assert [result["index"] for result in answer["results"]] == [1, 0]
        assert "2. red door" in str(service.requests[0])
        usage = meter.end().usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (1, 1000, 100)


def test_constraining_a_ranking_is_asked_for_and_changes_a_rollouts_identity():
    plain, held = (Config(backbone={"model": "local:m", "constrain_ranking": on}) for on in (False, True))
    assert config_hash(plain) != config_hash(held)
    assert plain.backbone.model_dump() == held.backbone.model_dump(), (
        "A harness gets the keys that it always did."
    )
    assert ranking_request("Go.", ["a", "b"], Decoding(9)).options == 0


def test_a_local_reply_can_only_list_distinct_options():
    vocabulary = [*"0123456789,", "\u0120", "12", "13", "Sure", "<end>"]
    numbers = RankingGrammar({text: token for token, text in enumerate(vocabulary)}, [15])

    def after(*pieces):
        return {vocabulary[token] for token in numbers.next_tokens(12, list(map(vocabulary.index, pieces)))}

    assert after() == {*"123456789", "\u0120", "12"}
    assert after("1") == {*"012,", "<end>"}
    assert after(*"1,1") == set("012")
    assert after("12", *",2,") == {*"13456789", "\u0120"}
    assert after(*"2,3,4,5,6") == {"<end>"}
