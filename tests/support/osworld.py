"""A loopback stand-in for the server inside OSWorld's virtual machine. The machine is the local desktop."""

import contextlib
import json
import os
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harvest.envs.desktop.environment import DesktopEnvironment
from harvest.records import Task

PACKAGES = os.environ.get("HARVEST_TEST_OSWORLD", "")
needs_osworld = pytest.mark.skipif(not PACKAGES, reason="needs the desktop-env package: run `nox -s osworld`")

SETTING = "grep -c show-line-numbers=true .config/glib-2.0/settings/keyfile"
TASKS = {
    "line-numbers": {
        "instruction": "Show line numbers in the editor.",
        "config": [{"type": "launch", "parameters": {"command": ["mousepad"]}}],
        "evaluator": {
            "func": "exact_match",
            "result": {"type": "vm_command_line", "command": SETTING, "shell": True},
            "expected": {"type": "rule", "rules": {"expected": "1\n"}},
        },
    },
    "impossible": {"instruction": "Turn on Bluetooth.", "evaluator": {"func": "infeasible"}},
}
BLANK = Task("blank", "none", "", False, {"format": 1, "request": "None.", "feasible": False})


class Machine(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.desktop = DesktopEnvironment({"width": 800, "height": 600})
        self.events, self.broken = [], set()

    def answer(self, path, body):
        desktop = self.desktop
        match path.strip("/").split("/"):
            case ["provider", event]:
                self.events.append(event)
                if event == "stop":
                    desktop.close()
                elif event == "start":
                    desktop.start_task(BLANK)
            case ["screenshot"]:
                return desktop.observe().screenshot
            case ["accessibility"]:
                return {"AT": desktop.observe().accessibility_tree}
            case ["setup", "launch"]:
                desktop._call("open", command=body["command"], window="")
            case ["execute"]:
                command = body["command"] if body["shell"] else shlex.join(["python3", *body["command"][1:]])
                result = desktop.run_script("bash", command)
                desktop.act("")
                return {"status": "success", **vars(result)}
            case ["run_bash_script"]:
                return {"status": "success", **vars(desktop.run_script("bash", body["script"]))}
            case ["run_python"]:
                result = desktop.run_script("python", body["code"])
                status = "error" if result.returncode else "success"
                return {"status": status, "output": result.output, "error": result.error}
        return {}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        broken = self.path in self.server.broken
        answer = {} if broken else self.server.answer(self.path, body)
        self.send_response(500 if broken else 200)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_GET = do_POST = respond  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def stand_in(folder):
    """Yields the server, and the options that lead the adapter to it."""
    examples = folder / "evaluation_examples/examples/os"
    examples.mkdir(parents=True)
    for name, task in TASKS.items():
        (examples / f"{name}.json").write_text(json.dumps({"id": name, **task}))
    with Machine() as machine, contextlib.closing(machine.desktop):
        starter = Path(__file__).with_name("osworld_python.py")
        command = shlex.join([sys.executable, "-S", str(starter), PACKAGES, str(machine.server_port)])
        (python := folder / "python").write_text(f'#!/bin/sh\nno_proxy="*" exec {command} "$@"\n')
        python.chmod(0o755)
        threading.Thread(target=machine.serve_forever, daemon=True).start()
        waits = dict.fromkeys(("pause_seconds", "after_reset_seconds", "before_evaluation_seconds"), 0)
        settings = {"provider_name": "docker", "require_a11y_tree": True}
        try:
            yield machine, {"python": str(python), "checkout": str(folder), "desktop_env": settings, **waits}
        finally:
            machine.shutdown()
