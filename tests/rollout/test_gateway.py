import http.client
import json
import math
import socket

import pytest

from support.services import admitted, board

ASKED = {"query": "red lamp", "documents": ["blue door", "red door"]}


def post(meter, path, body, key=None):
    connection = http.client.HTTPConnection("gateway")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(meter.address.socket)
    connection.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {key or meter.key}"})
    response = connection.getresponse()
    return response.status, json.loads(response.read())


@pytest.fixture
def meter(ledger):
    with admitted(board(ledger), "support.world.SharedWords:absent") as meter:
        yield meter


def winners(meter, count, **extra):
    return [post(meter, "/v1/rerank", ASKED | extra)[1]["results"][0]["index"] for _ in range(count)]


def test_the_top_result_is_a_sample_at_the_pinned_temperature(meter):
    chosen = winners(meter, 400, temperature=0, model="another")
    assert sum(chosen) / 400 == pytest.approx(math.e / (1 + math.e), abs=0.06)
    assert meter.end().usage.calls == 400


def test_an_episodes_seed_decides_its_samples(meter):
    first = winners(meter, 30)
    meter.begin("seed", 400)
    assert winners(meter, 30) == first
    meter.begin("other", 400)
    assert winners(meter, 30) != first


def test_a_harnesss_key_works_only_for_the_model_and_only_during_its_episode(meter):
    assert post(meter, "/begin", {"key": meter.key, "seed": "lucky"})[0] == 404
    assert post(meter, "/v1/rerank", ASKED, key="guess")[0] == 401
    meter.end()
    assert post(meter, "/v1/rerank", ASKED)[0] == 401


def test_a_bad_request_is_the_harnesss_fault(meter):
    status, body = post(meter, "/v1/rerank", {"query": "red"})
    assert (status, "documents" in body["error"]["message"], meter.end().fault) == (400, True, None)
