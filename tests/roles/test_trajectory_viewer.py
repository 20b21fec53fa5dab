"""The elements and pictures that a model is shown."""

import gzip
import json

from gaft.readers.recorded import ELEMENTS, read_elements
from harvest.models.chat import Image
from harvest.records import Element, Observation
from harvest.roles.llm.trajectory_viewer import FrameRequest, TrajectoryViewer
from harvest.rollout.recording import ElementLog
from support.evidence import LAMP, evidence

BUTTON = Element("button", "Go\n\ud800", 1, 2, 3, 4, interactive=True, showing=False)


def record(folder):
    observed = ElementLog()
    observed.add("step_0.png", Observation("", b"", (BUTTON,)))
    observed.add("step_1.png", Observation("", b"", (), "<tree/>"))
    observed.add("step_2.png", Observation("", b"", (BUTTON,)))
    observed.write(folder)


def test_a_report_is_stored_once_and_a_damaged_file_reads_as_absent(tmp_path):
    record(tmp_path)
    found = [read_elements(tmp_path / f"step_{number}.png") for number in range(4)]
    assert found == [(BUTTON,), "<tree/>", (BUTTON,), None]
    whole = (tmp_path / ELEMENTS).read_bytes()
    assert len(json.loads(gzip.decompress(whole))["reports"]) == 2
    for damaged in (b"", whole[:-9], bytes(len(whole)), whole[:12] + bytes(30)):
        (tmp_path / ELEMENTS).write_bytes(damaged)
        assert read_elements(tmp_path / "step_0.png") is None


def test_the_elements_view_is_of_the_screen_before_the_step(tmp_path):
    task = evidence(tmp_path, {"a": ([(LAMP, 255)] * 4, 0)})
    record(task.runs["a"].run.path)
    viewer = TrajectoryViewer(task.runs)
    shown = [viewer.show_view(FrameRequest(run="a", step=n, show="elements", box=None))[1] for n in (1, 2, 4)]
    assert '["button", "Go\\n?", 1, 2, 3, 4, true, false' in shown[0]
    assert "<tree/>" in shown[1] and shown[2] == "None were recorded."


def test_every_distinct_small_frame_is_shown_if_all_fit_and_favoured_runs_come_first(tmp_path):
    shades = {"new": (40, 80, 40, 120, 160, 200), "old": (30, 60, 90, 130, 170, 210)}
    viewer = TrajectoryViewer(
        evidence(tmp_path, {n: ([(LAMP, s) for s in shades[n]], 0) for n in shades}).runs
    )

    def captions(*arguments, **options):
        parts = viewer.overview(*arguments, **options)
        assert all(isinstance(part, Image) for part in parts[2::2]) and "Key pictures" not in parts[0]
        return parts[1::2]

    assert len(captions(4)) == 12 and "new before step 4" in captions(4)[1]
    assert 0 < len(captions(4, 11)) <= 4
    runs = [caption.split()[1] for caption in captions(14, favoured=["new"])]
    assert runs.count("new,") == 6 and 0 < runs.count("old,") <= 4
