"""The seeking judge's calls that GAFT saves, and the wait that streaming saves.

    python benchmarks/judge_savings.py calls PATH...
    python benchmarks/judge_savings.py wait RUN [--latency 4] [--pace 2] [--concurrency 8]

The model is a stand-in whose Seek concludes at once, so a run costs its steps' calls and two more. `calls`
gives a row for each PATH. `wait` replays one run to `harvest judge --serve`, a step every `pace` seconds,
and again all at its end; the model is a loopback server that takes `latency` seconds a call.
"""

import argparse
import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

from gaft import find_runs
from harvest.judge import Judge
from harvest.judge.verdict import JudgeDesign, Scores
from harvest.models.chat import Image, TextReply

SCORES = dict.fromkeys(Scores.model_fields, 0)
CONCLUSION = {"reason": "", "evidence": [], "verdict": "abstain", "scores": SCORES, "labels": []}
SEEK = json.dumps({"reasoning": "", "looks": [], "conclusion": CONCLUSION})


class Counter:
    def __init__(self):
        self.images = []

    def ask(self, conversation, shape):
        self.images.append(sum(isinstance(part, Image) for part in conversation.turns[0].parts))
        return TextReply(text="A screen.") if shape is TextReply else shape.model_validate_json(SEEK)


def count_calls(arguments):
    print("| Runs | Number | Steps | Calls without GAFT | With | Saved | Most images |\n" + "|---" * 7 + "|")
    for path in arguments.paths:
        runs = [run for run in find_runs(path).runs if run.steps and run.steps[-1].after]
        judge = Judge(JudgeDesign(model="stand-in"), model := Counter(), max_concurrency=1)
        for run in runs:
            judge.judge(replace(run, instruction=run.instruction or "Unknown."))
        steps = [step for run in runs for step in run.steps]
        # Condense alone sends two images, and without GAFT every step with both its frames would need it.
        saved = sum(bool(step.before and step.after) for step in steps) - model.images.count(2)
        made = len(model.images)
        cells = (path.name, len(runs), len(steps), made + saved, made, f"{saved / (made + saved):.0%}")
        print("|", " | ".join(map(str, (*cells, max(model.images)))), "|", flush=True)


class SlowModel(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"data": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(self.server.latency)
        message = {"role": "assistant", "content": SEEK if "response_format" in body else "A screen."}
        self.reply({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    def reply(self, document):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


def wait_after(steps, pace, arguments, model_url):
    """Seconds from the last step to the verdict, on a new server with no stored reply."""

    def send(method, path, **body):
        request = urllib.request.Request(
            f"{url}/v1/episodes/{path}", json.dumps(body).encode(), method=method
        )
        urllib.request.urlopen(request).close()

    def put(name, number, frame, action=""):
        send(
            "PUT",
            f"{name}/steps/{number}",
            screenshot=base64.b64encode(frame.read_bytes()).decode(),
            action=action,
        )

    command = [sys.executable, "-m", "harvest", "judge", "--serve", "--port", "0", "--model", "openai:m"]
    command += ["--price", "0", "0", "--concurrency", str(arguments.concurrency)]
    variables = os.environ | {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "none"}
    quiet = {"env": variables, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with tempfile.TemporaryDirectory() as out, subprocess.Popen([*command, "--out", out], **quiet) as server:
        try:
            url = server.stdout.readline().strip()
            for number, action in enumerate(("", "WAIT")):  # so that imports are not timed
                put("warm", number, steps[number].after, action)
            send("POST", "warm/verdict", instruction="Warm up.", steps=1)
            ended = time.monotonic()
            put("run", 0, steps[0].before)
            for number, step in enumerate(steps, 1):
                if pace:
                    time.sleep(pace)
                    ended = time.monotonic()
                put("run", number, step.after, step.source)
            send("POST", "run/verdict", instruction="Do it.", steps=len(steps))
            return time.monotonic() - ended
        finally:
            server.terminate()


def time_wait(arguments):
    steps = [step for step in find_runs(arguments.paths[0]).runs[0].steps if step.before and step.after]
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowModel) as model:
        model.latency, url = arguments.latency, f"http://127.0.0.1:{model.server_port}/v1"
        threading.Thread(target=model.serve_forever, daemon=True).start()
        for name, pace in (("All at the end", 0), ("Streamed", arguments.pace)):
            waits = sorted(wait_after(steps, pace, arguments, url) for _ in range(arguments.repeats))
            print(
                f"{name}, {len(steps)} steps: {median(waits):.1f} s ({waits[0]:.1f} to {waits[-1]:.1f})",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=("calls", "wait"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--latency", type=float, default=4)
    parser.add_argument("--pace", type=float, default=2)
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    (count_calls if arguments.measure == "calls" else time_wait)(arguments)


if __name__ == "__main__":
    main()
