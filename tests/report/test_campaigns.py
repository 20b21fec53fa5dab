"""Page and viewer on real campaigns of each kind, with 1080p frames, saved and served, wide and narrow."""

import contextlib
import re

import pytest

from harvest import Campaign
from harvest.errors import BudgetError
from harvest.formatting import duration, format_dollars
from support.campaigns import harvest, make_campaign
from support.judged import configure_judged, judged_campaign
from support.paid import paid_campaign, serving

pytestmark = [pytest.mark.slow, pytest.mark.heavy]
WIDE = {"kind": "support.wide.WidePanel"}
JARGON = re.compile(r"\b(P\d|L0|L1|risk|pairs?)\b")


def paid(folder):
    """Models play the backbone and the roles, under the staged gate."""
    with serving() as server:
        campaign = Campaign(paid_campaign(folder, server, environment=WIDE["kind"]))
        campaign.run()
        campaign.test()


def judged(folder):
    search = {"rounds": 1, "repeats": 1}
    configure_judged(
        judged_campaign(folder), environment={"kind": "support.wide.WideUnverified"}, search=search
    )
    Campaign(folder).run()
    Campaign(folder).test()
    assert harvest(folder, "compare").returncode == 0


def population(folder):
    search = {"strategy": "population", "gate": "replay", "children": 2, "repeats": 1}
    Campaign(make_campaign(folder, environment=WIDE, search=search)).run()


def unfinished(folder):
    """Its cap stops it in the first trial."""
    with contextlib.suppress(BudgetError):
        Campaign(make_campaign(folder, environment=WIDE, budget={"rollouts": 20})).run()


HEADLINES = {
    paid: "points on the sealed test",
    judged: "points on the sealed test, as judged",
    population: "promoted, not yet tested|Nothing earned promotion",
    unfinished: "The search is unfinished.*testing the patch of attempt 1.*paused at its cap on rollouts",
}


@pytest.fixture(scope="module", params=HEADLINES, ids=lambda play: play.__name__)
def played(request, tmp_path_factory):
    request.param(folder := tmp_path_factory.mktemp(request.param.__name__))
    Campaign(folder).report(folder / "report.html")
    return folder, Campaign(folder).status(), HEADLINES[request.param]


def text(page, selector):
    return " ".join(" ".join(page.locator(selector).all_inner_texts()).split())


def check_first_screen(page, status, headline):
    assert re.search(headline, text(page, ".hero"))
    if status.test:
        low, high = (f"{100 * end:+.1f}".replace("-", "\N{MINUS SIGN}") for end in status.test.interval)
        assert f"{100 * status.test.gain:.1f} points" in text(page, "h1")
        assert f"{low} to {high}".replace("+0.0", "0.0") in text(page, ".lead")
    spent = status.spending
    assert page.locator(".figures b").all_inner_texts()[1:] == [
        "Unknown" if spent.dollars is None else format_dollars(spent.dollars),
        duration(spent.hours * 3600),
        f"{sum(cost.calls for cost in spent.costs):,}",
        f"{sum(cost.input_tokens + cost.output_tokens for cost in spent.costs):,}",
        f"{status.live_rollouts:,}",
    ]
    assert (f"{spent.saved.rollouts} saved by replay" in text(page, ".figures")) == bool(spent.saved.rollouts)
    figures = page.locator(".figures").bounding_box()
    assert figures["y"] + figures["height"] <= page.viewport_size["height"]


@pytest.mark.parametrize("how", ["saved", "served"])
def test_a_campaign_reads_well_and_a_citation_opens(played, how, view, serve):
    folder, status, headline = played
    page = serve(folder / "state") if how == "served" else view(folder / "report.html")
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.locator(".decision").all_inner_texts() == [each.explanation for each in status.attempts]
    assert status.attempts and not JARGON.search(
        text(page, "header, #attempts > :not(.attempt), .decision, .gates")
    )
    assert page.locator("#judged").count() == page.locator(".compared").count() == bool(status.judged)
    for width, height in (1400, 800), (390, 720):
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("scrollTo(0, 0)")
        check_first_screen(page, status, headline)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        example = page.locator(".example").first
        instruction = example.locator(".task span").inner_text()  # the viewer hides the page behind it
        example.get_by_role("link", name="Step through").click()
        assert (
            page.locator(".stage img[src]").first.evaluate("i => i.decode().then(() => i.naturalWidth)")
            == 1920
        )
        assert text(page, "#viewer-title") == instruction != ""
        assert page.evaluate("document.getElementById('viewer').scrollWidth") <= width
        page.keyboard.press("Escape")
        page.locator("#viewer").wait_for(state="hidden")
