from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.gates.paper import check_behaviour, paper_gate
from harvest.scoring import paired_change
from ledger.records import AssessmentRecord, CheckResult, Prediction

quick = settings(derandomize=True, max_examples=100, deadline=None)
runs = st.lists(st.sampled_from([0.0, 1.0]), min_size=3, max_size=3)
table = st.fixed_dictionaries(dict.fromkeys(["s1", "s2", "v1", "v2"], runs))


class Fixed:
    search, validation, repeats = ("s1", "s2"), ("v1", "v2"), 3

    def __init__(self, incumbent, candidate, behaves=True):
        self.tables, self.behaves = {"incumbent": incumbent, "candidate": candidate}, behaves

    def scores(self, requests):
        return [self.tables[request.side][request.task][request.repeat] for request in requests]

    def check_behaviour(self):
        return CheckResult(gate="behaviour", passed=self.behaves, reason="")


@quick
@given(table, table, st.booleans())
def test_promotes_exactly_when_neither_split_falls_one_rises_and_it_behaves(old, new, behaves):
    moves = [
        sum(sum(new[task]) - sum(old[task]) for task in split) for split in (Fixed.search, Fixed.validation)
    ]
    assert paper_gate(Fixed(old, new, behaves)).promote == (min(moves) >= 0 and max(moves) > 0 and behaves)


@quick
@given(runs, runs, st.sets(st.integers(0, 2)))
def test_a_fault_never_helps_the_candidate(old, new, faulted):
    with_faults = [None if index in faulted else score for index, score in enumerate(new)]
    assert paired_change(old, with_faults) <= paired_change(old, new)
    assert paired_change([None] * 3, new) <= 0


@quick
@given(st.lists(st.lists(st.sampled_from(["supported", "refuted", "inconclusive"]), max_size=5), max_size=3))
def test_some_prediction_must_be_supported_and_none_mostly_refuted(outcomes):
    predictions = [Prediction(id=f"P{n}", statement="", tasks=()) for n in range(len(outcomes))]
    verdicts = [
        AssessmentRecord(attempt=1, prediction=f"P{n}", task_id=str(task), verdict=verdict, reason="")
        for n, each in enumerate(outcomes)
        for task, verdict in enumerate(each)
    ]
    expected = any("supported" in each for each in outcomes)
    expected &= not any(each.count("refuted") > each.count("supported") for each in outcomes)
    assert check_behaviour(predictions, verdicts).passed == expected
