"""A whole campaign with all four roles played by scripted models."""

import pytest

from harvest.campaign.search import search
from harvest.report import write_report
from harvest.roles import open_roles
from ledger.records import Finding, Patch
from support.campaigns import make_campaign, session
from support.scripted import Scripted, call, turn, words
from support.scripted_roles import (
    RANKING,
    REMEMBER,
    RESET,
    ROLES,
    SKIP,
    analyst,
    clusterer,
    edit,
    plan,
    validator,
)


@pytest.mark.slow
def test_models_learn_from_a_rejection_repair_a_patch_and_get_it_promoted(tmp_path):
    folder = make_campaign(tmp_path, search={"rounds": 1, "repeats": 1}, roles=dict.fromkeys(ROLES, "a:b"))
    card = edit("remembers nothing", "remembers its actions", "HARNESS.md")
    with session(folder) as opened:
        tasks = [task.id for task in opened.tasks.search if task.domain != "press"]
        engineer = Scripted(
            turn(plan("Comment", [opened.tasks.validation[0].id])),
            turn(plan("Comment", tasks)),
            turn(edit(RESET, f"{RESET}  # a mere remark"), card, call("finish")),
            turn(call("show_runs", task=tasks[0], views=[])),
            turn(plan("Remember actions", tasks)),
            turn(edit(RANKING, SKIP + RANKING), edit(RESET, "self.done = ["), call("finish")),
            turn(card, edit("        return best.description", REMEMBER), call("finish")),
            turn(edit("self.done = [", "self.done = []"), call("run_tests"), call("finish")),
        )
        models = dict(
            zip(ROLES, [Scripted(analyst), Scripted(clusterer), engineer, Scripted(validator)], strict=True)
        )
        history = search(opened, open_roles(opened.config, lambda spec, role: models[role], folder))
        assert [finding.dropped for finding in opened.ledger.read(Finding)] == [None] * 3
        assert [patch.revision for patch in opened.ledger.read(Patch, attempt=2)] == [1, 2]
        write_report(opened.ledger, opened.state, folder / "report.html")
        unseen = [task.id for task in opened.tasks.validation]

    assert [round.diagnosed for round in history.rounds] == [True, False]
    assert "Round 2 ended the search and was not diagnosed" in (folder / "report.html").read_text()
    first, second = history.attempts
    assert (first.promoted, second.promoted, second.plan.remedy) == (False, True, None)
    assert [verdict.verdict for verdict in second.verdicts] == ["supported"] * 3
    assert "must name search tasks" in engineer.heard(1)
    assert "# a mere remark" in engineer.heard(3) and first.decision.reason[:30] in engineer.heard(3)
    assert "HARNESS.md has not" in engineer.heard(6)
    assert "not valid Python" in engineer.heard(7)
    for conversation in (asked for model in models.values() for asked in model.asked):
        told = conversation.system + "".join(words(t) for t in conversation.turns if t.speaker == "user")
        assert not any(secret in told for secret in (*unseen, str(tmp_path), "/harvest-"))
