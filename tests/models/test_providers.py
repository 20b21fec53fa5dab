"""Providers of the user's own, including faulty ones."""

import io

import pytest

from harvest import Campaign, retries
from harvest.config import Price
from harvest.errors import ModelError, TransientError
from harvest.models import client, open_model
from harvest.models.chat import Reply
from harvest_core.threads import DaemonPool
from ledger.calls import ModelCall, Tokens
from support.campaigns import make_campaign
from support.services import Count, Fails, Handler, asking, open_registry
from support.world import SharedWords

REPLIES = {
    "str": '{"buttons": 2}',
    "none": None,
    "tokens": Reply("{}", tokens=12),
    "text": Reply(None),
    "ending": Reply("{}", "stop"),
    "good": Reply('{"buttons": 2}', tokens=Tokens(input=9, output=5)),
}


class Returns:
    def __init__(self, name):
        self.name, self.seconds = name, []

    def fingerprint(self):
        return self.name

    def chat(self, question, seconds):
        self.seconds.append(seconds)
        return REPLIES[self.name]


class Unhurried(Returns):
    patient, concurrency = True, 3


class BusyOnce(SharedWords):
    busy = True

    def rank(self, query, documents):
        if self.busy:
            self.busy = False
            raise TransientError("Busy.")
        return super().rank(query, documents)


def ask_as_a_command_does(models, spec):
    def command():
        with models.budget.track_time():
            return models.structured(spec, "analyst").ask(asking("?"), Count)

    return DaemonPool(1).submit(command).result(timeout=60)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["str", "none", "tokens", "text", "ending"])
def test_a_chat_that_returns_no_proper_reply_is_an_error_and_no_hang(ledger, name):
    spec = f"{__name__}.Returns:{name}"
    with pytest.raises(ModelError, match=rf"{spec} failed: Its chat\(\) returned .* harvest.plugins.Reply"):
        ask_as_a_command_does(open_registry(ledger, prices={spec: Price(input=1, output=1)}), spec)
    call = ledger.last(ModelCall)
    assert call.error and call.dollars > 0 and not call.confirmed


def test_a_providers_own_exception_is_named(ledger):
    with pytest.raises(
        ModelError, match=r"Returns:other failed: KeyError: 'other'. Fix that in the provider"
    ):
        ask_as_a_command_does(open_registry(ledger), f"{__name__}.Returns:other")


def test_any_other_failure_after_the_reservation_releases_it(ledger, monkeypatch):
    monkeypatch.setattr(client, "cost_of", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ask_as_a_command_does(open_registry(ledger), f"{__name__}.Returns:good")


def test_a_provider_may_set_its_concurrency_and_have_no_time_limit(ledger):
    models, spec = open_registry(ledger), f"{__name__}.Unhurried:good"
    assert ask_as_a_command_does(models, spec).buttons == 2
    assert (models.client(spec).concurrency, models.client(spec).model.seconds) == (3, [float("inf")])
    assert models.client(f"{__name__}.Returns:good").concurrency == 8


def test_the_look_up_of_a_model_is_retried(service, monkeypatch):
    answers = [Fails(503), Fails(429), Fails(200, '{"data": [{"id": "m", "root": "weights"}]}')]
    monkeypatch.setattr(Handler, "do_GET", lambda self: self.send(answers[0].status, answers.pop(0).body))
    assert open_model("openai:m").fingerprint() == "weights"


@pytest.mark.slow
def test_a_campaigns_log_is_told_of_a_retry(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(retries, "QUIET_PAUSE_SECONDS", 0)
    spec, log = f"{__name__}.BusyOnce:none", io.StringIO()
    price = {f'prices."{spec}"': {"input": 1, "output": 1}}
    make_campaign(tmp_path, backbone={"model": spec}, budget={"rollouts": 1}, **price)
    Campaign(tmp_path, log=log).run()
    assert f"{spec}: trying again in 0 s. 'Busy.'" in log.getvalue()
    assert "trying again" not in capsys.readouterr().err
