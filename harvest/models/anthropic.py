"""`anthropic:NAME`: Claude, or any server of the Messages API."""

from typing import Any
from urllib.parse import quote

from harvest.models.dialects import Dialect
from harvest.models.dialects.messages import Messages
from harvest.models.http_provider import HttpProvider


class AnthropicModel(HttpProvider):
    provider = "anthropic"
    prefix = "/v1"

    @property
    def sdk(self) -> Any:
        import anthropic

        return anthropic

    @property
    def dialect(self) -> Dialect:
        return Messages()

    def speaks(self, dialect: Dialect) -> bool:
        return isinstance(dialect, Messages)

    def fingerprint(self) -> str:
        """The model that an alias stands for."""
        return str(self._look_up(f"/models/{quote(self.name, safe='')}").get("id", self.name))
