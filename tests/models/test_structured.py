import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.budget import Budget
from harvest.config import BudgetSettings, Price
from harvest.errors import BadReplyError
from harvest.models import handoff
from harvest.models.chat import Conversation, Image
from harvest.models.openai import OpenAIModel
from harvest.models.registry import ModelRegistry
from harvest.models.structured import find_json_objects
from ledger.calls import ModelCall, Reservation, read_costs
from support.services import Count, Says, asking, open_registry


def open_client(spec, role, ledger, folder=Path()):
    return ModelRegistry(Budget(ledger, 0, BudgetSettings()), ledger, folder).structured(spec, role)


def wait_for(look):
    for _ in range(1000):
        if found := look():
            return found
        time.sleep(0.02)
    raise AssertionError("It never came.")


def pending(root):
    return wait_for(lambda: [p for p in root.glob("analyst-*") if not (p / "reply.json").exists()])[0]


def answer(root, *replies):
    def work():
        for reply in replies:
            (pending(root) / "reply.json").write_text(reply)

    threading.Thread(target=work, daemon=True).start()


def test_a_request_can_be_answered_from_its_files_and_slowly(tmp_path, ledger, monkeypatch):
    monkeypatch.setattr(handoff, "INVALID_REPLY_GRACE_SECONDS", 0.05)
    client = open_client("handoff:desk", "analyst", ledger, folder=tmp_path)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(client.ask, asking("How many?", Image(b"\x89PNG.")), Count)
        folder = pending(tmp_path / "desk")
        (folder / "reply.json").write_text('{"butt')
        wait_for((folder / "problem.txt").exists)
        (folder / "reply.json").write_text('{"buttons": 2}', encoding="utf-16")
    assert future.result() == Count(buttons=2)
    request = (folder / "request.md").read_text()
    assert all(text in request for text in ("You count.", "How many?", "(image-1.png)", "reply.json"))
    assert (folder / "image-1.png").read_bytes() == b"\x89PNG."
    assert json.loads((folder / "schema.json").read_text())["required"] == ["buttons"]
    assert not (folder / "problem.txt").exists()


def test_a_jpeg_is_handed_off_as_a_png_of_the_same_picture(tmp_path, ledger):
    jpeg = cv2.imencode(".jpg", np.full((8, 16, 3), 200, np.uint8))[1].tobytes()
    client = open_client("handoff:desk", "analyst", ledger, folder=tmp_path)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.ask, asking("How many?", Image(jpeg)), Count)
        folder = pending(tmp_path / "desk")
        (folder / "reply.json").write_text('{"buttons": 2}')
    assert (folder / "image-1.png").read_bytes().startswith(b"\x89PNG")
    assert cv2.imread(str(folder / "image-1.png")).tolist() == [[[200] * 3] * 16] * 8


def test_a_repaired_reply_is_stored_and_never_asked_for_again(tmp_path, ledger):
    answer(tmp_path, '{"buttons": "many"}', '{"buttons": 3}')
    for _ in range(2):
        assert open_client(f"handoff:{tmp_path}", "analyst", ledger).ask(asking("?"), Count).buttons == 3
    assert "buttons: Input should be a valid integer" in next(tmp_path.glob("*-2/latest.md")).read_text()
    assert [(cost.role, cost.calls, cost.dollars) for cost in read_costs(ledger, 0)] == [("analyst", 2, 0)]


def test_a_stored_reply_serves_only_the_weights_and_effort_that_gave_it(service, ledger, monkeypatch):
    def bought(served, **settings):
        monkeypatch.setattr(OpenAIModel, "fingerprint", lambda _: served)
        before = len(service.requests)
        open_registry(ledger, **settings).structured("openai:m", "analyst").ask(asking("How many?"), Count)
        return len(service.requests) - before

    assert [bought("m"), bought("m"), bought("m", max_tokens=999, concurrency=1)] == [1, 0, 0]
    assert [bought("m", effort="high"), bought("m", effort="high"), bought("m", effort="low")] == [1, 0, 1]
    assert [bought("m-tuned"), bought("m-tuned"), bought("m")] == [1, 0, 0]


@pytest.mark.slow
def test_bad_replies_are_an_error_and_are_not_replayed(tmp_path, ledger):
    client = open_client(f"handoff:{tmp_path}", "analyst", ledger)
    answer(tmp_path, "{}", "[]", "{}", '{"buttons": 1}')
    with pytest.raises(BadReplyError, match="buttons: Field required"):
        client.ask(asking("?"), Count)
    assert client.ask(asking("?"), Count).buttons == 1


def test_threads_share_the_ledger_and_one_question_is_asked_once(tmp_path, ledger):
    client = open_client(f"handoff:{tmp_path}", "analyst", ledger)
    answer(tmp_path, *['{"buttons": 1}'] * 6)
    with ThreadPoolExecutor(12) as pool:
        assert len(list(pool.map(lambda n: client.ask(asking(str(n % 6)), Count), range(12)))) == 12
    assert ledger.count(ModelCall) == 6


def test_an_answer_may_quote_the_tag_that_ends_reasoning():
    assert find_json_objects('<think>Hm.</think>{"a": "</think>"}') == ['{"a": "</think>"}']


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.dictionaries(st.text(), st.text() | st.dictionaries(st.text(), st.integers()), min_size=1), st.data()
)
def test_an_object_is_found_in_prose_and_no_part_of_a_broken_one_is(value, data):
    text = json.dumps(value)
    assert find_json_objects(f"<think>{{}}</think>Here {{it}} is:\n```json\n{text}\n```") == [text]
    assert find_json_objects(text[: data.draw(st.integers(0, len(text) - 1))]) == []


def test_calls_that_share_a_long_system_prompt_wait_for_the_first_to_fill_the_cache(service, ledger):
    spec, together = "anthropic:m", threading.Barrier(3)

    def later(_):
        together.wait(60)
        return Says()

    service.script, service.usual = [Says()], later
    prices = {spec: Price(input=2, output=10, cache_read=0.2)}
    model = open_registry(ledger, prices=prices).structured(spec, "analyst")
    questions = [Conversation.opening("You count. " * 400, f"Task {n}") for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(lambda question: model.ask(question, Count), questions))) == 4
    calls = sorted(ledger.read(ModelCall), key=lambda call: call.recorded_at)
    held = sorted(hold.recorded_at for hold in ledger.read(Reservation))
    assert calls[0].recorded_at < held[1], "the first was answered before another was sent"
