"""Hosts a harness in its own process. Run by path, under any Python from 3.8, with no other imports.

Usage: shim.py MODULE:NAME GATEWAY_SOCKET confined|open, from the harness's folder. Messages are JSON lines
on the original stdin and stdout, one answer to each. The harness is imported once, and each episode is a
fork, so that it starts clean without paying for the imports again.

Within an episode the harness asks and the worker answers. It asks to have a `prediction` carried out, to run
a `script`, or to `connect` to the browser; and it says that it has `performed` an action there, is `calling`
its model, or has `finished`. Each message says how long it has `waited` since the last.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import functools
import gc
import importlib
import inspect
import json
import os
import random
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from typing import Any

GENERATORS: list[random.Random] = []
WEB_KEYS = ("url", "element_ids", "error", "feedback")
GATEWAY: dict[str, int] = {}
WAITS: dict[str, Any] = {"seconds": 0.0, "skipped": False}


class WorkerChannel:
    """Exchanges JSON lines with the worker. The process exits when the worker says "end" or goes."""

    def __init__(self) -> None:
        self.incoming, self.outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # whatever the harness prints stays out of the conversation
        self._lock = threading.Lock()

    def send(self, **message: Any) -> None:
        self.outgoing.write(json.dumps(message, default=str).encode() + b"\n")
        self.outgoing.flush()

    def receive(self) -> Any:
        message = json.loads(self.incoming.readline() or '{"kind": "end"}')
        if message.get("kind") == "end":
            os._exit(0)
        return message

    def ask(self, **message: Any) -> Any:
        with self._lock:
            waited, WAITS["seconds"] = WAITS["seconds"], 0.0
            self.send(waited=round(waited, 6), **message)
            return self.receive()


class Env:
    """The harness's `env`. All that it does happens in the environment, not here.

    When the episode is over, the process ends inside whichever call it is in.
    """

    def __init__(self, channel: WorkerChannel, max_steps: int) -> None:
        self._channel, self.max_steps = channel, max_steps
        self.controller = self  # as in OSWorld
        self.files: list[str] = []
        self._agent: Any = None
        self._obs: Any = None
        self._address = ""

    def observe(self) -> Any:
        """Return the screen after the last action."""
        if self._obs is None:
            raise RuntimeError("The episode has not begun. Use env inside run().")
        return dict(self._obs, screenshot=base64.b64decode(self._obs["screenshot"]))

    def step(self, action: Any, response: Any = "") -> Any:
        """Have one action carried out, or a list of them as one turn, and return the new observation."""
        actions = [as_text(each) for each in (action if isinstance(action, (list, tuple)) else [action])]
        return self._request_observation(kind="prediction", response=as_text(response), actions=actions)

    def connect(self) -> str:
        """Return the DevTools address of a browser that shows the task's first page."""
        if not self._address:
            self.observe()
            shared = self._channel.ask(kind="connect")
            folder = tempfile.mkdtemp()
            for name, content in shared["files"].items():
                self.files.append(os.path.join(folder, name))  # noqa: PTH118 - pathlib slows forks
                with open(self.files[-1], "wb") as file:  # noqa: PTH123
                    file.write(base64.b64decode(content))
            listener = socket.create_server(("127.0.0.1", 0))
            threading.Thread(target=relay_connections, args=(listener, shared["socket"]), daemon=True).start()
            self._address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            sys.addaudithook(functools.partial(self._announce_model_call, os.getpid()))
        return self._address

    def record(
        self,
        action: Any,
        response: Any = "",
        error: Any = None,
        point: Any = None,
        same_turn: bool = False,
        url: str | None = None,
    ) -> Any:
        """Say that the agent has carried out an action in the browser, and return the new observation."""
        words = {"response": as_text(response), "actions": [as_text(action)], "error": str(error or "")}
        place = point and [float(number) for number in point]
        return self._request_observation(kind="performed", point=place, same_turn=same_turn, url=url, **words)

    def _run_script(self, language: str, /, script: str, *_: Any, **__: Any) -> Any:
        result = self._channel.ask(kind="script", language=language, script=script)
        return dict(result, status="error" if result["returncode"] else "success")

    run_python_script = functools.partialmethod(_run_script, "python")
    run_bash_script = functools.partialmethod(_run_script, "bash")

    def play(self, agent: Any) -> None:
        """Run the episode. A harness must not call this."""
        self._agent = agent
        obs = self._request_observation(kind="ready")
        while callable(getattr(agent, "predict", None)):
            if not obs["url"]:  # a harness may rely on the keys that it has always had here
                obs = {key: value for key, value in obs.items() if key not in WEB_KEYS}
            response, actions = agent.predict(obs["instruction"], obs)
            if not isinstance(actions, (list, tuple)) or not all(isinstance(each, str) for each in actions):
                raise TypeError(
                    f"predict() must return a response and a list of strings, not {actions!r:.200}."
                )
            obs = self.step(actions, response)
        answer = agent.run(obs["instruction"], self)
        if inspect.iscoroutine(answer):
            answer = asyncio.run(answer)
        self._notify_worker("finished", response=answer if isinstance(answer, str) else "")

    def _request_observation(self, **message: Any) -> Any:
        answer = self._channel.ask(**message)
        if answer.get("seed"):
            reseed(answer["seed"])
        self._obs = answer["obs"]
        return self.observe()

    def _notify_worker(self, kind: str, **message: Any) -> None:
        records_steps = bool(getattr(self._agent, "records_steps", False))
        self._channel.ask(kind=kind, records_steps=records_steps, **message)

    def _announce_model_call(self, process: int, event: str, arguments: Any) -> None:
        """Tell the worker of an audit event that opens a model call, which is always a new connection."""
        if event == "socket.connect" and arguments[1][1:2] == (GATEWAY["port"],) and os.getpid() == process:
            self._notify_worker("calling")


