import base64
import contextlib
import http.client
import json
import threading

import pytest

from harvest.errors import BudgetError, InputError, ModelError
from harvest.judge import Judge
from harvest.judge.server import MAX_REQUEST_BYTES, JudgeServer
from harvest.judge.verdict import JudgeDesign
from support.judging import honest, moves
from support.scripted import Scripted

RUN = moves("pyautogui.click(5, 5)", "DONE", lamps=[0, 1, 1])
ASKING = {"instruction": "Turn the lamp on.", "steps": 2}


def body_of(step):
    return {"screenshot": base64.b64encode(step.screenshot).decode(), "action": step.action}


@contextlib.contextmanager
def serving(reply=honest, token=None):
    def call(method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(*server.address, timeout=60)) as connection:
            data = body if isinstance(body, bytes) else json.dumps(body)
            connection.request(method, f"/v1/episodes/{path}", data, headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    with JudgeServer(Judge(JudgeDesign(model="m:m"), Scripted(reply)), token=token) as server:
        assert server.address[0] == "127.0.0.1"
        yield call


def test_steps_come_in_any_order_and_are_worked_on_before_the_verdict():
    began = threading.Event()
    with serving(lambda talk: began.set() or honest(talk)) as call:
        for number in (2, 1, 1):
            assert call("PUT", f"e/steps/{number}", body_of(RUN[number])) == (200, {})
        status, answer = call("POST", "e/verdict", ASKING)
        assert status == 409 and "Step 0" in answer["error"]
        call("PUT", "e/steps/0", body_of(RUN[0]))
        assert began.wait(60)
        assert call("PUT", "e/steps/1", body_of(RUN[2]))[0] == 409

        status, verdict = call("POST", "e/verdict", ASKING)
        assert (status, verdict["verdict"], verdict["reward"]) == (200, "success", 1)
        assert call("POST", "e/verdict", ASKING) == (200, verdict)
        assert call("POST", "e/verdict", ASKING | {"instruction": "Other."})[0] == 409
        assert call("PUT", "e/steps/3", body_of(RUN[2]))[0] == 409
        assert call("DELETE", "e") == (200, {})
        assert call("POST", "e/verdict", ASKING)[0] == 409


@pytest.mark.parametrize(("error", "status"), [(ModelError("Down."), 502), (BudgetError("Spent."), 402)])
def test_a_failure_is_no_verdict_and_loses_no_step(error, status):
    trouble = [error]
    with serving(lambda talk: trouble[0] or honest(talk)) as call:
        for step in RUN:
            call("PUT", f"e/steps/{step.number}", body_of(step))
        assert call("POST", "e/verdict", ASKING) == (status, {"error": str(error)})
        trouble[0] = None
        # Calls that were under way when the trouble ended may still fail, each of them once.
        assert 200 in [call("POST", "e/verdict", ASKING)[0] for _ in range(5)]


def test_bad_requests_are_refused_with_the_reason(monkeypatch):
    monkeypatch.setattr("harvest.judge.server.MAX_OPEN", 1)
    good = body_of(RUN[1])
    with serving() as call:
        for path, body, status, complaint in [
            ("e/steps/1", b"{", 400, "JSON"),
            ("e/steps/1", {"action": "DONE"}, 400, "screenshot"),
            ("e/steps/1", good | {"screenshot": "é"}, 400, "base64"),
            ("e/steps/0", good, 400, "first screen"),
            ("e/steps/2001", good, 400, "limited"),
            ("e/steps/-1", good, 404, "PUT"),
            ("e/steps/1", b" " * (MAX_REQUEST_BYTES + 1), 413, "16 MB"),
        ]:
            answer = call("PUT", path, body)
            assert answer[0] == status and complaint in answer[1]["error"]
        assert call("PUT", "e/steps/1", good, Origin="null")[0] == 403
        assert [call("PUT", f"{name}/steps/1", good)[0] for name in "ef"] == [200, 507]
        monkeypatch.setattr("harvest.judge.server.IDLE_SECONDS", -1)
        assert call("PUT", "f/steps/1", good)[0] == 200


def test_a_token_is_enforced_and_needed_beyond_loopback(monkeypatch):
    with serving(token="secret") as call:
        assert [call("DELETE", "e", Authorization=f"Bearer {t}")[0] for t in ("wrong", "secret")] == [
            401,
            200,
        ]
    monkeypatch.setattr("harvest.judge.server.listen_tcp", lambda *_: pytest.fail("It tried to listen."))
    with pytest.raises(InputError, match="HARVEST_JUDGE_TOKEN"):
        JudgeServer(None, "0.0.0.0")
