"""The model-driven Analyst, Clusterer and Validator, and how a role is asked many things at once."""

import json
import threading
from dataclasses import replace

import pytest

from gaft import Element, Exchange
from harvest.campaign.diagnosis import analyse_failures, verified_findings
from harvest.campaign.trial import assess_predictions
from harvest.config import RoleSettings
from harvest.errors import BadReplyError, InputError, ModelError, RejectedError
from harvest.models.chat import Image
from harvest.roles import open_roles, prompting
from harvest.roles.clusterer import build_modes
from harvest.roles.llm import calls, clusterer
from harvest.roles.llm.analyst import AnalystReply, ModelAnalyst
from harvest.roles.llm.validator import ModelValidator, ValidatorReply
from harvest.roles.prompting import RolePrompts
from harvest.roles.verifier import verification_error
from harvest.roles.view import Comparison
from ledger.records import Analysis, AssessmentRecord, Finding, NotAnalysed, Plan, Prediction, SignalCheck
from ledger.writer import Ledger
from support.evidence import GO, LAMP, evidence, view_of
from support.forms import FILL, SEND, TICK, form_run, step, task_of
from support.scripted import Scripted, words

FAILS, PASSES = ([(LAMP, 255), (LAMP, 0)], 0), ([(LAMP, 255), (GO, 255)], 1)
PREDICTION = Prediction(id="P1", statement="It presses Go.", tasks=("lamp-1",))


@pytest.fixture
def task(tmp_path):
    return evidence(tmp_path, {"bad": FAILS, "good": PASSES})


def finding_reply(text=LAMP[0], run="R1"):
    return {
        "run": run,
        "also": [],
        "step": 2,
        "quotes": [{"run": run, "step": 2, "text": text}],
        **dict.fromkeys(("did", "machine", "mechanism"), "Words."),
        "outcome": "changed_as_intended",
        **dict.fromkeys(("signal", "counterfactual", "reference")),
    }


def analyst_reply(*findings):
    return {"look": None, "findings": findings}


def look(*views):
    return {"look": {"question": "Is it on?", "views": views}, "findings": []}


def view(show, run="R1", step=1, box=None):
    return {"run": run, "step": step, "show": show, "box": box}


def analyse(model, task):
    return ModelAnalyst(model, RolePrompts()).analyse(view_of(task), task)


def test_the_analyst_looks_closer_and_is_told_of_views_that_do_not_exist(task):
    outside = {"x": 900, "y": 900, "width": 5, "height": 5}
    wanted = look(
        view("crop"), view("text"), view("after", step=9), view("after", run="R7"), view("crop", box=outside)
    )
    model = Scripted(wanted, analyst_reply(finding_reply() | {"reference": "R2"}))
    (found,) = analyse(model, task)
    assert (found.rollout, found.reference, verification_error(found, "h1", task)) == ("bad", "good", None)
    assert sum(isinstance(part, Image) for part in model.asked[1].turns[-1].parts) == 1
    assert all(text in model.heard() for text in (LAMP[1], "no step 9", 'no run "R7"', "Looks left: 2"))


def test_the_analyst_is_shown_the_set_up_and_the_models_calls_and_gives_a_correction(tmp_path):
    request = json.dumps(
        {"model": "m", "messages": [{"role": "user", "content": "Only this page.\nNo history."}]}
    )
    call = Exchange("/v1/chat/completions", request, text="Going on.")
    task = task_of(bad=form_run(tmp_path, TICK, step(SEND, exchanges=[call])))
    task = replace(task, card=replace(task.card, setup=("open issue5",), applications=("Roundup",)))
    answer = finding_reply(SEND) | {"explains": "cause", "correction": FILL}
    model = Scripted(look(view("exchanges", step=2)), analyst_reply(answer))
    (found,) = analyse(model, task)
    assert (found.explains, found.correction) == ("cause", FILL)
    assert all(
        text in model.heard(0) for text in ("open issue5", "Roundup", "[user]\nOnly this page.\nNo history.")
    )
    assert "Reply:\nGoing on." in model.heard(1)


@pytest.mark.parametrize("pictures", [True, False])
def test_pictures_can_be_turned_off(task, pictures):
    model = Scripted(look(view("crop")), analyst_reply(finding_reply()))
    roles = open_roles(RoleSettings(analyst="a:b", pictures=pictures), lambda spec, role: model)
    assert len(roles.analyst.analyse(view_of(task), task)) == 1
    assert any(isinstance(part, Image) for turn in model.asked[1].turns for part in turn.parts) is pictures


def test_an_analyst_that_only_ever_looks_is_stopped(task):
    model = Scripted(lambda conversation: look(view("after")))
    assert analyse(model, task) == [] and len(model.asked) == 6


