"""`openai:NAME`: OpenAI through Responses, and other servers through Chat Completions."""

from urllib.parse import urlsplit

from harvest.models.chat import Decoding
from harvest.models.dialects import Dialect, Json
from harvest.models.dialects.completions import Completions
from harvest.models.dialects.responses import Responses
from harvest.models.http_provider import HttpProvider
from harvest.records import digest


class OpenAIModel(HttpProvider):
    """A model that is called through OpenAI's SDK."""

    provider = "openai"

    @property
    def dialect(self) -> Dialect:
        api = self._settings.api or ("responses" if self._is_openai else "chat")
        return Responses() if api == "responses" else Completions()

    def speaks(self, dialect: Dialect) -> bool:
        return isinstance(dialect, Completions) or (
            isinstance(dialect, Responses) and self._settings.api != "chat"
        )

    def pin_settings(self, dialect: Dialect, request: Json, decoding: Decoding) -> Json:
        request = super().pin_settings(dialect, request, decoding)
        if self._is_openai:
            if "max_tokens" in request:
                request["max_completion_tokens"] = request.pop("max_tokens")
            if request.get("temperature") == 1:  # the default, and reasoning models refuse the setting
                del request["temperature"]
            request.pop("seed", None)
            request["prompt_cache_key"] = digest(
                request.get("instructions") or request.get("messages", [])[:1]
            )
        return request

    def fingerprint(self) -> str:
        """Return the weights' name, as vLLM lists it. llama.cpp serves its one model under any name."""
        listed = [model for model in self._get_json("/models").get("data") or [] if isinstance(model, dict)]
        served = [model for model in listed if model.get("id") == self.name] or listed
        if len(served) != 1:
            return self.name
        return str(served[0].get("root") or served[0].get("id"))

    @property
    def _is_openai(self) -> bool:
        host = urlsplit(self._base_url or "").hostname
        return host is None or host.endswith((".openai.com", ".openai.azure.com"))
