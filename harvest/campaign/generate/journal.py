"""The model's replies and what came of them, kept so that an interrupted generation resumes."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harvest.campaign.generate.review import Outcome
from harvest.models.chat import Image, StrictSchema
from harvest.validation import validate_document
from harvest_core.files import read_json, require_format, write_atomically, write_json
from harvest_core.records import FrozenModel

FORMAT = 1
MAX_BYTES = 2**28
Part = str | Image


class TrialRequest(StrictSchema):
    """Steps to try from a fresh starting state."""

    toml: str
    screenshot: bool


class TaskProposal(StrictSchema):
    """A task file, to be saved as DOMAIN/NAME.toml."""

    domain: str
    name: str
    toml: str


class GeneratorReply(StrictSchema):
    """One turn's work. Any of the lists may be empty."""

    notes: str
    queries: list[str]
    trials: list[TrialRequest]
    proposals: list[TaskProposal]
    finished: bool


class StoredImage(FrozenModel):
    file: str


class Turn(BaseModel):
    reply: GeneratorReply
    kinds_wanted: int
    outcomes: list[Outcome] = []
    shown: list[str | StoredImage] | None = None
    """What the model is told in return. None until all of the reply has been carried out."""


class JournalFile(BaseModel):
    format: Literal[1] = 1
    opening: list[str | StoredImage] = []
    turns: list[Turn] = []


class Journal:
    """The ledger's stored replies are not enough to resume from, as a page seldom looks the same twice."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "journal.json"
        self.content = JournalFile()
        if self._path.exists():
            document = read_json(self._path, f"Delete {folder} to start again.", MAX_BYTES)
            require_format(document, self._path, FORMAT)
            self.content = validate_document(JournalFile, document, str(self._path))

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for turn in self.content.turns for outcome in turn.outcomes]

    def save(self) -> None:
        write_json(self._path, self.content.model_dump(mode="json"))

    def store(self, parts: list[Part]) -> list[str | StoredImage]:
        return [part if isinstance(part, str) else self._store_image(part) for part in parts]

    def load(self, parts: list[str | StoredImage]) -> list[Part]:
        return [p if isinstance(p, str) else Image((self._folder / p.file).read_bytes()) for p in parts]

    def _store_image(self, image: Image) -> StoredImage:
        write_atomically(
            self._folder / (name := f"{hashlib.sha256(image.data).hexdigest()[:20]}.png"), image.data
        )
        return StoredImage(file=name)
