"""A worker's side of the gateway: it admits an episode and reads what the episode used."""

import http.client
import secrets
import socket

from pydantic import ConfigDict, TypeAdapter

from gaft import Action, Exchange
from harvest.errors import ModelError
from harvest_core.records import FrozenModel
from ledger.records import Usage

_EXCHANGES = TypeAdapter(list[Exchange])


class GatewayAddress(FrozenModel):
    socket: str
    token: str


class EpisodeRegistration(FrozenModel):
    key: str
    seed: str = ""
    max_calls: int = 0
    keep_exchanges: bool = False


class EpisodeUsage(FrozenModel):
    usage: Usage
    fault: str | None
    waited_seconds: float
    """Time spent on the backbone, which no deadline counts."""
    busy: bool
    """Whether a call is still in flight."""


class LiveStep(FrozenModel):
    """A step of a judged episode, on its way to the judge. It holds no word of the harness's."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    rollout: str
    number: int
    """Executed actions count from 1. Step 0 is the first screen alone."""
    screenshot: bytes
    action: str = ""
    actions: tuple[Action, ...] | None = None
    refused: bool = False


class GatewayClient:
    """One key for one worker, as a harness may read its key once, on import."""

    def __init__(self, gateway: GatewayAddress) -> None:
        self.gateway = gateway
        self.key = f"harvest-{secrets.token_hex(16)}"

    def begin(self, seed: str, max_calls: int, *, keep_exchanges: bool = False) -> None:
        self._post("/begin", seed, max_calls, keep_exchanges)

    def take_exchanges(self) -> list[Exchange]:
        """The model calls that have ended since it was last asked."""
        return _EXCHANGES.validate_json(
            self._send("/exchanges", EpisodeRegistration(key=self.key).model_dump_json())
        )

    def read(self) -> EpisodeUsage:
        return self._post("/read")

    def settle(self) -> EpisodeUsage:
        """Waits for the calls in flight, which the gateway's deadline ends."""
        return self._post("/settle")

    def end(self) -> EpisodeUsage:
        return self._post("/end")

    def tell(self, step: str) -> None:
        """Pass a step of a judged episode to the coordinator."""
        self._send("/step", step)

    def _post(
        self, path: str, seed: str = "", max_calls: int = 0, keep_exchanges: bool = False
    ) -> EpisodeUsage:
        admission = EpisodeRegistration(
            key=self.key, seed=seed, max_calls=max_calls, keep_exchanges=keep_exchanges
        )
        return EpisodeUsage.model_validate_json(self._send(path, admission.model_dump_json()))

    def _send(self, path: str, body: str) -> bytes:
        connection = http.client.HTTPConnection("gateway")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            connection.sock.connect(self.gateway.socket)
            connection.request("POST", path, body.encode(), {"Authorization": f"Bearer {self.gateway.token}"})
            return connection.getresponse().read()
        except (OSError, http.client.HTTPException) as error:
            raise ModelError(f"The gateway did not answer: {error}") from error
        finally:
            connection.close()
