"""Requests a second through the gateway from concurrent episodes, on the tuned path and the plain one.

    python benchmarks/local_throughput.py                                     # on a GPU
    python benchmarks/local_throughput.py --frames 4 --steps 15 --paths tuned
    python benchmarks/local_throughput.py --shape smolvlm --episodes 4 --steps 1 --tokens 16    # on a CPU

A request is the vision harness's own: its rules, a task, a history and a new 1920x1080 screenshot, sampled at
temperature 1. Each episode asks again as soon as it is answered. Each path first warms up on other frames.
Without --model nothing is downloaded: the network has the chosen shape and random weights.

The floor is for Qwen3-VL-8B's shape: each new frame and each whole prompt at the card's measured rate of
matrix products, and each step of decoding at its measured memory bandwidth.
"""

import argparse
import functools
import http.client
import importlib
import io
import json
import os
import random
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import PIL.Image
import PIL.ImageDraw
import torch
import untrained

import harnesses
from harvest.budget import Budget
from harvest.config import BackboneSettings, BudgetSettings
from harvest.models.local import generation
from harvest.models.local.devices import TUNED_CUDA, pick_device
from harvest.models.registry import ModelRegistry
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.gateway.server import Gateway
from ledger.writer import Ledger

sys.path.append(str(Path(harnesses.__file__).parent / "vision"))
prompt, coordinates = map(importlib.import_module, ("prompt", "coordinates"))
PATCHES = 8160
REPLY = "I open the list.\n```python\npyautogui.click(40, 80)\n```"


def screenshot(source):
    picture = PIL.Image.new("RGB", (1920, 1080), "white")
    for _ in range(60):
        place = (source.randrange(1840), source.randrange(1060))
        PIL.ImageDraw.Draw(picture).text(place, f"Item {source.random():.6f}", "black")
    picture.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def episode(number, steps, frames):
    """Gives its requests. No two episodes share a screenshot, and their tasks differ in length."""
    source, requests = random.Random(number), []
    shots, task = [screenshot(source) for _ in range(steps)], f"Open w{number} {'now ' * (number % 16)}"
    for step, shot in enumerate(shots):
        messages = prompt.build_messages(task, [REPLY] * step, shot, coordinates.space_for("", shot))
        for earlier in range(max(0, step + 1 - frames), step):
            messages[1 + 2 * earlier]["content"] += [
                prompt.text("The screen now:"),
                prompt.image(shots[earlier]),
            ]
        requests.append(json.dumps({"messages": messages}))
    return requests


def through_gateway(gateway, requests):
    """Plays one episode, and gives its usage."""
    meter = GatewayClient(gateway.address)
    meter.begin(meter.key, len(requests))
    for body in requests:
        connection = http.client.HTTPConnection("gateway")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(gateway.address.socket)
        connection.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {meter.key}"})
        response = connection.getresponse()
        if (answer := response.read()) and response.status != 200:
            sys.exit(answer.decode())
        connection.close()
    return meter.end().usage


def ceilings():
    """Measures the GPU's FLOP/s in bfloat16, and its bytes a second."""

    def rate(work):
        for repeats in (3, 10):  # the first round warms up
            torch.cuda.synchronize()
            started = time.perf_counter()
            for _ in range(repeats):
                work()
        torch.cuda.synchronize()
        return repeats / (time.perf_counter() - started)

    matrix = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
    source, target = torch.randn(2, 2**28, device="cuda")
    return 2 * 8192**3 * rate(lambda: matrix @ matrix), 2 * source.nbytes * rate(lambda: target.copy_(source))


def floor(rows, length, tokens, flops, bandwidth):
    """Gives the least seconds for one request from each episode."""
    vision = 2 * 0.41e9 * PATCHES + 27 * 4 * PATCHES**2 * 1152
    text = 2 * 6.95e9 * length + 36 * 2 * length**2 * 4096
    return rows * (vision + text) / flops + tokens * (2 * 7.57e9 + rows * length * 147456) / bandwidth


def measure(path, spec, options, limits):
    backbone, count = BackboneSettings(model=spec, max_tokens=options.tokens), options.episodes
    warm_up = [episode(count + number, 1, 1) for number in range(count if torch.cuda.is_available() else 1)]
    timed = [episode(number, options.steps, options.frames) for number in range(count)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Ledger(Path(scratch, "state")) as ledger,
        mock.patch.object(generation, "TUNED_MODELS", generation.TUNED_MODELS if path == "tuned" else ()),
        Gateway(
            line := ModelRegistry(Budget(ledger, 1, BudgetSettings()), ledger).client(spec), backbone
        ) as gateway,
        ThreadPoolExecutor(count) as pool,
    ):

        def play(episodes):
            started = time.perf_counter()
            used = list(pool.map(lambda requests: through_gateway(gateway, requests), episodes))
            return used, time.perf_counter() - started

        print(f"{path}: loaded and warm in {play(warm_up)[1]:.0f} s", flush=True)
        inner = line.model._generator._network.model
        with mock.patch.object(
            inner, "get_image_features", counting(inner.get_image_features, encoded := [])
        ):
            used, seconds = play(timed)
    requests, made = count * options.steps, sum(usage.output_tokens for usage in used)
    length = sum(usage.input_tokens for usage in used) / requests
    print(
        f"{path}: {requests / seconds:.2f} requests/s ({requests} in {seconds:.1f} s, {length:.0f} tokens "
        f"in and {made / requests:.0f} out each); {sum(encoded)} frames encoded, {requests} distinct"
    )
    if limits:
        least = options.steps * floor(count, length, made / requests, *limits)
        print(f"{path}: {seconds / least:.2f} times the floor of {requests / least:.2f} requests/s")
    if torch.cuda.is_available():
        print(f"{path}: peak {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB reserved", flush=True)


def counting(encode, counts):
    @functools.wraps(encode)  # `generate` reads its signature
    def counted(*arguments, **named):
        output = encode(*arguments, **named)
        counts.append(len(output.pooler_output))
        return output

    return counted


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="a vision model on the hub or in a folder, of the given shape")
    parser.add_argument("--shape", choices=["qwen3-vl-8b", "smolvlm", "other"], default="qwen3-vl-8b")
    parser.add_argument("--paths", nargs="+", choices=["plain", "tuned"], default=["plain", "tuned"])
    parser.add_argument("--episodes", type=int, default=16)
    parser.add_argument("--steps", type=int, default=4, help="requests of each episode")
    parser.add_argument("--frames", type=int, default=1, help="the latest screenshots that a request shows")
    parser.add_argument("--tokens", type=int, default=128, help="the longest reply")
    options, device, limits = parser.parse_args(), pick_device(), None
    os.environ[TUNED_CUDA] = "1"
    if options.shape == "other" and not options.model:
        parser.error("--shape other needs --model")
    print(torch.cuda.get_device_name() if device.name == "cuda" else device.name, device.precision)
    if device.name == "cuda" and options.shape == "qwen3-vl-8b":
        limits = ceilings()
        print(f"ceilings: {limits[0] / 1e12:.0f} TFLOP/s, {limits[1] / 1e12:.2f} TB/s")
    with tempfile.TemporaryDirectory() as scratch:
        if options.model is None and options.shape == "smolvlm":
            untrained.build(Path(scratch))
        elif options.model is None:
            untrained.build_qwen(Path(scratch), device=device.name)
        for path in sorted(options.paths):  # the tuned path's thread keeps its weights a while, so it is last
            device.free_memory()
            if device.name == "cuda":
                torch.cuda.reset_peak_memory_stats()
            measure(path, f"local:{options.model or scratch}", options, limits)


if __name__ == "__main__":
    main()
