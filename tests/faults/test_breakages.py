"""A set-up that breaks without raising a fault, on simulated episodes."""

import io
import math
import re
import shlex
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harvest.campaign.sealed import run_sealed_test
from harvest.campaign.search import search
from harvest.campaign.status import open_ledger, read_status
from harvest.cli import cli
from harvest.errors import OutageError
from harvest.rollout.health.controls import FailedControls
from harvest.rollout.runner import RolloutRequest, Runner
from ledger.breakages import Breakage as Recorded
from ledger.records import Epoch, Rollout
from support.breakages import (
    CAUSES,
    Breakage,
    World,
    make_simulated_campaign,
    repair,
    run_campaign,
    simulated_session,
)

pytestmark = pytest.mark.slow


def steady_world(**options):
    return World(seed=1, domains=2, solved=0.8, flaky=0, **options)


def scores(session, draw, repeats=1):
    seed, tasks = session.campaign.seed, session.tasks.all
    requests = [RolloutRequest(seed, task, "search", n, draw) for n in range(repeats) for task in tasks]
    return [run.score for run in session.runner.run(requests, draw)]


def test_each_kind_pauses_with_its_cause_and_leaves_no_zero_behind(tmp_path):
    world, log = steady_world(), io.StringIO()
    with simulated_session(make_simulated_campaign(tmp_path, world), log) as session:
        true = scores(session, "healthy", repeats=2)[:16]
        for kind, cause in CAUSES.items():
            world.breakage = Breakage(kind, world.played.total() + 3, math.inf)
            with pytest.raises(OutageError, match=cause):
                scores(session, kind)
            world.breakage = None
            assert scores(session, kind) == true, kind
        assert not session.ledger.count(Rollout, id=list(world.spoiled)) and session.ledger.count(Epoch) == 1
        domains = [each.domain for each in session.ledger.read(Recorded)]
        assert domains == [
            "d0" if "domain" in kind else None for kind in CAUSES if kind != "lost environment"
        ]
        status = read_status(session.ledger)
        assert status.set_aside >= len(world.spoiled) and status.crashed == 0


def test_a_set_up_that_never_worked_pauses_after_five_episodes(tmp_path):
    world = steady_world(breakage=Breakage("refusal", 0, math.inf))
    folder = make_simulated_campaign(tmp_path, world)
    with simulated_session(folder, io.StringIO()) as session, pytest.raises(OutageError, match="No run has"):
        scores(session, "search")
    assert world.played.total() == 5
    world.breakage = None
    with simulated_session(folder, io.StringIO()) as session:
        assert scores(session, "search") == [world.rate((), task.id) for task in session.tasks.all]


def test_a_glitch_during_the_baseline_earns_no_promotion_and_a_crashing_patch_is_its_own_fault(tmp_path):
    world, log = (
        steady_world(patches=("crashing", "idle"), breakage=Breakage("dead verifier", 0, 9)),
        io.StringIO(),
    )
    with simulated_session(make_simulated_campaign(tmp_path, world, gate="paper"), log) as session:
        crashing, idle = (attempt.decision for attempt in search(session, session.open_roles()).attempts)
        assert (crashing.decision, idle.decision, idle.estimate) == ("reject", "reject", 0)
        assert idle.low < 0 < idle.high and idle.runs.crashed == 0
        assert read_status(session.ledger).crashed == crashing.runs.crashed > 0
        assert [each.paused for each in session.ledger.read(Recorded)] == [False]
    assert "works again" in log.getvalue() and "NameError" in log.getvalue()


def test_a_rejection_is_withdrawn_once_a_breakage_in_its_trial_comes_to_light(tmp_path):
    world = steady_world(patches=("good",))
    with simulated_session(make_simulated_campaign(tmp_path, world, gate="replay"), io.StringIO()) as session:
        session.baselines.run_both_splits(session.campaign.seed)
        world.breakage = Breakage("dead verifier", world.played.total(), math.inf)
        # The patch changes two runs, and it is no surprise that they fail again.
        assert not search(session, session.open_roles()).attempts[0].promoted
        with pytest.raises(OutageError, match=r"(?s)Check the verifier.*are withdrawn: 1\."):
            run_sealed_test(session)
        assert session.history().stop is None and not session.history().attempts[0].decision
        world.breakage = None
        assert search(session, session.open_roles()).attempts[0].promoted


