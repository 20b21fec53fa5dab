"""Files that a task brings with it."""

import base64
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from harvest.envs.options import RelativePath, exactly_one
from harvest.errors import InputError
from harvest_core.records import FrozenModel

MAX_FIXTURE_BYTES = 16 * 2**20
SheetName = Annotated[str, Field(pattern=r"^[^\\/*?:\[\]]{1,31}$")]
Cell = str | int | float


class Fixture(FrozenModel):
    text: str | None = None
    sheets: dict[SheetName, list[list[Cell]]] | None = Field(default=None, min_length=1)
    source: RelativePath | None = None
    """A file beside the task's own. Reading the task turns it into `base64`, so a task travels whole."""
    base64: str | None = Field(
        default=None, pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$"
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"text": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        exactly_one(self, "text", "sheets", "source", "base64")
        return self


def embedded(fixture: Fixture, task: Path) -> Fixture:
    if fixture.source is None:
        return fixture
    source = task.parent / fixture.source
    if not source.is_file() or source.stat().st_size > MAX_FIXTURE_BYTES:
        raise InputError(f"{task} needs {source} to be a file of at most 16 MB. Add it, or correct the name.")
    return Fixture(base64=base64.b64encode(source.read_bytes()).decode())