def as_text(value: Any) -> str:
    """Return text as it is, and anything else, such as an SDK's tool call, as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value.model_dump() if hasattr(value, "model_dump") else value, default=str)


def relay_connections(listener: socket.socket, path: str) -> None:
    while True:
        threading.Thread(target=relay_bytes, args=(listener.accept()[0], path), daemon=True).start()


def relay_bytes(client: socket.socket, path: str) -> None:
    """Copy bytes between a client and a Unix socket. That always reads, so one thread does both ways."""
    with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.connect(path)
        watched = select.poll()
        watched.register(client, select.POLLIN)
        watched.register(server, select.POLLIN)
        while True:
            if any(descriptor == server.fileno() for descriptor, _ in watched.poll()):
                if not (chunk := server.recv(65536)):
                    return
                client.sendall(chunk)
            elif chunk := client.recv(65536):
                with contextlib.suppress(OSError):  # a refusal may come before the request's end
                    server.sendall(chunk)
            else:
                watched.unregister(client)
                server.shutdown(socket.SHUT_WR)


def start_relay(channel: WorkerChannel, gateway: str) -> int:
    """Fork a process that joins a loopback port to the gateway, and ends us all when the worker goes."""
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        if os.fork():
            return int(listener.getsockname()[1])
        channel.outgoing.close()
        watched = select.poll()
        watched.register(listener, select.POLLIN)
        watched.register(channel.incoming, select.POLLHUP)
        while all(descriptor == listener.fileno() for descriptor, _ in watched.poll()):
            threading.Thread(target=relay_bytes, args=(listener.accept()[0], gateway), daemon=True).start()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    time.sleep(1)
    os.killpg(0, signal.SIGKILL)
    raise SystemExit


def reseed(seed: str) -> None:
    """Seed every random generator, as forks inherit the same ones and would repeat each other."""
    random.seed(seed)
    for generator in GENERATORS:
        generator.seed(random.getrandbits(64))
    for module, function in (("numpy.random", "seed"), ("torch", "manual_seed")):
        if module in sys.modules:
            getattr(sys.modules[module], function)(random.getrandbits(32))


def count_sleeps() -> None:
    """Have `time.sleep` add up the main thread's waits, which are outputs: the screen changes meanwhile."""
    sleep = time.sleep

    @functools.wraps(sleep)
    def counted_sleep(seconds: float) -> None:
        polling = sys._getframe(1).f_globals.get("__name__") == "subprocess"
        if seconds > 0 and not polling and threading.current_thread() is threading.main_thread():
            WAITS["seconds"] += float(seconds)
            seconds = 0 if WAITS["skipped"] else seconds
        sleep(seconds)

    time.sleep = counted_sleep  # type: ignore[assignment]