def test_a_false_finding_gets_one_correction_which_cannot_spoil_a_true_one(tmp_path):
    task = evidence(tmp_path, {"a": FAILS, "b": FAILS, "c": FAILS})
    false = "it never said this"
    model = Scripted(
        analyst_reply(finding_reply(), finding_reply(false, "R2")),
        analyst_reply(finding_reply(false), finding_reply(run="R2"), finding_reply(false, "R3")),
    )
    assert [verification_error(found, "h1", task) is None for found in analyse(model, task)] == [
        True,
        True,
        False,
    ]
    assert "R2: The quote" in model.heard() and "R3 failed, and has no finding" in model.heard()


def test_requests_do_not_depend_on_ids_or_folders_and_need_no_card(tmp_path):
    model = Scripted(lambda conversation: analyst_reply(finding_reply()))
    for name in ("one", "two"):
        task = evidence(tmp_path / name, {name: FAILS})
        ModelAnalyst(model, RolePrompts()).analyse(
            replace(view_of(task), harness_card="", harness=name), task
        )
    assert model.asked[0] == model.asked[1] and "There is none" in model.asked[0].system


def test_tasks_are_open_together_and_a_failed_call_is_asked_again_alone(tmp_path):
    tasks = [evidence(tmp_path, {f"r{n}": FAILS}, f"lamp-{n}") for n in range(4)]
    all_open = threading.Barrier(4, timeout=60)

    def reply(conversation):
        all_open.wait()
        return (
            ModelError("down") if "lamp-0" in words(conversation.turns[0]) else analyst_reply(finding_reply())
        )

    with Ledger(tmp_path / "state") as ledger:
        with pytest.raises(ModelError):
            analyse_failures(ModelAnalyst(Scripted(reply), RolePrompts()), view_of(*tasks), ledger, 1, 1)
        assert {done.task_id for done in ledger.read(Analysis)} == {"lamp-1", "lamp-2", "lamp-3"}
        analyse_failures(
            ModelAnalyst(Scripted(analyst_reply(finding_reply())), RolePrompts()),
            view_of(*tasks),
            ledger,
            1,
            1,
        )
        assert [found.rollout for found in verified_findings(ledger, 1, 1)] == ["r0", "r1", "r2", "r3"]


def test_one_finding_covers_the_runs_that_acted_alike_and_outlives_a_refused_correction(tmp_path):
    task = evidence(tmp_path, {"a": FAILS, "b": FAILS, "c": ([(GO, 0), (LAMP, 0)], 0)})
    model = Scripted(analyst_reply(finding_reply() | {"also": ["R2", "R3", "R9"]}), BadReplyError("refused"))
    found = [
        (d.rollout, d.quotes[0].rollout, verification_error(d, "h1", task)) for d in analyse(model, task)
    ]
    assert found == [("a", "a", None), ("b", "b", None)] and "R3 failed" in model.heard()


def test_a_shared_finding_quotes_the_action_of_a_run_that_said_something_else(tmp_path):
    reworded = ("The light should be on.", LAMP[1])
    task = evidence(tmp_path, {"a": FAILS, "b": ([(reworded, 255), (reworded, 0)], 0)})
    found = analyse(Scripted(analyst_reply(finding_reply() | {"also": ["R2"]})), task)
    assert [(d.quotes[0].text, verification_error(d, "h1", task)) for d in found] == [
        (LAMP[0], None),
        (LAMP[1], None),
    ]


def test_a_long_list_of_elements_keeps_its_fields_and_whole_rows(monkeypatch, tmp_path):
    roles = ["text"] * 5 + ["link"] * 5 + ["textbox"]
    elements = [Element(role, "Name", 0, 0, 9, 9, role != "text", showing=True) for role in roles]
    monkeypatch.setattr(prompting, "read_elements", lambda _: elements)
    _, *rows, last = prompting.describe_elements(tmp_path, 200).splitlines()
    assert [json.loads(row)[0] for row in rows] == ["link", "link", "textbox"] and "8 more" in last


@pytest.mark.parametrize("error", [BadReplyError("refused"), RejectedError("too large")])
def test_a_refused_task_is_recorded_and_reported_unless_the_model_refuses_all(tmp_path, capsys, error):
    tasks = view_of(*(evidence(tmp_path, {f"r{n}": FAILS}, f"lamp-{n}") for n in range(3)))
    one = Scripted(
        lambda conversation: (
            error if "lamp-0" in words(conversation.turns[0]) else analyst_reply(finding_reply())
        )
    )
    with Ledger(tmp_path / "state") as ledger:
        with pytest.raises(ModelError, match="none of 3"):
            analyse_failures(
                ModelAnalyst(Scripted(lambda conversation: error), RolePrompts()), tasks, ledger, 1, 1
            )
        for _ in range(2):
            analyse_failures(ModelAnalyst(one, RolePrompts()), tasks, ledger, 1, 1)
        assert [(row.task_id, row.reason) for row in ledger.read(NotAnalysed)] == [("lamp-0", str(error))]
        assert len(one.asked) == 3 and len(verified_findings(ledger, 1, 1)) == 2
    assert f"lamp-0 was not analysed: {error}" in capsys.readouterr().err


def test_a_refused_batch_is_never_taken_for_a_cure():
    model = Scripted(lambda conversation: BadReplyError("refused"))
    with pytest.raises(ModelError, match="could not sort"):
        clusterer.ModelClusterer(model, RolePrompts()).cluster([finding(1), finding(2)], [])


