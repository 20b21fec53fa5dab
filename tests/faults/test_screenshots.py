import cv2
import numpy as np
import pytest

from harvest import Campaign
from harvest.campaign.search import search
from harvest.errors import InfrastructureError
from harvest.records import Observation
from harvest.rollout.recording import require_valid_screenshot
from support.campaigns import make_campaign, session
from support.world import png

IMAGE = png([0, 200])


def is_whole(image):
    try:
        require_valid_screenshot(Observation("", image))
    except InfrastructureError:
        return False
    return True


def test_every_cut_and_every_flipped_byte_of_a_png_is_noticed():
    cut = [IMAGE[:end] for end in range(len(IMAGE))]
    flipped = [IMAGE[:at] + bytes([IMAGE[at] ^ 1]) + IMAGE[at + 1 :] for at in range(len(IMAGE))]
    assert is_whole(IMAGE) and not any(map(is_whole, [*cut, *flipped, b"<html>502 Bad Gateway</html>"]))


@pytest.mark.parametrize("kind", [".png", ".jpg"])
def test_an_encoders_image_passes_and_half_of_it_does_not(kind):
    image = cv2.imencode(kind, np.random.default_rng(0).integers(0, 255, (90, 90, 3), np.uint8))[1].tobytes()
    assert is_whole(image) and not is_whole(image[: len(image) // 2])


@pytest.mark.slow
def test_frames_damaged_on_disk_change_no_score_spread_no_further_and_are_mended(tmp_path):
    with session(make_campaign(tmp_path, search={"repeats": 1, "rounds": 1})) as opened:
        before = opened.runs(opened.campaign.seed, opened.tasks.search, "search", "")
        opened.runs(opened.campaign.seed, opened.tasks.validation, "validation", "")
        frames = {frame: frame.read_bytes() for frame in opened.state.glob("frames/*/*.png")}
        for frame, image in frames.items():
            frame.write_bytes(image[:40])
        history = search(opened, opened.open_roles())
        assert opened.runs(opened.campaign.seed, opened.tasks.search, "search", "") == before
    assert len(history.promotions) == 1
    assert {frame: frame.read_bytes() for frame in frames} == frames
    assert all(is_whole(frame.read_bytes()) for frame in tmp_path.glob("state/rollouts/**/*.png"))

    for frame, image in frames.items():
        frame.write_bytes(image[:40])
    Campaign(tmp_path).report(tmp_path / "report.html")
    assert history.attempts[0].plan.title in (tmp_path / "report.html").read_text()
