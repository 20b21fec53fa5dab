"""The gateway without a model: it registers episodes, records their calls, and answers from recordings."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable
from http import HTTPStatus

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from gaft import Exchange
from harvest.masking import Masker
from harvest.models.dialects import parse_arguments
from harvest.process.scratch import temporary_folder
from harvest.records import to_valid_utf8
from harvest.rollout.gateway.client import EpisodeRegistration, GatewayAddress, GatewayClient, RecordedCall
from harvest.rollout.gateway.metering import EpisodeMeter, HarnessRequest
from harvest.serving import HttpServer, content_length, json_response, listen_unix, run_in_thread
from harvest_core.files import decode

MAX_REQUEST_BYTES = 64_000_000


class OfflineGateway(HttpServer):
    """Serves HTTP on a Unix socket. Workers hold its token; a harness holds only its episode's key."""

    def __init__(self, mask: Masker | None = None) -> None:
        """`mask` hides secrets in each request."""
        self._mask = mask or Masker()
        self._meters: dict[str, EpisodeMeter] = {}
        self._folder = temporary_folder()
        path = f"{self._folder.name}/gateway"
        super().__init__(listen_unix(path), self._handle_request, error_response)
        self.address: GatewayAddress = GatewayAddress(socket=path, token=secrets.token_hex(16))

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def client(self) -> GatewayClient:
        """Return a client for episodes in this process, which saves them most of their HTTP requests."""
        return _DirectClient(self.address, self._answer_worker)

    def _answer_live(self, request: HarnessRequest) -> Response:
        """Refuse a request that the recording lacks, and keep its text to show how it differs."""
        request.exchange = Exchange(request.path, decode(request.body, "replace"))
        raise HTTPException(HTTPStatus.FORBIDDEN, "The recorded run did not make this request.")

    async def _handle_request(self, request: Request) -> Response:
        if request.method not in ("GET", "POST"):
            raise HTTPException(HTTPStatus.NOT_IMPLEMENTED, "The gateway serves only GET and POST.")
        path, key, body = request.scope["path"], api_key(request), await read_body(request)
        if secrets.compare_digest(key.encode(), self.address.token.encode()):
            return await run_in_thread(self._answer_worker, path, body)
        if (meter := self._meters.get(key)) is None:
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "Use the key in OPENAI_API_KEY, during an episode.")
        disconnect = asyncio.ensure_future(request.receive())  # after the body, nothing else can come
        betas = request.headers.get("anthropic-beta", "")
        call = HarnessRequest(
            meter, path, body, betas, disconnect.done, request.method, request.headers.keys()
        )
        return await run_in_thread(self._answer_harness, call)

    def _answer_worker(self, path: str, body: bytes) -> Response:
        try:
            registration = EpisodeRegistration.model_validate_json(body)
        except ValidationError as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
        if path == "/begin":
            self._meters[registration.key] = EpisodeMeter(registration)
        meter = self._meters.pop(registration.key) if path == "/end" else self._meters[registration.key]
        if path == "/exchanges":
            return json_response([vars(each) for each in meter.take_exchanges()])
        usage = meter.read_usage(wait_for_calls=path == "/settle", with_calls=path == "/end")
        return json_response(usage.model_dump())

    def _answer_harness(self, request: HarnessRequest) -> Response:
        """Answer from the recording if it has this very request, and else live. Either way, record it."""
        meter, turn = request.meter, request.meter.turn
        request.body = self._mask.in_bytes(request.body)
        asked = repr((request.method, request.path, request.betas)).encode()
        checksum = hashlib.sha256(asked + request.body).hexdigest()[:32]
        if call := meter.reuse_call(checksum):
            if call.exchange:
                request.add_exchange(call.exchange)
            meter.keep_call(call.model_copy(update={"turn": turn, "reused": True}))
            if call.status != HTTPStatus.OK:
                raise HTTPException(call.status, call.body)
            return Response(call.body, media_type=call.media_type)

        def keep(status: int, body: str, media_type: str | None = None) -> None:
            answer = {"status": status, "body": to_valid_utf8(body), "media_type": media_type}
            known = {"turn": turn, "request": checksum, "exchange": request.exchange, "usage": request.usage}
            meter.keep_call(RecordedCall.model_validate(answer | known))

        try:
            response = self._answer_live(request)
        except HTTPException as error:
            keep(error.status_code, error.detail)
            raise
        except Exception as error:  # not the harness's doing, so a crash that follows must not be scored
            raise meter.record_fault("gateway", error) from None
        keep(response.status_code, decode(bytes(response.body)), response.media_type)
        return response


class _DirectClient(GatewayClient):
    def __init__(self, address: GatewayAddress, answer: Callable[[str, bytes], Response]) -> None:
        super().__init__(address)
        self._answer = answer

    def _send(self, path: str, body: bytes) -> bytes:
        return bytes(self._answer(path, body).body)


def api_key(request: Request) -> str:
    """Return the key of a request, whether Anthropic's SDK or OpenAI's sent it."""
    headers = request.headers
    return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")


async def read_body(request: Request) -> bytes:
    if (length := content_length(request)) is None or length > MAX_REQUEST_BYTES:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"Send a Content-Length of at most {MAX_REQUEST_BYTES}.")
    return await request.body()


def error_response(status: int, message: str) -> Response:
    """Return an error that both SDKs can read. They must not retry, as the gateway has done that."""
    own = {"type": "gateway_error", "message": message, "param": None, "code": None}
    # The message may be a provider's whole error, which agents read to recover, as from an overflow.
    response = json_response(parse_arguments(message) or {"type": "error", "error": own}, status)
    response.headers["x-should-retry"] = "false"
    return response
