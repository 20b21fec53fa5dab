import pytest

from harvest.campaign.diagnosis import analyse_failures, verified_findings
from harvest.roles.verifier import verification_error
from ledger.records import Diagnosis, Finding, Quote, SignalClaim
from ledger.writer import Ledger
from support.evidence import GO, LAMP, evidence, view_of

RUNS = {"bad": ([(LAMP, 255), (LAMP, 0), (LAMP, 0)], 0), "good": ([(LAMP, 255), (GO, 128)], 1)}
TRUE = Diagnosis(
    harness="h1",
    rollout="bad",
    step=2,
    outcome="changed_as_intended",
    signal="repeat",
    did="Clicked the lamp again.",
    machine="It went off.",
    mechanism="It undoes its work.",
    reference="good",
    quotes=(Quote(rollout="bad", step=2, text="Click  the \u201clamp\u201d sw\u2026"),),
    claims=(SignalClaim(signal="no_effect", step=3),),
)


def quoting(rollout, step, text):
    return Quote(rollout=rollout, step=step, text=text)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return evidence(tmp_path_factory.mktemp("runs"), RUNS)


def test_a_true_diagnosis_stands(task):
    assert verification_error(TRUE, "h1", task) is None


@pytest.mark.parametrize(
    ("falsehood", "reason"),
    [
        ({"harness": "h0"}, "about harness h0"),
        ({"rollout": "invented"}, "not a failed run"),
        ({"rollout": "good"}, "not a failed run"),
        ({"step": 4}, "no step 4"),
        ({"step": 0}, "no step 0"),
        ({"quotes": (quoting("bad", 2, "words never said"),)}, "is not at step 2"),
        ({"quotes": (*TRUE.quotes, quoting("good", 1, GO[0]))}, "is not at step 1"),
        ({"quotes": (quoting("bad", 2, "the"),)}, "is not at step 2"),
        ({"quotes": (quoting("bad", 1, LAMP[0]),)}, "nothing from the decisive step"),
        ({"quotes": ()}, "nothing from the decisive step"),
        ({"outcome": "no_change"}, "did change"),
        ({"outcome": "melted"}, "not an outcome"),
        ({"signal": "off_screen"}, "no off_screen at step 2"),
        ({"claims": (SignalClaim(signal="no_effect", step=1),)}, "no no_effect at step 1"),
        ({"reference": "bad"}, "not a better run"),
        ({"mechanism": " "}, "leaves out"),
    ],
)
def test_a_false_one_is_dropped(task, falsehood, reason):
    assert reason in verification_error(TRUE.model_copy(update=falsehood), "h1", task)


def test_a_dropped_finding_is_kept_but_is_never_evidence(task, tmp_path):
    class Careless:
        def analyse(self, view, task):
            return [TRUE, TRUE.model_copy(update={"step": 9})]

    with Ledger(tmp_path) as ledger:
        for _ in range(2):
            analyse_failures(Careless(), view_of(task), ledger, 1, 1)
        assert (ledger.count(Finding), [f.step for f in verified_findings(ledger, 1, 1)]) == (2, [2])
        assert ledger.query("SELECT step FROM findings").rows == ((2,),)
