"""A model Analyst is shown each different failed run once in a campaign."""

from dataclasses import replace

from harvest.campaign.diagnosis import analyse_failures, find_modes, verified_findings
from harvest.roles.analyst import BuiltinAnalyst
from harvest.roles.clusterer import BuiltinClusterer
from ledger.writer import Ledger
from support.evidence import GO, LAMP, evidence, view_of

LOOPS = [(LAMP, 255), (LAMP, 0), (LAMP, 255), (LAMP, 0)], 0
STUCK = [(LAMP, 0)] * 4, 0
PASSES = [(LAMP, 255), (GO, 90)], 1


class Roles:
    """The built-in Analyst and Clusterer, which keep what they were last asked about."""

    def __init__(self, folder, ledger):
        self.folder, self.ledger, self.round = folder, ledger, 0

    def analyse(self, view, task):
        self.analysed[task.card.id] = task.rollouts
        return BuiltinAnalyst().analyse(view, task)

    def cluster(self, findings, earlier):
        self.clustered = [finding.rollout for finding in findings]
        return BuiltinClusterer().cluster(findings, earlier)

    def diagnose(self, model="a:b", **tasks):
        """Runs are named after their round, task and place, as in 1x0."""
        self.round, self.analysed, self.clustered = self.round + 1, {}, None
        named = {t: {f"{self.round}{t}{n}": run for n, run in enumerate(runs)} for t, runs in tasks.items()}
        view = view_of(*(evidence(self.folder, runs, task) for task, runs in named.items()))
        analyse_failures(self, replace(view, harness=f"h{self.round}"), self.ledger, 1, self.round, model)
        self.ledger.add(*(modes := find_modes(self, self.ledger, 1, self.round)))
        findings = {f.id: f for f in verified_findings(self.ledger, 1, self.round)}
        assert {f.harness for f in findings.values()} == {f"h{self.round}"}
        assert all(q.rollout == f.rollout for f in findings.values() for q in f.quotes)
        return sorted(findings[name].rollout for name in modes[0].findings)


def test_a_finding_and_its_mode_go_to_each_run_that_did_the_same_until_there_is_more_to_see(tmp_path):
    with Ledger(tmp_path / "state") as ledger:
        roles = Roles(tmp_path, ledger)
        assert roles.diagnose(x=[LOOPS, LOOPS], y=[LOOPS, LOOPS]) == ["1x0", "1x1", "1y0", "1y1"]
        assert (roles.analysed, roles.clustered) == ({"x": ("1x0",), "y": ("1y0",)}, ["1x0", "1y0"])

        assert roles.diagnose(x=[LOOPS, LOOPS], y=[LOOPS]) == ["2x0", "2x1", "2y0"]
        assert (roles.analysed, roles.clustered) == ({}, None)

        # A new way to fail is shown alone. A first pass is shown with the old failure that it may explain.
        assert "3x0" in roles.diagnose(x=[LOOPS, STUCK], y=[LOOPS, PASSES])
        assert (roles.analysed, roles.clustered) == ({"x": ("3x1",), "y": ("3y0", "3y1")}, ["3x1", "3y0"])

        roles.diagnose(model="another:model", x=[LOOPS], y=[LOOPS])
        assert roles.analysed == {"x": ("4x0",), "y": ("4y0",)}
