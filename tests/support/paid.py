"""Campaigns whose backbone and four roles are models on a loopback server, which counts what it sold."""

import contextlib
import json
import re
import threading
import time
from collections import Counter
from http.server import ThreadingHTTPServer

from harvest.models.chat import ChatMessage, Conversation
from harvest.rollout.health.model_check import PROMPT
from support import scripted_roles as roles
from support.campaigns import make_campaign
from support.scripted import call, turn, words
from support.services import Fails, Handler, Says


def backbone(conversation):
    query, _, options = words(conversation.turns[0]).rpartition("Options:\n")
    wanted = set(re.findall(r"\w+", query.lower()))
    shared = [len(wanted & set(re.findall(r"[a-z]\w*", line.lower()))) for line in options.splitlines()]
    return shared.index(max(shared)) + 1


def engineer(conversation):
    if "RegisterPlan" in conversation.system:
        tasks = sorted(set(re.findall(r"switch\w?-\d+", words(conversation.turns[0]))))
        return turn(roles.plan("Remember actions", tasks))
    if not any('"edit"' in words(each) for each in conversation.turns if each.speaker == "assistant"):
        return turn(
            roles.edit(roles.RANKING, roles.SKIP + roles.RANKING),
            roles.edit(roles.RESET, "self.done = []"),
            roles.edit("        return best.description", roles.REMEMBER),
        )
    return turn(roles.edit("remembers nothing", "remembers its actions", "HARNESS.md"), call("finish"))


MODELS = {
    play.__name__: play for play in (backbone, roles.analyst, roles.clusterer, engineer, roles.validator)
}


def read_conversation(request):
    def text(message):
        content = message["content"]
        return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)

    system, *turns = request["messages"]
    return Conversation(text(system), tuple(ChatMessage(each["role"], (text(each),)) for each in turns))


class _Counting(Handler):
    def do_POST(self):  # noqa: N802
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        if server.down(model := request["model"]):
            return self.send(503, Fails(503).body)
        if PROMPT in body.decode():
            return self.send(200, json.dumps(Says("OK").body(self.path)))
        with server.lock:
            server.sold[model] += 1
        time.sleep(server.role_seconds * (model != "backbone"))
        answer = MODELS[model](read_conversation(request))
        return self.send(200, json.dumps(Says(json.dumps(answer)).body(self.path)))


@contextlib.contextmanager
def serving(role_seconds=0):
    """`down` says, of each request's model, whether it fails. `sold` counts the others."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Counting) as server:
        server.sold, server.lock, server.role_seconds = Counter(), threading.Lock(), role_seconds
        server.down, server.handle_error = lambda model: False, lambda *_: None
        server.pages = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def paid_campaign(folder, server, workers=1, environment="support.logged.LoggingPanel"):
    url = f"http://127.0.0.1:{server.server_port}/v1"
    return make_campaign(
        folder,
        backbone={"model": "openai:backbone"},
        environment={"kind": environment},
        search={"gate": "staged", "rounds": 1},
        rollouts={"workers": workers, "deadline_seconds": 600},
        roles={role: f"openai:{role}" for role in roles.ROLES},
        sandbox={"allow_unconfined": True},
        **{f'models."openai:{model}"': {"base_url": url} for model in MODELS},
        **{f'prices."openai:{model}"': {"input": 1, "output": 1} for model in MODELS},
    )
