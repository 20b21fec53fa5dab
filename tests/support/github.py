"""A checkout with a bare remote, and a loopback stand-in for GitHub's pull request API."""

import contextlib
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "stand-in-token"
PULLS = "/repos/acme/agent/pulls"


def git(folder, *arguments):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    command = ["git", "-C", str(folder), *identity, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def publish(checkout, remote):
    """Commit the folder, and push it to a new bare remote."""
    git(checkout, "init", "--bare", "--initial-branch=main", remote)
    git(checkout, "init", "--initial-branch=main")
    (checkout / ".gitignore").write_text("state/\n")
    git(checkout, "remote", "add", "origin", remote)
    return commit(checkout, "Begin")


def commit(checkout, message, branch="main"):
    git(checkout, "add", "--all")
    git(checkout, "commit", "-m", message)
    git(checkout, "push", "origin", f"HEAD:{branch}")
    return git(checkout, "rev-parse", "HEAD")


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        fields = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.calls.append(self.command)
        status, reply = self.decide(urlsplit(self.path), fields)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = answer  # noqa: N815

    def decide(self, url, fields):
        pulls, refusals = self.server.pulls, self.server.refusals.get(self.command)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if refusals:
            return refusals.pop(0), {"message": "Refused"}
        if found := re.fullmatch(r"/repos/acme/agent/collaborators/(\w+)/permission", url.path):
            access = self.server.access.get(found[1])
            return (200, {"permission": access}) if access else (404, {"message": "Not a user"})
        if found := re.fullmatch(r"/repos/acme/agent/(\w+/\d+/\w+)", url.path):
            query = dict(parse_qsl(url.query))
            size, page = int(query["per_page"]), int(query["page"])
            return 200, self.server.comments.get(found[1], [])[(page - 1) * size : page * size]
        if not url.path.startswith(PULLS):
            return 404, {"message": "Not Found"}
        if self.command == "GET":
            query = dict(parse_qsl(url.query))
            ours = [p for p in pulls if (f"acme:{p['head']}", p["base"]) == (query["head"], query["base"])]
            return 200, [p for p in reversed(ours) if query["state"] in ("all", p["state"])]
        if len(fields["body"]) > 65_536:
            return 422, {"message": "Body is too long"}
        if self.command == "PATCH":
            (pull := pulls[int(url.path.rpartition("/")[2]) - 1]).update(fields)
            return 200, pull
        pushed = git(self.server.remote, "branch", "--list", fields["head"])
        if not pushed or any(p["head"] == fields["head"] and p["state"] == "open" for p in pulls):
            return 422, {"message": "Validation Failed"}
        number = len(pulls) + 1
        pulls.append(fields | {"number": number, "state": "open", "html_url": f"{self.server.url}/{number}"})
        return 201, pulls[-1]

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve_github(remote):
    """`refusals` maps a method to the statuses with which its next calls are answered.

    `comments` maps a route such as "issues/1/comments" to its entries, and `access` a login to its role.
    """
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.remote, server.pulls, server.calls, server.refusals = remote, [], [], {}
        server.comments, server.access = {}, {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.variables = {
            "GITHUB_API_URL": server.url,
            "GITHUB_REPOSITORY": "acme/agent",
            "GH_TOKEN": TOKEN,
            "no_proxy": "*",
        }
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
