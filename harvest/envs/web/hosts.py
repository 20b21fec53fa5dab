"""Restricts Chromium to the hosts that the user lists."""

from collections.abc import Iterable
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

ADD_HOSTS = "List what the application needs under [environment.options] hosts."
Host = Annotated[str, Field(pattern=r"^(\*\.[\w.-]+|[\w.-]+(:\d{1,5})?)$")]
"""HOST, HOST:PORT or *.DOMAIN."""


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
