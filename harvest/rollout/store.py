"""Keeps rollouts on disk, in OSWorld's result layout. A folder appears whole or not at all."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from harvest.errors import HarvestError, NewerFormatError
from harvest.process.scratch import require_disk_space
from harvest_core.old_names import keep_old_names
from harvest_core.records import FrozenModel
from ledger.records import Rollout, RolloutKey

FORMAT = 1
RECEIPT = "rollout.json"
FACTS = "cache/facts"
"""The cache of frame comparisons, in the state folder, so that a resume decodes no frame again."""
MAX_WAIT_SECONDS = 15.0


class Receipt(FrozenModel):
    """A rollout's record in its own folder, for when the coordinator dies before the ledger has it."""

    format: int = FORMAT
    rollout: Rollout


def files_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the relative name and the content of each file under a folder."""
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield path.relative_to(folder).as_posix(), path.read_bytes()


def pooled_frame(state: Path, image: bytes) -> Path:
    """Return the path of the one file to which all frames with this content are hard links."""
    checksum = hashlib.sha256(image).hexdigest()
    return state / f"frames/{checksum[:2]}/{checksum[2:32]}.png"


class Store:
    """The rollout folders under a campaign's state folder."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self.drafts = state / "live" / "episodes"

    def require_disk_space(self) -> None:
        """Raise DiskError if the disk of the state, or that of the rollouts, is nearly full."""
        require_disk_space(self.state)
        require_disk_space(self.state / "rollouts")

    def place_for(self, key: RolloutKey) -> str:
        """Return a rollout's relative path. Each repeat of a harness is one result root, as tools expect."""
        repeat = f"{key.setting[:8]}-{key.epoch}-{key.draw}-{key.repeat}"
        root = f"rollouts/{'branches' if key.is_branch else key.split}/{key.harness[:12]}/{repeat}"
        taken = self._read_receipt(usual := f"{root}/{key.domain}/{key.task_id}")
        # An edited task keeps its name, and its earlier runs keep their folders.
        return usual if taken is None or taken.id == key.id else f"{root}-{key.id}/{key.domain}/{key.task_id}"

    def find(self, key: RolloutKey) -> Rollout | None:
        return self._read_receipt(self.place_for(key))

    def rollouts(self) -> Iterator[Rollout]:
        """Yield every stored episode, whether or not the ledger has it."""
        for receipt in (self.state / "rollouts").rglob(RECEIPT):
            if rollout := self._read_receipt(receipt.parent.relative_to(self.state).as_posix()):
                yield rollout

    def take_in(self, rollout: Rollout, files: Iterable[tuple[str, bytes]]) -> Rollout:
        """Store an episode that was played elsewhere. Of two with one key, the first stays."""
        if earlier := self.find(rollout):
            return earlier
        rollout, draft = rollout.model_copy(update={"path": self.place_for(rollout)}), PartialRollout(self)
        try:
            for name, content in files:
                if Path(name).is_absolute() or ".." in Path(name).parts:
                    raise HarvestError(f"A rollout's file is named {name!r}, which is outside its folder.")
                (draft.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (draft.write_frame if name.endswith(".png") else draft.write)(name, content)
            draft.publish(rollout)
        finally:
            draft.discard()
        return rollout

    def discard_drafts(self) -> None:
        """Remove unfinished folders, after waiting for workers of a killed campaign that still store one."""
        end = time.monotonic() + MAX_WAIT_SECONDS
        while any(map(_is_locked, self.drafts.glob("*"))) and time.monotonic() < end:
            time.sleep(0.05)
        shutil.rmtree(self.drafts, ignore_errors=True)

    def _read_receipt(self, place: str) -> Rollout | None:
        path = self.state / place / RECEIPT
        try:
            document = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):  # a power cut can leave it empty
            return None
        if document["format"] > FORMAT:
            raise NewerFormatError(path)
        return Receipt.model_validate(document).rollout


def _is_locked(draft: Path) -> bool:
    try:
        with contextlib.ExitStack() as stack:
            _lock_folder(draft, stack)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _lock_folder(draft: Path, stack: contextlib.ExitStack) -> None:
    stack.callback(os.close, descriptor := os.open(draft, os.O_RDONLY))
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _copy_and_flush(source: str, target: str) -> None:
    with Path(shutil.copyfile(source, target)).open("rb+", buffering=0) as file:
        os.fsync(file.fileno())


class PartialRollout:
    """A rollout's draft folder, which `publish` moves into the store in one step."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.folder = store.drafts / uuid.uuid4().hex
        self.folder.mkdir(parents=True)
        self._folder_lock = contextlib.ExitStack()
        with contextlib.suppress(OSError):  # not every file system locks folders
            _lock_folder(self.folder, self._folder_lock)
        self._unsynced: list[str] = []
        self._new_frames: dict[Path, Path] = {}

    def publish(self, rollout: Rollout) -> None:
        """Flush the files, pool the frames and then move in, so a power cut leaves no record of lost data."""
        self.write(RECEIPT, Receipt(rollout=rollout).model_dump_json().encode())
        for name in self._unsynced:
            with (self.folder / name).open("rb+", buffering=0) as file:
                os.fsync(file.fileno())
        for pooled, frame in self._new_frames.items():
            with contextlib.suppress(OSError):
                pooled.parent.mkdir(parents=True, exist_ok=True)
                os.link(frame, pooled)
        target = self._store.state / rollout.path
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and self._store.find(rollout) is None:
            shutil.rmtree(target)
        try:
            self.folder.rename(target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # The rollouts are on another disk. The copy's name is fixed, so a retry clears what a kill left.
            shutil.rmtree(copy := target.with_name(f".{target.name}.partial"), ignore_errors=True)
            shutil.copytree(self.folder, copy, copy_function=_copy_and_flush).rename(target)
            self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self._folder_lock.close()

    def write(self, name: str, content: bytes) -> None:
        with (self.folder / name).open("wb") as file:
            file.write(content)
            file.flush()
            if sys.platform == "linux":  # starts the write to disk, so that `publish` has little to wait for
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self._unsynced.append(name)

    def write_frame(self, name: str, image: bytes) -> None:
        """Write a frame, as a hard link to an identical one where the file system allows it."""
        pooled = pooled_frame(self._store.state, image)
        try:
            os.link(self._new_frames.get(pooled, pooled), self.folder / name)
        except OSError:
            self.write(name, image)
            self._new_frames[pooled] = self.folder / name
        else:
            if (self.folder / name).read_bytes() != image:  # damaged: this mends it in earlier rollouts too
                self.write(name, image)


keep_old_names(__name__)
