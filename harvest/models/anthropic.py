"""`anthropic:NAME`: Claude, or any server of the Messages API."""

from urllib.parse import quote

from harvest.models.dialects import Dialect
from harvest.models.dialects.messages import Messages
from harvest.models.http_provider import HttpProvider


class AnthropicModel(HttpProvider):
    """A model that is called through Anthropic's SDK."""

    provider = "anthropic"
    prefix = "/v1"

    @property
    def dialect(self) -> Dialect:
        return Messages()

    def speaks(self, dialect: Dialect) -> bool:
        return isinstance(dialect, Messages)

    def fingerprint(self) -> str:
        """Return the id of the model that the name is an alias for."""
        return str(self._get_json(f"/models/{quote(self.name, safe='')}").get("id", self.name))
