"""A secret is hidden however a program has escaped it."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.masking import Masker

ESCAPES = [
    str,
    html.escape,
    quote_plus,
    lambda text: quote(text, safe="!*'()").replace("%3A", "%3a"),
    lambda text: quote(quote_plus(text)),
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(json.dumps(text, ensure_ascii=False))[3:-3],
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("&", "\\u0026"),
]


@pytest.mark.slow
@settings(derandomize=True, max_examples=300)
@given(st.text("aZ0 !\"#%&'*+/:<@\\~é€😀", min_size=1, max_size=8), st.sampled_from(ESCAPES))
def test_any_escaping(middle, escape):
    mask = Masker({"{KEY}": (secret := f"pass{middle}word")})
    assert mask(f"?p={escape(secret)}&q=pass") == "?p={KEY}&q=pass"
    assert mask.in_bytes(b"\xff" + escape(secret).encode()) == b"\xff{KEY}"


def test_a_secret_that_holds_another_is_hidden_whole():
    assert Masker({"{A}": "sesame12", "{B}": "sesame12345"})("sesame12345 sesame12") == "{B} {A}"
