import itertools
import os
import shutil
import subprocess

import pytest

from harvest.records import Observation, StepResult
from harvest.rollout.cleanup import FrameCleanup, was_cleaned
from harvest.rollout.recording import Recording
from harvest.rollout.store import Store
from ledger.records import Rollout, RolloutKey, Usage
from support.world import png

SHARED = png([0])


def record(state, number):
    """A run of two frames, the first of which every run has."""
    names = dict.fromkeys(("harness", "backbone", "setting", "domain", "draw"), "x")
    key = RolloutKey(
        **names, id=str(number), task_id=str(number), campaign=1, epoch=1, split="search", repeat=0
    )
    outcome = {"status": "completed", "score": 1, "steps": 1, "seconds": 1, "usage": Usage(), "error": None}
    rollout = Rollout(**key.model_dump(), **outcome, path=Store(state).place_for(key))
    recording = Recording(Store(state), Observation("Go.", SHARED))
    recording.add(1, "", "DONE", StepResult(Observation("Go.", png([number]))), [])
    recording.finish(rollout)
    return rollout.path


def frames(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.png")}


def blocks(state):
    """Of each file that holds a frame, however many names it has."""
    return {path.stat().st_ino: path.stat().st_blocks for path in state.rglob("*.png")}


def clean(state, to_strip=(), dry_run=False):
    (done := FrameCleanup(state, dry_run=dry_run)).run(set(to_strip))
    return done.rollouts, done.files, done.duplicates, done.freed_bytes


@pytest.fixture
def state(tmp_path):
    for number in (1, 2, 3):
        record(tmp_path / "state", number)
    return tmp_path / "state"


def test_equal_frames_are_one_file_also_after_tar_which_is_what_a_ci_cache_uses(state, tmp_path):
    (restored := tmp_path / "restored").mkdir()
    packed = subprocess.run(["tar", "-c", "-C", state, "."], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", restored], input=packed, check=True)
    record(restored, 4)
    assert (len(blocks(state)), len(blocks(restored))) == (4, 5)
    assert clean(restored) == (0, 0, 0, 0)


@pytest.mark.parametrize("pool", ["copied", "lost", "damaged"])
def test_frames_that_a_copy_parted_are_joined_again(state, tmp_path, pool):
    copy = shutil.copytree(state, tmp_path / "copy")
    assert len(blocks(copy)) == 10
    if pool == "lost":
        shutil.rmtree(copy / "frames")
    for path in copy.glob("frames/*/*.png") if pool == "damaged" else ():
        path.write_bytes(b"not a frame")
    before, dry_result = sum(blocks(copy).values()), clean(copy, dry_run=True)
    assert clean(copy) == dry_result
    assert frames(copy) == frames(state)
    assert (len(blocks(copy)), dry_result[-1]) == (4, 512 * (before - sum(blocks(copy).values())))
    record(copy, 4)
    assert len(blocks(copy)) == 5


def test_a_frame_is_freed_only_with_the_last_run_that_has_it(state):
    to_strip, before, stored = record(state, 4), sum(blocks(state).values()), frames(state)
    dry_result = clean(state, [to_strip], dry_run=True)
    assert frames(state) == stored and not was_cleaned(state / to_strip)
    assert clean(state, [to_strip]) == dry_result == (1, 2, 0, 512 * (before - sum(blocks(state).values())))
    assert set(frames(state).values()) == {SHARED, *(png([number]) for number in (1, 2, 3))}
    assert was_cleaned(state / to_strip) and (state / to_strip / "result.txt").read_text() == "1.0\n"
    assert clean(state, [to_strip]) == (0, 0, 0, 0)


def test_a_cleanup_that_is_cut_short_at_any_step_loses_nothing_and_the_next_one_finishes(
    state, tmp_path, monkeypatch
):
    to_strip = record(state, 4)
    kept = {name: data for name, data in frames(state).items() if name.parent.name in ("1", "2", "3")}
    for last in itertools.count():
        copy, steps = shutil.copytree(state, tmp_path / str(last)), itertools.count()

        def fatal(call, steps=steps, last=last):
            def step(*arguments, **options):
                if next(steps) == last:
                    raise KeyboardInterrupt
                return call(*arguments, **options)

            return step

        with monkeypatch.context() as patched:
            for name in ("link", "replace", "unlink"):
                patched.setattr(os, name, fatal(getattr(os, name)))
            try:
                clean(copy, [to_strip])
                break
            except KeyboardInterrupt:
                pass
        assert kept.items() <= frames(copy).items()
        assert was_cleaned(copy / to_strip) or len(frames(copy / to_strip)) == 2
        clean(copy, [to_strip])
        assert (len(blocks(copy)), frames(copy / to_strip)) == (4, {})
    assert last > 15
