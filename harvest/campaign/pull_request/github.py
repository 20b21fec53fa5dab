"""Lists, opens, updates and closes pull requests, and reads their comments, through GitHub's REST API."""

import os
import re
import subprocess
from functools import partial
from itertools import count
from typing import NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError

from harvest.errors import HarvestError, InputError, TransientError
from harvest.retries import with_retries
from harvest_core.files import decode

T = TypeVar("T")

CALL_SECONDS = 60
PAGE = 100
_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+/|[:/])([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_ADVICE = {
    401: "Check the token in GH_TOKEN or GITHUB_TOKEN, or else `gh auth status`.",
    403: "Grant `pull-requests: write`, and turn on Settings > Actions > General > "
    '"Allow GitHub Actions to create and approve pull requests".',
    404: "Check the repository's name, which --github sets, and that the token can see it.",
}


class PullRequest(BaseModel):
    """The fields that Harvest reads from GitHub's record of a pull request."""

    number: int
    state: str
    html_url: str
    title: str
    body: str | None
    merged_at: str | None = None


class Comment(NamedTuple):
    author: str
    text: str


class _User(BaseModel):
    login: str
    type: str = "User"


class _Comment(BaseModel):
    """A comment on a request or on one of its lines, or a review. A deleted account leaves no user."""

    user: _User | None
    body: str | None
    state: str | None = None
    created_at: str | None = None
    submitted_at: str | None = None


class _Permission(BaseModel):
    permission: str


class _NotFoundError(HarvestError):
    """GitHub answered 404."""


class GitHub:
    """A client for the pull requests of one repository, on github.com or an Enterprise server."""

    def __init__(self, remote_url: str, name: str | None) -> None:
        hosted = None if remote_url.startswith((".", "/")) else _REMOTE.fullmatch(remote_url)
        self._name = name or (hosted[2] if hosted else os.environ.get("GITHUB_REPOSITORY", ""))
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", self._name):
            raise InputError("The repository's name is unknown. Give --github OWNER/NAME, or --no-push.")
        self._api, self._token = find_api_and_token(hosted[1].removeprefix("ssh.") if hosted else "")

    def list_pull_requests(self, branch: str, base: str) -> list[PullRequest]:
        """Return the pull requests from the branch, open or not, newest first."""
        owner = self._name.partition("/")[0]
        query = urlencode({"head": f"{owner}:{branch}", "base": base, "state": "all", "per_page": PAGE})
        return with_retries(partial(self._send, list[PullRequest], "GET", f"pulls?{query}"), "GitHub")

    def create(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Open a pull request. It is not retried: the first try may have arrived, and a rerun finds it."""
        return self._send(PullRequest, "POST", "pulls", head=branch, base=base, title=title, body=body)

    def update(self, request: PullRequest, title: str, body: str) -> bool:
        """Set a pull request's title and body, and return whether either changed."""
        if differs := (request.title, request.body) != (title, body):
            route = f"pulls/{request.number}"
            with_retries(partial(self._send, PullRequest, "PATCH", route, title=title, body=body), "GitHub")
        return differs

    def close(self, request: PullRequest, body: str) -> None:
        route = f"pulls/{request.number}"
        with_retries(partial(self._send, PullRequest, "PATCH", route, state="closed", body=body), "GitHub")

    def comments_of_writers(self, request: PullRequest) -> list[Comment]:
        """Return what people with write access said on a request, the latest first.

        Anyone may comment on a public repository, and these words go to the model that writes patches.
        """
        found: list[_Comment] = []
        for route in ("issues/{}/comments", "pulls/{}/reviews", "pulls/{}/comments"):
            for page in count(1):
                address = f"{route.format(request.number)}?per_page={PAGE}&page={page}"
                found += (
                    listed := with_retries(partial(self._send, list[_Comment], "GET", address), "GitHub")
                )
                if len(listed) < PAGE:
                    break
        found.sort(key=lambda each: each.created_at or each.submitted_at or "", reverse=True)
        said = [
            Comment(each.user.login, each.body.strip())
            for each in found
            if each.user and each.user.type == "User" and each.body and each.state != "PENDING"
        ]
        writers = set(filter(self._may_write, {comment.author for comment in said}))
        return [comment for comment in said if comment.author in writers]

    def _may_write(self, login: str) -> bool:
        """Ask for a person's access. A comment's `author_association` counts members who can only read."""
        route = f"collaborators/{quote(login, safe='')}/permission"
        try:
            answer = with_retries(partial(self._send, _Permission, "GET", route), "GitHub")
        except _NotFoundError:
            return False
        return answer.permission in ("admin", "write")  # the role "maintain" is given as "write"

    def _send(self, answer_type: type[T], method: str, route: str, **fields: str) -> T:
        path = f"repos/{self._name}/{route}"
        headers = {"Accept": "application/vnd.github+json", "Authorization": f"Bearer {self._token}"}
        try:
            # A renamed repository redirects. The token follows a redirect only within the same server.
            with httpx2.Client(headers=headers, timeout=CALL_SECONDS, follow_redirects=True) as client:
                response = client.request(method, f"{self._api}/{path}", json=fields or None)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise TransientError(f"Cannot reach {self._api}: {error}. Running again is safe.") from None
        if not response.is_success:
            status = response.status_code
            kind: type[HarvestError] = TransientError if status >= 500 or status == 429 else HarvestError
            kind = _NotFoundError if status == 404 else kind
            advice = _ADVICE.get(status, "Running again is safe.")
            raise kind(f"GitHub answered {status} to {method} {path}: {response.text[:500]}\n{advice}")
        try:
            return TypeAdapter(answer_type).validate_json(response.content)
        except ValidationError:
            raise HarvestError(
                f"{self._api} does not answer as GitHub does: {response.text[:200]!r}. Check GITHUB_API_URL."
            ) from None


def find_api_and_token(host: str) -> tuple[str, str]:
    """Return the API's address for a remote's host, and a token from the environment or else from `gh`."""
    api = os.environ.get("GITHUB_API_URL", "").rstrip("/")
    if token := (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip():
        # This token names no host, so it goes to none that the user did not name.
        api = api or ("https://api.github.com" if host == "github.com" else "")
    elif not (token := host and _token_from_gh(host)):
        raise InputError("No GitHub token was found. Set GH_TOKEN, run `gh auth login`, or use --no-push.")
    elif urlsplit(api).hostname not in (host, f"api.{host}"):  # gh's token is for this host alone
        in_cloud = host == "github.com" or host.endswith(".ghe.com")
        api = f"https://api.{host}" if in_cloud else f"https://{host}/api/v3"
    if not (token.isascii() and token.isprintable()):
        raise InputError("GH_TOKEN or GITHUB_TOKEN holds something other than a token. Set it again.")
    on_loopback = api.startswith("http://") and urlsplit(api).hostname == "127.0.0.1"
    if not (api.startswith("https://") or on_loopback):
        raise InputError(
            "The remote is not on github.com, or GITHUB_API_URL is not an https address. Set that "
            "variable to your server's API, or use --no-push."
        )
    return api, token


def _token_from_gh(host: str) -> str:
    """Return the token of `gh`'s login on a host, or "" if there is no such login or no `gh`."""
    command = ["gh", "auth", "token", f"--hostname={host}"]
    try:
        printed = subprocess.run(command, capture_output=True, check=True, timeout=CALL_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    return decode(printed, "replace").strip()
