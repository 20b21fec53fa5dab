"""Finds and starts Chromium, restricts it to the hosts that the user lists, and finds MiniWoB++'s pages."""

import base64
import contextlib
import importlib.util
import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field

from harvest.errors import HarvestError, MissingExtraError

if TYPE_CHECKING:
    from playwright.sync_api import Browser, CDPSession

PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]  # lightest first
ARGUMENTS = ("--disable-gpu", "--disable-quic", "--disable-smooth-scrolling", "--disable-partial-raster")
ADD_HOSTS = "List what the application needs under [environment.options] hosts."
Host = Annotated[str, Field(pattern=r"^(\*\.[\w.-]+|[\w.-]+(:\d{1,5})?)$")]
"""HOST, HOST:PORT or *.DOMAIN."""


def find_chromium() -> str:
    if importlib.util.find_spec("playwright") is None:
        raise MissingExtraError("Playwright", "browser")
    chosen = os.environ.get("HARVEST_CHROMIUM")
    for name in [chosen] if chosen else PROGRAMS:
        if found := shutil.which(name):
            return found
    if not chosen:
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            if Path(playwright.chromium.executable_path).exists():
                return playwright.chromium.executable_path
    raise HarvestError(
        f"No Chromium at {chosen or 'any usual place'}. Install your system's chromium package, "
        "run `playwright install chromium`, or set HARVEST_CHROMIUM to its path."
    )


def chromium_version() -> str:
    answer = subprocess.run([find_chromium(), "--version"], capture_output=True, text=True, check=False)
    return answer.stdout.strip()


def launch_chromium(running: contextlib.ExitStack, arguments: Sequence[str] = ARGUMENTS) -> "Browser":
    """Start Playwright and Chromium. Closing `running` stops both."""
    executable = find_chromium()
    from playwright.sync_api import sync_playwright

    running.enter_context(contextlib.suppress(Exception))  # a crashed browser raises on closing
    playwright = running.enter_context(sync_playwright())
    return running.enter_context(playwright.chromium.launch(executable_path=executable, args=arguments))


def context_settings(width: int, height: int) -> dict[str, Any]:
    return {"viewport": {"width": width, "height": height}, "locale": "en-US", "timezone_id": "UTC"}


def capture_screenshot(devtools: "CDPSession") -> bytes:
    return base64.b64decode(devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})["data"])


def miniwob_folder() -> Path:
    # Located without importing: the package's own code pulls in Selenium and Gymnasium.
    spec = importlib.util.find_spec("miniwob")
    if spec is None or spec.origin is None:
        raise MissingExtraError("MiniWoB++", "browser")
    return Path(spec.origin).parent / "html" / "miniwob"


def host_of(url: str) -> str:
    """Return a URL's host, with its port if it has one: other ports of that machine are other services."""
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port}" if parts.port else str(parts.hostname)


def host_allowlist_flags(hosts: Iterable[str]) -> list[str]:
    """Return Chromium flags with which only these hosts resolve, in any tab, frame, worker or redirect."""
    rules = [f"MAP {host} {host}" if ":" in host else f"EXCLUDE {host}" for host in hosts]
    return [
        f"--host-resolver-rules={', '.join([*rules, 'MAP * ~NOTFOUND'])}",
        # A proxy or WebRTC would get round the resolver.
        "--no-proxy-server",
        "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    ]
