"""What the gateway and its proxy share: how a request is read, and how an error is worded."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from harvest.serving import content_length, json_response

MAX_REQUEST_BYTES = 64_000_000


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
    response = json_response(
        {"type": "error", "error": {"type": "gateway_error", "message": message}}, status
    )
    response.headers["x-should-retry"] = "false"
    return response
