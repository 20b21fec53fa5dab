"""Real weights, behind llama.cpp and in this process. `nox -s llama` prepares and runs these."""

import io
import os
import socket
import subprocess
import time
import urllib.request
from typing import Literal

import anthropic
import openai
import pytest
from pydantic import BaseModel

from harvest.errors import BadReplyError, InputError, RejectedError
from harvest.models import local, open_model
from harvest.models.chat import ChatMessage, ChatRequest, Conversation, Decoding, Image
from harvest.models.local.devices import Device
from ledger.calls import ModelCall
from support.networks import ask_at_random, generated, random_questions
from support.services import APIS, client, gateway_episode, open_registry

pytestmark = pytest.mark.skipif("HARVEST_LLAMA_SERVER" not in os.environ, reason="opt in with `nox -s llama`")
FRANCE = "What is the capital of France?"


class Capital(BaseModel):
    city: Literal["Paris", "Rome"]


def about(*parts):
    return Conversation("", (ChatMessage("user", parts),))


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [os.environ["HARVEST_LLAMA_SERVER"], "-m", os.environ["HARVEST_LLAMA_WEIGHTS"]]
    options = (
        f"--host 127.0.0.1 --port {port} --ctx-size 1024 --parallel 1 --threads 1 --temp 0 --log-disable"
    )
    with subprocess.Popen([*command, *options.split()]) as server:
        try:
            for _ in range(600):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                except OSError:
                    assert server.poll() is None
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def reach(url, ledger, api, **settings):
    if api == "messages":
        return open_registry(ledger, base_url=url, **settings)
    return open_registry(ledger, base_url=f"{url}/v1", api=api, **settings)


def test_a_schema_is_enforced(url, ledger):
    assert (
        reach(url, ledger, "chat", max_tokens=40)
        .structured("openai:m", "analyst")
        .ask(about(FRANCE), Capital)
        .city
        == "Paris"
    )
    assert ledger.count(ModelCall) == 1


@pytest.mark.parametrize("api", APIS)
def test_each_api_answers_counts_tokens_and_refuses_too_much(url, ledger, api):
    model = reach(url, ledger, api).client(APIS[api]).model
    reply = model.chat(ChatRequest(about(FRANCE), Decoding(20, temperature=0)), 120)
    assert "Paris" in reply.text and reply.tokens.input > 10 and 0 < reply.tokens.output <= 20
    assert model.fingerprint() == model.fingerprint()
    with pytest.raises(RejectedError):
        model.chat(ChatRequest(about("many words " * 2000), Decoding(20)), 120)


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_is_cut_off_is_never_an_answer(url, ledger, api):
    with pytest.raises(BadReplyError, match="cut off"):
        reach(url, ledger, api, max_tokens=2).structured(APIS[api], "analyst").ask(about(FRANCE), Capital)


@pytest.mark.parametrize("spec", ["anthropic:m", "openai:m", "local:HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_both_sdks_work_through_the_gateway(url, ledger, spec):
    models = reach(url, ledger, "messages" if spec == "anthropic:m" else "chat")
    asked = {"model": "any", "messages": [{"role": "user", "content": FRANCE}], "max_tokens": 1}
    with gateway_episode(models, spec, temperature=0, max_tokens=10) as meter:
        assert "Paris" in client(anthropic, meter).messages.create(**asked).content[0].text
        assert "Paris" in client(openai, meter).chat.completions.create(**asked).choices[0].message.content
        assert meter.end().usage.output_tokens > 2


def test_a_local_vision_model_reads_an_image_and_does_not_rank():
    import PIL.Image
    import PIL.ImageDraw

    picture, data = PIL.Image.new("RGB", (512, 128), "white"), io.BytesIO()
    PIL.ImageDraw.Draw(picture).text((90, 20), "SAVE", fill="black", font_size=80)
    picture.save(data, "PNG")
    model = open_model("local:HuggingFaceTB/SmolVLM-256M-Instruct")
    model._generator._tokenizer.processor.image_processor.do_image_splitting = False  # five times quicker
    question = ChatRequest(
        about(Image(data.getvalue()), "What word is written?"), Decoding(10, temperature=0)
    )
    assert "save" in model.chat(question, 600).text.lower()
    with pytest.raises(InputError, match="cannot rank"):
        model.rank("a", ["b"])


@pytest.mark.parametrize("name", ["SmolLM2-135M-Instruct", "SmolVLM-256M-Instruct"])
def test_the_tuned_path_gives_the_greedy_tokens_of_generate(monkeypatch, name):
    monkeypatch.setattr(local, "pick_device", lambda: Device("cpu", "float32", 4))
    monkeypatch.setattr(local, "_GENERATORS", {})
    model = open_model(f"local:HuggingFaceTB/{name}")
    if "VLM" in name:  # two tiles and the whole picture, in place of up to 17
        model._generator._tokenizer.processor.image_processor.size["longest_edge"] = 600
    words = ["Describe", "the", "colour", "and", "shape", "of", "this", "picture.", FRANCE]
    questions = random_questions(3, 8, words, 24)
    made, rows = ask_at_random(model, questions, seed=0)
    assert made == [generated(model, asked) for asked in questions]
    assert len(set(rows)) >= 3