def count_async_sleeps() -> None:
    """Add up `asyncio.sleep` too, by the timer that it sets."""
    call_later = asyncio.BaseEventLoop.call_later

    def counted_call_later(loop: Any, delay: float, *arguments: Any, **options: Any) -> Any:
        if sys._getframe(1).f_code.co_name == "sleep":
            WAITS["seconds"] += float(delay)
        return call_later(loop, delay, *arguments, **options)

    asyncio.BaseEventLoop.call_later = counted_call_later  # type: ignore[method-assign, assignment]


def warm_up_factory(factory: Any) -> Any:
    """Do once what each fork would repeat, and return a factory that ignores arguments it does not take."""
    "".encode("idna")  # loads the codec that every connection needs
    client = sys.modules.get("urllib.request")
    if client is not None and getattr(client, "_opener", True) is None:
        client.install_opener(client.build_opener())
    wanted = inspect.signature(factory).parameters
    return lambda **offered: factory(**{name: offered[name] for name in offered if name in wanted})


def play_episode(factory: Any, channel: WorkerChannel, begin: Any) -> None:
    """Build the agent, check its methods, and run one episode."""
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = begin["home"]
    reseed(begin["seed"])
    WAITS.update(seconds=0.0, skipped=begin["skip_waits"])
    env = Env(channel, begin["max_steps"])
    agent = factory(model=begin["model"], env=env)
    has = {name for name in ("reset", "predict", "run") if callable(getattr(agent, name, None))}
    if not has & {"predict", "run"}:
        raise TypeError("The harness has no predict() method, and no run(instruction, env).")
    if "predict" in has and "reset" not in has:
        raise TypeError("The harness has no reset() method.")
    if "predict" not in has:
        try:
            inspect.signature(agent.run).bind("", env)
        except TypeError as error:
            raise TypeError(f"The harness's run() must take an instruction and env: {error}.") from None
    if "reset" in has:
        agent.reset()
    env.play(agent)


def report_failure(channel: WorkerChannel) -> None:
    error = traceback.format_exc().replace(sys.path[0] + os.sep, "").replace(__file__, "shim")
    channel.send(kind="failed", error=error)


def process_ids() -> set[str]:
    return {name for name in os.listdir("/proc") if name.isdecimal()}  # noqa: PTH208 - pathlib slows forks


def play_in_fork(factory: Any, channel: WorkerChannel, begin: Any, confined: bool) -> None:
    """Play one episode in a child process, end all that it started, and report to the worker."""
    earlier = process_ids() if confined else set()
    child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            play_episode(factory, channel, begin)
        except BaseException:
            report_failure(channel)
        finally:
            os._exit(0)

    def end_episode(*signalled: Any) -> None:
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        if signalled:
            os._exit(0)

    signal.signal(signal.SIGTERM, end_episode)
    _, status = os.waitpid(child, 0)
    end_episode()  # whatever the harness started
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # In a sandbox every process in sight is ours. If one got away, the worker ends the whole sandbox.
    alone = not confined or process_ids() <= earlier
    channel.send(kind="ended", reusable=alone, error=f"The harness process ended with wait status {status}.")


def main(entry: str, gateway: str, confinement: str) -> None:
    """Import the harness, and play episodes for as long as the worker asks."""
    channel = WorkerChannel()
    GATEWAY["port"] = start_relay(channel, gateway)
    address = f"http://127.0.0.1:{GATEWAY['port']}"
    os.environ.update(OPENAI_BASE_URL=f"{address}/v1", ANTHROPIC_BASE_URL=address)
    os.environ.update(OPENAI_API_BASE=f"{address}/v1", GROUNDING_BASE_URL=f"{address}/grounding/v1")
    sys.path[0] = os.path.realpath(".")
    try:
        module, name = entry.split(":")
        count_sleeps()
        count_async_sleeps()
        factory = warm_up_factory(getattr(importlib.import_module(module), name))
        GENERATORS.extend(thing for thing in gc.get_objects() if type(thing) is random.Random)
        gc.freeze()  # so that a fork's collections do not copy every page
        # Threads do not survive a fork, and macOS forbids much after one.
        reusable = sys.platform == "linux" and threading.active_count() == 1
        channel.send(kind="imported", reusable=reusable)
        while reusable:
            play_in_fork(factory, channel, channel.receive(), confinement == "confined")
        play_episode(factory, channel, channel.receive())
    except BaseException:
        report_failure(channel)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
