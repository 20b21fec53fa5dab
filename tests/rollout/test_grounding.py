"""A second frozen model behind the gateway, and what it and the harness's Python do to identities."""

import contextlib
import sys
import venv

import openai
import pytest

from harvest.config import BackboneSettings, Config, Price
from harvest.config.impact import config_hash
from harvest.rollout.assembly import grounding_client, setup_fingerprint
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.gateway.server import Gateway
from support.services import Fails, client, open_registry

GROUNDING = {"model": "openai:pointer", "temperature": 0, "max_tokens": 30}


def settings(**more):
    return Config(backbone=BackboneSettings(model="openai:m", temperature=0.5, **more))


@contextlib.contextmanager
def gateway_episode(models, config):
    with Gateway(models.client("openai:m"), config.backbone, grounding_client(config, models)) as gateway:
        meter = GatewayClient(gateway.address)
        meter.begin("seed", 10)
        yield meter


def ask(meter, model, prefix=""):
    sdk = client(openai, meter).with_options(base_url=f"http://localhost{prefix}/v1")
    sdk.chat.completions.create(model=model, temperature=2, messages=[{"role": "user", "content": "Where?"}])


def test_it_is_reached_by_address_or_name_and_pinned(service, ledger):
    with gateway_episode(open_registry(ledger), settings(grounding=GROUNDING)) as meter:
        for model, prefix in [("other", "/grounding"), ("pointer", ""), ("other", "")]:
            ask(meter, model, prefix)
        assert meter.end().usage.calls == 3
    sent = [(request["model"], request["temperature"], request["max_tokens"]) for request in service.requests]
    assert sent == [("pointer", 0, 30), ("pointer", 0, 30), ("m", 0.5, 4096)]


def test_without_one_the_backbone_answers(service, ledger):
    with gateway_episode(open_registry(ledger), settings()) as meter:
        ask(meter, "pointer", "/grounding")
    assert [request["model"] for request in service.requests] == ["m"]


def test_it_spends_from_the_one_budget(service, ledger):
    prices = {"openai:m": Price(input=0, output=0), "openai:pointer": Price(input=0, output=10_000)}
    models = open_registry(ledger, caps={"dollars": 1.1}, prices=prices)
    with gateway_episode(models, settings(grounding=GROUNDING)) as meter:
        ask(meter, "pointer")
        with pytest.raises(openai.APIStatusError, match="grounding's next call"):
            ask(meter, "pointer")
    assert (models.budget.reached, len(service.requests)) == ("dollars", 1)


def test_its_failure_is_a_fault_of_the_episode(service, ledger):
    service.usual = Fails(401)
    with gateway_episode(open_registry(ledger), settings(grounding=GROUNDING)) as meter:
        with pytest.raises(openai.APIStatusError):
            ask(meter, "pointer")
        assert meter.end().fault.startswith("The grounding model failed")


def test_it_is_part_of_a_rollouts_identity_only_when_set(service, ledger):
    variants = [None, GROUNDING, GROUNDING | {"temperature": 1}, GROUNDING | {"model": "openai:another"}]
    names = [config_hash(settings(grounding=grounding)) for grounding in variants]
    assert names[0] == "9bc1e5322d0c41d043cc" and len(set(names)) == 4
    assert setup_fingerprint(settings(), open_registry(ledger), "", None) == ""


def test_a_harnesss_packages_are_part_of_the_epoch_and_their_place_is_not(tmp_path, ledger):
    def fingerprint(name):
        harness = {"python": str(tmp_path / name / "bin/python")}
        return setup_fingerprint(
            Config(backbone={"model": "openai:m"}, harness=harness), open_registry(ledger), "", None
        )

    for name in ("here", "there"):
        venv.create(tmp_path / name, symlinks=True)
    packages = tmp_path / f"here/lib/python3.{sys.version_info.minor}/site-packages"
    (packages / "pip-99.dist-info").mkdir()
    assert fingerprint("here") == fingerprint("there") != ""
    (packages / "pillow-99.dist-info").mkdir()
    assert fingerprint("here") != fingerprint("there")
