"""Playing an episode on another machine: the proxy, the remote worker and the store, without Ray."""

import contextlib
import http.client
import json
import socket
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.errors import HarvestError, InputError, MissingExtraError
from harvest.rollout.executors.remote import RemoteSetup, RemoteWorker
from harvest.rollout.gateway.proxy import GatewayProxy, parse_host_port
from harvest.rollout.jobs import fault_result
from harvest.rollout.runner import MAX_FAULTS_IN_A_ROW, RolloutRequest
from harvest.rollout.store import Store, files_in
from ledger.records import Fault
from support.campaigns import make_campaign, session

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with session(make_campaign(tmp_path_factory.mktemp("campaign"))) as opened:
        yield opened


@pytest.fixture
def setup(opened):
    return opened.runner.executor._setup


def post(proxy, headers, body):
    with contextlib.closing(http.client.HTTPConnection(*proxy.address)) as connection:
        connection.request("POST", "/begin", body, headers)
        return connection.getresponse().status


def test_the_gateway_on_a_network_demands_its_token_of_everyone(setup):
    """Even one who has the gateway's own token, which the proxy was not given."""
    known, body = {"Authorization": f"Bearer {setup.gateway.token}"}, json.dumps({"key": "k"})
    with contextlib.closing(GatewayProxy(("127.0.0.1", 0), setup.gateway.socket, ["", "sesame"])) as proxy:
        for headers in ({}, known, known | {"x-harvest-token": "sesam"}, {"x-api-key": "s\xe9same"}):
            assert post(proxy, headers, body + " " * 2_000_000) == 401
        assert post(proxy, known | {"x-harvest-token": "sesame"}, body + " " * 2_000_000) == 200
        with pytest.raises(InputError, match="free port"):
            GatewayProxy(proxy.address, setup.gateway.socket, ["sesame"])


def test_a_connection_that_sends_no_whole_headers_is_dropped(setup, monkeypatch):
    monkeypatch.setattr("harvest.serving.HEADER_SECONDS", 0.05)
    with (
        GatewayProxy(("127.0.0.1", 0), setup.gateway.socket, ["sesame"]) as proxy,
        socket.create_connection(proxy.address, 30) as connection,
        contextlib.suppress(ConnectionError),
    ):
        connection.sendall(b"POST /begin HTTP/1.1\r\n")
        assert connection.recv(1) == b""


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text("0.:[]/@a 19", max_size=12))
def test_a_listen_setting_is_one_address_or_refused(text):
    try:
        host, port = parse_host_port(text)
    except ValueError:
        return
    assert host not in ("", "0", "0.0", "0.0.0", "0.0.0.0", "::") and 0 <= port < 65536


def test_a_node_says_why_it_cannot_be_used(setup):
    def problem(remote_setup):
        with contextlib.closing(RemoteWorker(remote_setup)) as remote:
            return remote.find_problem()

    with contextlib.closing(GatewayProxy(("127.0.0.1", 0), setup.gateway.socket, ["token"])) as proxy:
        remote_setup = RemoteSetup.from_local(setup, proxy.address, "token")
        newer = setup.model_copy(update={"fingerprint": "version 2"})
        assert problem(remote_setup) is None
        assert "another version of Harvest" in problem(replace(remote_setup, source_digest="other"))
        assert "'version 1', not 'version 2'" in problem(replace(remote_setup, setup=newer))
        assert "[harness] python" in problem(replace(remote_setup, interpreter="other"))
        assert "cannot reach the gateway" in problem(replace(remote_setup, token="stale"))


def test_a_node_must_confine_a_harness_that_would_be_confined_here(setup, monkeypatch):
    monkeypatch.setattr("harvest.rollout.executors.remote.why_no_sandbox", lambda: None)
    assert not setup.sandbox.required
    assert RemoteSetup.from_local(setup, ("127.0.0.1", 0), "").setup.sandbox.required


def test_a_rollout_is_taken_in_whole_and_once(opened, tmp_path):
    (rollout,) = opened.runner.run(
        [RolloutRequest(opened.campaign.seed, opened.tasks.search[0], "search", 0)], ""
    )
    files, store = list(files_in(opened.state / rollout.path)), Store(tmp_path)
    with pytest.raises(HarvestError, match="outside its folder"):
        store.take_in(rollout, [*files, ("../stray", b"")])
    assert (store.find(rollout), list(store.drafts.iterdir())) == (None, [])
    assert (
        store.take_in(rollout, files) == store.take_in(rollout.model_copy(update={"score": 0}), []) == rollout
    )
    assert list(files_in(tmp_path / rollout.path)) == files


def test_a_lost_node_with_many_workers_is_no_outage(opened, monkeypatch):
    run = opened.runner.executor.run

    def lose_all(jobs):
        monkeypatch.setattr(opened.runner.executor, "run", run)
        yield from (fault_result(job, "A node was lost.", "node", echo=True) for job in jobs)

    monkeypatch.setattr(opened.runner.executor, "run", lose_all)
    wanted = [
        RolloutRequest(opened.campaign.seed, opened.tasks.search[0], "search", n, "lost")
        for n in range(MAX_FAULTS_IN_A_ROW)
    ]
    assert all(opened.runner.run(wanted, ""))
    assert opened.ledger.count(Fault, source="node") == MAX_FAULTS_IN_A_ROW


@pytest.mark.parametrize(
    ("options", "error", "fix"),
    [
        ({}, MissingExtraError, "the `ray` extra"),
        ({"options.address": "local"}, InputError, "a running cluster"),
    ],
)
def test_a_missing_ray_names_its_extra_and_none_is_ever_started(tmp_path, monkeypatch, options, error, fix):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("harvest.rollout.executors.cluster.QUIET", {})
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with (
        pytest.raises(error, match=fix),
        session(make_campaign(tmp_path, rollouts={"executor": "ray"} | options)),
    ):
        pass
