"""A worker's side of the gateway: it registers an episode, and reads what the episode has used."""

import http.client
import secrets
import socket

from pydantic import TypeAdapter

from gaft import Exchange
from harvest.errors import ModelError
from harvest_core.records import FrozenModel
from ledger.records import Usage

_EXCHANGES = TypeAdapter(list[Exchange])


class GatewayAddress(FrozenModel):
    """Where the gateway listens, and the token that lets a worker register episodes."""

    socket: str
    token: str


class RecordedCall(FrozenModel):
    """A harness's request to the gateway, as a checksum, and the answer that it got."""

    turn: int
    request: str
    status: int
    body: str
    media_type: str | None
    exchange: Exchange | None
    """Without the request's text, which is stored with the run."""
    usage: Usage
    reused: bool = False
    """Whether the answer came from an earlier run's recording."""


class EpisodeRegistration(FrozenModel):
    """The body of a worker's request. Only `/begin` reads more than the harness's `key`."""

    key: str
    rollout_id: str = ""
    """It also seeds the episode's sampling."""
    max_calls: int = 0
    keep_exchanges: bool = False
    recorded: tuple[RecordedCall, ...] = ()
    """Each answers one request that is the same as its own, in place of the model."""


class EpisodeUsage(FrozenModel):
    """What an episode's model calls have used so far, and whether one of them met a fault."""

    usage: Usage
    fault: str | None
    waited_seconds: float
    """Time spent on the backbone, which no deadline counts."""
    call_in_flight: bool
    reused: Usage = Usage()
    """The part of `usage` that came from a recording."""
    left_recording: bool = False
    """Whether it has made a request that its recording lacks."""
    lost_context: bool = False
    """Whether a new request named a reply from the recording, which the provider need not have kept."""
    calls: tuple[RecordedCall, ...] = ()
    """Given only at the episode's end."""


class GatewayClient:
    """Registers one episode at a time. All have one key, as a harness may read its key once, on import."""

    def __init__(self, address: GatewayAddress) -> None:
        self.address = address
        self.key = f"harvest-{secrets.token_hex(16)}"

    def begin(
        self,
        rollout_id: str,
        max_calls: int,
        *,
        keep_exchanges: bool = False,
        recorded: tuple[RecordedCall, ...] = (),
    ) -> None:
        """Make the key valid for an episode."""
        limits = {"max_calls": max_calls, "keep_exchanges": keep_exchanges}
        self._post("/begin", rollout_id=rollout_id, recorded=recorded, **limits)

    def take_exchanges(self) -> list[Exchange]:
        """Return the model calls that have ended since this was last called."""
        return _EXCHANGES.validate_json(self._post("/exchanges"))

    def read_usage(self, *, wait_for_calls: bool = False) -> EpisodeUsage:
        """Return the usage, at once or when no call is in flight, which the model's deadline bounds."""
        return EpisodeUsage.model_validate_json(self._post("/settle" if wait_for_calls else "/read"))

    def end(self) -> EpisodeUsage:
        """Make the key invalid, and return the episode's usage."""
        return EpisodeUsage.model_validate_json(self._post("/end"))

    def _post(self, path: str, **fields: object) -> bytes:
        body = EpisodeRegistration.model_validate({"key": self.key, **fields}).model_dump_json()
        return self._send(path, body.encode())

    def _send(self, path: str, body: bytes) -> bytes:
        # Importing httpx2 for this would make each worker start a third slower.
        connection = http.client.HTTPConnection("gateway")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            connection.sock.connect(self.address.socket)
            connection.request("POST", path, body, {"Authorization": f"Bearer {self.address.token}"})
            answer = (response := connection.getresponse()).read()
        except (OSError, http.client.HTTPException) as error:
            raise ModelError(f"The gateway did not answer: {error}") from error
        finally:
            connection.close()
        if response.status != http.HTTPStatus.OK:
            raise ModelError(f"The gateway refused {path} with HTTP {response.status}: {answer[:500]!r}")
        return answer
