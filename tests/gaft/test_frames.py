import cv2
import numpy as np
import pytest

from gaft import Point, compare_frames
from gaft.actions import PointerMove
from gaft.frames import Change
from gaft.pixels import Region

BROWSER, DESKTOP = (160, 210), (1920, 1080)
BLACK = (0, 0, 0)


def blank(size):
    return np.full((size[1], size[0], 3), 255, np.uint8)


def written(frame, text, x, y):
    return cv2.putText(frame.copy(), text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.4, BLACK, 1, cv2.LINE_AA)


def with_pointer(frame, point):
    arrow = np.array([(0, 0), (0, 20), (13, 14)]) + np.array([point.x, point.y])
    return cv2.fillPoly(frame.copy(), [arrow], BLACK)


@pytest.fixture
def compare(tmp_path):
    def run(before, after, *args, **kwargs):
        for name, frame in (("before", before), ("after", after)):
            cv2.imwrite(str(tmp_path / f"{name}.png"), frame)
        return compare_frames(tmp_path / "before.png", tmp_path / "after.png", *args, **kwargs)

    return run


@pytest.mark.parametrize("size", [BROWSER, DESKTOP])
@pytest.mark.parametrize("character", "ai1W")
def test_sees_one_typed_character(compare, size, character):
    change = compare(blank(size), written(blank(size), character, 60, 100), Point(62, 96))
    assert change.changed
    assert change.near_action
    assert all(Region(58, 85, 18, 18).overlap(region) == region for region in change.regions)


@pytest.mark.parametrize("size", [BROWSER, DESKTOP])
def test_sees_a_ticked_box(compare, size):
    after = blank(size)
    after[94:107, 54:67] = (255, 117, 0)
    expected = Change(True, (Region(54, 94, 13, 13),), 169 / (size[0] * size[1]), True)
    assert compare(blank(size), after, Point(60, 100)) == expected


def test_regions_come_largest_first_and_may_be_far_from_the_action(compare):
    after = blank(BROWSER)
    after[5:8, 5:8] = after[150:170, 10:50] = 238
    change = compare(blank(BROWSER), after, Point(140, 80))
    assert change.regions == (Region(10, 150, 40, 20), Region(5, 5, 3, 3))
    assert change.near_action is False


@pytest.mark.parametrize("start", [Point(300, 300), Point(900, 490)])
def test_a_moved_pointer_is_no_change(compare, start):
    end = Point(900, 500)
    frames = with_pointer(blank(DESKTOP), start), with_pointer(blank(DESKTOP), end)
    assert not compare(*frames, end, pointer=PointerMove(start, end)).changed


def test_a_pointer_from_an_unknown_place_is_no_change(compare):
    end = Point(900, 500)
    frames = with_pointer(blank(DESKTOP), Point(300, 300)), with_pointer(blank(DESKTOP), end)
    assert not compare(*frames, end).changed


def test_a_box_ticked_under_the_pointer_is_a_change(compare):
    start, end = Point(300, 300), Point(900, 500)
    ticked = blank(DESKTOP)
    ticked[494:507, 894:907] = (255, 117, 0)
    frames = with_pointer(blank(DESKTOP), start), with_pointer(ticked, end)
    assert compare(*frames, end, pointer=PointerMove(start, end)).near_action


def test_a_clock_is_no_change_unless_the_action_was_there(compare):
    frames = written(blank(DESKTOP), "10:41", 950, 20), written(blank(DESKTOP), "10:42", 950, 20)
    assert not compare(*frames).changed
    assert compare(*frames, Point(970, 15)).changed


@pytest.mark.parametrize(("size", "changed"), [(DESKTOP, False), (BROWSER, True)])
def test_a_thin_bar_is_a_caret_only_on_a_desktop(compare, size, changed):
    after = blank(size)
    after[100:118, 60] = 0
    assert compare(blank(size), after).changed is changed


def test_compression_noise_is_no_change_and_hides_no_character(compare):
    def lossy(frame, quality):
        return cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)

    page = blank((1280, 800))
    for y in range(100, 400, 20):
        page = written(page, "Quarterly sales by region " * 4, 50, y)
    assert not compare(lossy(page, 70), lossy(page, 85)).changed
    assert len(compare(lossy(page, 70), lossy(written(page, "a", 600, 600), 85)).regions) == 1


def test_a_new_resolution_changes_everything(compare):
    assert compare(blank((200, 200)), blank(BROWSER)) == Change(
        True, (Region(0, 0, 160, 210),), 1.0, None, resized=True
    )


def test_identical_files_are_not_decoded(compare, monkeypatch):
    monkeypatch.delattr(cv2, "imdecode")
    assert compare(blank((31, 17)), blank((31, 17)), Point(1, 1)) == Change(False, (), 0.0, False)


def test_an_unreadable_frame_gives_an_unknown_change(tmp_path):
    good, cut, empty = tmp_path / "good.png", tmp_path / "cut.png", tmp_path / "empty.png"
    cv2.imwrite(str(good), blank(BROWSER))
    cut.write_bytes(good.read_bytes()[:60])
    empty.touch()
    for bad in (cut, empty, tmp_path / "absent.png", tmp_path, None):
        assert compare_frames(good, bad) is compare_frames(bad, good) is compare_frames(bad, bad) is None


@pytest.mark.parametrize("shift", [Point(0, -57), Point(0, 20), Point(-33, 0)])
def test_scrolling_is_measured_and_a_panel_is_not_scrolling(compare, shift):
    page, rng = blank((900, 900)), np.random.default_rng(0)
    for y in range(20, 900, 19):
        page = written(page, " ".join(map(str, rng.integers(10**6, size=rng.integers(5, 15)))), 5, y)
    before = page[100:700, 100:800]
    after = page[100 - shift.y : 700 - shift.y, 100 - shift.x : 800 - shift.x]
    assert compare(before, after).scroll == shift
    covered = before.copy()
    covered[100:400, 100:300] = 255
    assert compare(before, covered).scroll is None
