"""Builds the command lines that confine a program with bubblewrap, and that limit its resources."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

# /etc and /opt are not given whole, as they often hold keys.
_ETC_FILES = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "fonts"),
    *("passwd", "group", "hosts", "nsswitch.conf", "mime.types", "ca-certificates", "crypto-policies"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem"),
)
SYSTEM_PATHS = (
    *(Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store")),
    *(Path("/etc", name) for name in _ETC_FILES),
    Path("/sys/devices/system/cpu"),
)

_READ, _WRITE, _HIDE = "--ro-bind", "--bind", "--tmpfs"


def with_resource_limits(
    command: Sequence[str], memory_mb: int, file_mb: int, processes: int | None = None
) -> list[str]:
    """Return a command line that runs `command` under ulimit. A limit that is lower already stays so."""
    limits = f"ulimit -c 0; ulimit -d {memory_mb * 1024}; ulimit -f {file_mb * 2048};"
    if processes is not None:
        limits += f" ulimit -u {processes} || ulimit -p {processes};"  # dash has the second name
    return ["/bin/sh", "-c", f'{{ {limits} }} 2>/dev/null; exec "$@"', "sh", *command]


def bubblewrap_command(
    command: Sequence[str],
    readable: Iterable[Path],
    writable: Iterable[Path] = (),
    hidden: Iterable[Path] = (),
    private: Mapping[str, Path] | None = None,
    options: Sequence[str] = (),
) -> list[str]:
    """Return a command line that runs `command` with no network, and with only the listed files.

    Paths keep their names, and the nearest rule decides: a hidden folder may hold a visible one.
    `private` gives folders that stand in for the machine's own, such as /tmp. `options` go to bubblewrap.
    """
    wanted = [(path, _READ) for path in readable] + [(path, _WRITE) for path in writable]
    wanted = [(path.absolute(), rule) for path, rule in wanted if os.path.exists(path)]  # noqa: PTH110
    rules = {path.resolve(): rule for path, rule in wanted}
    rules |= {path.resolve(): _HIDE for path in hidden if os.path.exists(path)}  # noqa: PTH110

    def rule_above(path: Path) -> str:
        return next((rules[parent] for parent in path.parents if parent in rules), _HIDE)

    # Root keeps its capabilities unless told otherwise, and could undo the mounts.
    arguments = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", *options]
    arguments += ["--proc", "/proc", "--dev", "/dev"]
    for place, stand_in in (private or {}).items():
        arguments += [_WRITE, str(stand_in), place]
    read_only = ["/dev", "/"]
    for path, rule in sorted(rules.items()):
        if rule == rule_above(path):
            continue
        if rule != _HIDE:
            arguments += [rule, str(path), str(path)]
        elif path.is_dir():
            arguments += [_HIDE, str(path)]
            read_only.append(str(path))
        else:
            arguments += [_READ, os.devnull, str(path)]
    for link in sorted({link for path, _ in wanted for link in _symlinks_in_path(path)}):
        if rule_above(link) == _HIDE:
            arguments += ["--symlink", str(link.readlink()), str(link)]
    arguments += [word for place in read_only for word in ("--remount-ro", place)]
    return [shutil.which("bwrap") or "bwrap", *arguments, *command]


def _symlinks_in_path(path: Path) -> Iterator[Path]:
    """Yield each link that leads to a path. Only real paths are mounted, so nothing hidden has two names."""
    for step in (path, *path.parents):
        if step.is_symlink():
            yield (link := step.parent.resolve() / step.name)
            yield from _symlinks_in_path(link.parent / link.readlink())