def test_the_command_that_a_warning_names_sets_aside_passes_and_failures_alike(tmp_path):
    world, log = steady_world(tasks_per_domain=2, breakage=Breakage("crash", 2, 1)), io.StringIO()
    folder = make_simulated_campaign(tmp_path, world)
    with simulated_session(folder, log) as session:
        true = [world.rate((), task.id) for task in session.tasks.all]
        assert scores(session, "search") != true
        # A kill can leave an episode stored and not yet in the ledger.
        unreported = RolloutRequest(session.campaign.seed, session.tasks.all[0], "search", 1)
        (stored,) = session.runner.executor.run(session.runner.jobs_for([unreported]))

    def harvest(*words, answer=""):
        return CliRunner().invoke(cli, ["-C", str(folder), *words], input=answer)

    named = shlex.split(re.search(r"KeyError.*`harvest (set-aside .*)`", log.getvalue())[1])
    assert "cannot be undone" in harvest(*named, answer="n").output
    assert "with its zone" in harvest("set-aside", "--since", "2026-03-01 14:30").output
    assert "['d0', 'd1']" in harvest(*named, "--domain", "d7").output
    assert "before it begins" in harvest(*named, "--until", "2001-01-01T00:00+01:00").output
    with open_ledger(folder) as ledger:
        assert (read_status(ledger).crashed, read_status(ledger).set_aside) == (1, 0)
    assert re.search(r"Set aside \d+ runs?, of which", harvest(*named, answer="y").output)
    harvest("set-aside", "--since", "2001-01-01T00:00Z", "--yes")
    assert "Nothing has changed" in harvest(*named).output
    with simulated_session(folder, log) as session:
        assert not session.ledger.count(Rollout) and read_status(session.ledger).set_aside == 9
        assert scores(session, "search") == true
        assert session.runner.run([unreported], "again")[0].id != stored.rollout.id


def broken_and_unbroken(tmp_path, seed, breakage):
    """Return a healthy campaign's figures, and the folder of the same campaign with the breakage."""
    for name in ("healthy", "broken"):
        (tmp_path / name).mkdir()
    healthy = run_campaign(make_simulated_campaign(tmp_path / "healthy", World.random(seed), gate="replay"))
    world = replace(World.random(seed), breakage=breakage)
    return healthy.figures, make_simulated_campaign(tmp_path / "broken", world, gate="replay")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("seed", "breakage"),
    [
        pytest.param(552, Breakage("dead domain", 103, math.inf, "d3"), id="an arm with no pass of its own"),
        pytest.param(1066, Breakage("dead verifier", 111, math.inf), id="an arm with few passes"),
        pytest.param(594, Breakage("dead verifier", 12, math.inf), id="an agent that seldom passes"),
    ],
)
def test_a_lasting_breakage_pauses_although_it_is_no_surprise(tmp_path, seed, breakage):
    true, folder = broken_and_unbroken(tmp_path, seed, breakage)
    outcome = run_campaign(folder)
    assert (outcome.pauses, outcome.figures) == (1, true) and "Check the verifier" in outcome.log


@pytest.mark.heavy
def test_runs_that_got_a_warning_are_checked_again_on_resuming(tmp_path, monkeypatch):
    # The campaign's own passes would prove this breakage at once.
    monkeypatch.setattr(Runner, "_check_with_reference", lambda *_: FailedControls())
    true, folder = broken_and_unbroken(
        tmp_path, 557, breakage := Breakage("dead domain", 143, math.inf, "d2")
    )
    warned = run_campaign(folder)
    assert warned.figures != true and "--domain d2`" in warned.log
    breakage.mended = True
    assert run_campaign(folder).figures == true


@pytest.mark.heavy
def test_a_sealed_result_that_the_user_set_aside_is_made_again_and_counts_as_an_opening(tmp_path):
    true, folder = broken_and_unbroken(tmp_path, 531, Breakage("dead verifier", 75, 3))
    assert run_campaign(folder).figures != true
    assert repair(folder) == 3 and run_campaign(folder).figures == true
    with open_ledger(folder) as ledger:
        assert read_status(ledger).test.earlier_openings == 1


@pytest.mark.heavy
def test_a_healthy_domain_that_seldom_passes_keeps_its_runs_although_three_controls_failed(tmp_path):
    outcome = run_campaign(make_simulated_campaign(tmp_path, World.random(1005), gate="replay"))
    assert outcome.figures and not outcome.pauses and "set aside" not in outcome.log
