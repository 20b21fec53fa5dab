"""What every ranking backbone must do."""

import pytest

from harvest.errors import InputError
from harvest.models import open_model

DOCUMENTS = ["bake a loaf of bread", "click the save button", "a map of the northern coast"]


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param("local:cross-encoder/ms-marco-MiniLM-L6-v2", marks=pytest.mark.slow),
        pytest.param("local:sentence-transformers/all-MiniLM-L6-v2", marks=pytest.mark.slow),
        "support.world.SharedWords:none",
    ],
)
def test_scores_follow_the_documents_and_never_change(spec):
    model = open_model(spec)
    ranking = model.rank("Press the save button.", DOCUMENTS)
    assert max(zip(ranking.scores, DOCUMENTS, strict=True))[1] == DOCUMENTS[1]
    assert model.rank("Press the save button.", DOCUMENTS[::-1]).scores == ranking.scores[::-1]
    assert (ranking.input_tokens > 0, model.rank("Anything", []).scores) == (True, ())
    assert model.fingerprint() == open_model(spec).fingerprint()


@pytest.mark.parametrize(
    ("spec", "message"), [("minilm", "PROVIDER:NAME"), ("locl:x", "Unknown model provider")]
)
def test_a_bad_spec_names_the_fix(spec, message):
    with pytest.raises(InputError, match=message):
        open_model(spec)