def test_a_refused_assessment_is_let_go_only_if_it_cannot_decide_the_gate(tmp_path, task):
    validator = ModelValidator(Scripted(lambda conversation: BadReplyError("refused")), RolePrompts())
    prediction = PREDICTION.model_copy(update={"tasks": ("lamp-1", "a", "b")})
    texts = dict.fromkeys(("title", "mechanism", "change", "base"), "x")
    plan = Plan(**texts, modes=(), locations=(), predictions=(prediction,), attempt=1, campaign=1, round=1)
    compared = dict.fromkeys(prediction.tasks, Comparison(task.card, {}, task.runs))
    supported = {"attempt": 1, "prediction": prediction.id, "verdict": "supported", "reason": ""}
    with Ledger(tmp_path / "state") as ledger:
        ledger.add(AssessmentRecord(**supported, task_id="a"))
        with pytest.raises(ModelError, match="rollouts are kept"):
            assess_predictions(validator, plan, compared, ledger)
        ledger.add(AssessmentRecord(**supported, task_id="b"))
        *_, verdict = assess_predictions(validator, plan, compared, ledger)
    assert (verdict.verdict, verdict.reason) == ("inconclusive", "Not judged: refused")


def finding(number, category="grounding_miss"):
    texts = dict.fromkeys(("harness", "rollout", "outcome", "did", "machine", "mechanism", "domain"), "x")
    place = {"campaign": 1, "round": 1, "step": 1, "dropped": None}
    return Finding(id=f"f{number}", task_id=f"t{number}", category=category, **texts, **place)


def groups(*modes):
    texts = dict.fromkeys(("label", "mechanism", "membership_test", "behavioural_target"), "Misses")
    return {"modes": [{"same_as": same, "findings": names, **texts} for same, names in modes]}


def test_modes_are_joined_across_categories_batches_and_rounds(monkeypatch):
    monkeypatch.setattr(clusterer, "BATCH_SIZE", 2)
    findings, name = [finding(1), finding(2), finding(3, "action_no_effect")], "misses"
    model = Scripted(
        groups((None, ["F1"]), (None, ["F2"])),
        groups(("invented", ["F9"])),
        groups((name, ["F3"])),
        groups((None, ["F1"])),  # described again, and not named
    )
    role = clusterer.ModelClusterer(model, RolePrompts())
    modes = build_modes(role.cluster(findings, []), findings, [], 1, 1)
    assert [(mode.id, mode.tasks) for mode in modes] == [(name, ("t1", "t3"))]
    assert all(text in model.heard(2) for text in ("F9 is not", "F3 is in 0", "invented is not"))
    assert [(g.id, g.findings) for g in role.cluster([finding(5)], modes)] == [(name, ("f5",))]


def validator_reply(text, run="new1"):
    citations = [{"run": run, "step": 2, "text": text}]
    return {"look": None, "opinion": {"citations": citations, "reason": "Seen.", "verdict": "supported"}}


def assess(model, task, prediction=PREDICTION):
    comparison = Comparison(task.card, {"bad": task.runs["bad"]}, {"good": task.runs["good"]})
    return ModelValidator(model, RolePrompts()).assess(prediction, comparison)


def test_the_validator_sees_actions_only_and_must_cite_one_of_a_new_run(task):
    model = Scripted(validator_reply(GO[0]), validator_reply(LAMP[1], "old1"), validator_reply(GO[1]))
    found = assess(model, task)
    assert (found.verdict, [quote.rollout for quote in found.citations]) == ("supported", ["good"])
    assert not any(text in model.heard(0) for text in (GO[0], LAMP[0], "score 1", "score 0"))
    assert "is not what run new1 did" in model.heard(1) and "a new run" in model.heard(2)


def test_an_assessment_that_is_never_verified_counts_for_nothing(task):
    assert (
        assess(Scripted(lambda conversation: validator_reply("made up words")), task).verdict
        == "inconclusive"
    )


def test_a_check_is_decided_without_the_model(task):
    model = Scripted()
    found = assess(model, task, PREDICTION.model_copy(update={"check": SignalCheck(fewer="repeat")}))
    assert (found.verdict, model.asked) == ("supported", [])


@pytest.mark.parametrize(
    "shape", [AnalystReply, ValidatorReply, clusterer.ClustererReply, calls.PlanningTurn, calls.PatchingTurn]
)
def test_replies_suit_strict_schema_modes(shape):
    schema = shape.model_json_schema()
    for part in (schema, *schema["$defs"].values()):
        if part["type"] == "object":
            assert part["additionalProperties"] is False and part["required"] == list(part["properties"])
            assert all(len(field) == 1 for field in part["properties"].values() if "$ref" in field)
    assert "oneOf" not in str(schema)


def test_only_the_engineer_can_be_a_command():
    with pytest.raises(InputError, match="Only the Engineer"):
        open_roles(RoleSettings(analyst="command:true"))
