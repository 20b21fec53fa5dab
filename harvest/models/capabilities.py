"""Optional protocols by which a provider tells the gateway what more it can do."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from harvest.models.chat import Decoding, Reply
from harvest.models.dialects import Dialect, Json


@runtime_checkable
class PassThroughModel(Protocol):
    """A model that takes a harness's request untranslated, so that tools and output formats reach it."""

    def speaks(self, dialect: Dialect) -> bool:
        """Return whether the model takes requests in this chat API."""

    def pin_settings(self, dialect: Dialect, request: Json, decoding: Decoding) -> Json:
        """Return the request with this model's name and the given decoding in place of its own."""

    def send(self, dialect: Dialect, request: Json, headers: Mapping[str, str], seconds: float) -> Reply:
        """Send a pinned request once. The harness gets the reply's `body`."""


@runtime_checkable
class ChatOrRankingModel(Protocol):
    """A model class that has both `chat` and `rank`, though some of the weights it loads cannot rank."""

    @property
    def only_chats(self) -> bool:
        """Whether the gateway must ask for rankings through `chat`."""
