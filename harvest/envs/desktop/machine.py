"""The sandbox that one desktop runs in, with its own display, bus, home, processes and network."""

import importlib.util
import shutil
import subprocess
import tempfile
from pathlib import Path

from harvest.envs.desktop.home import Files, write_files
from harvest.envs.rpc import RpcProcess
from harvest.errors import HarvestError, MissingExtraError
from harvest.process import CommandResult, run_with_timeout
from harvest.process.janitor import remove_tree
from harvest.records import digest
from harvest.sandbox import why_no_sandbox
from harvest.sandbox.bubblewrap import SYSTEM_PATHS, bubblewrap_command, with_resource_limits

HERE = Path(__file__).parent
HOME = "/home/user"
PYTHON = "/usr/bin/python3"  # the system's own, which has the bindings to AT-SPI
PACKAGES = (HERE / "packages.txt").read_text(encoding="utf-8").split()
SERVE = "import sys; sys.path.insert(0, '/opt/harvest'); from guest.server import main; main()"
GUEST_MODULES = ("pyautogui", "pytweening", "pyscreeze", "pyperclip")
MAX_FILE_MB = 256
MAX_MEMORY_MB = 4096
READABLE_PATHS = (
    *(path for path in SYSTEM_PATHS if path.name not in ("passwd", "group", "localtime")),
    *(Path("/etc", name) for name in ("X11", "dbus-1", "gtk-3.0", "libreoffice", "xdg")),
    *(Path("/var", name) for name in ("cache/fontconfig", "lib/libreoffice", "spool/libreoffice")),
)
# An entry for no display. With an empty file, Xlib prints a warning into every script's output.
NO_COOKIE = b"\x01\x00" + b"\x00\x01-" * 4
IDENTITY = {
    "passwd": f"user:x:1000:1000:User:{HOME}:/bin/bash\n",
    "group": "user:x:1000:\n",
    "machine-id": "0123456789abcdef0123456789abcdef\n",
}
VARIABLES = {
    "PATH": "/usr/bin:/bin",
    "HOME": HOME,
    "USER": "user",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONPATH": "/opt/harvest",
    "PYTHONDONTWRITEBYTECODE": "1",
    "XAUTHORITY": "/tmp/Xauthority",
    "XDG_RUNTIME_DIR": "/tmp",
    "XDG_CACHE_HOME": "/tmp/cache",
    "XDG_SESSION_TYPE": "x11",
    "GSETTINGS_BACKEND": "keyfile",
    "GIO_USE_VFS": "local",
    "SAL_USE_VCLPLUGIN": "gtk3",
    "SAL_DISABLE_OPENCL": "1",
}


def fingerprint() -> str:
    """Return a digest of the desktop's packages and scripts. Raises HarvestError if one is missing."""
    if reason := why_no_sandbox():
        raise HarvestError(f"The desktop runs only in a sandbox, and there is none: {reason}")
    _find_guest_modules()
    if shutil.which("dpkg-query") is None:
        raise HarvestError("The desktop needs Debian or Ubuntu. Elsewhere, run Harvest in such a container.")
    query = ["dpkg-query", "-W", "-f", "${Package} ${db:Status-Status} ${Version}\n", *PACKAGES]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    versions = {row[0]: row[2] for row in map(str.split, lines) if row[1] == "installed"}
    if missing := [name for name in PACKAGES if name not in versions]:
        raise HarvestError(
            "The desktop lacks system packages. Run `scripts/setup --desktop`, or as an administrator: "
            f"apt-get install --no-install-recommends {' '.join(missing)}"
        )
    ours = sorted([*HERE.glob("guest/*.py"), *HERE.glob("skeleton/**/*.*"), HERE / "verifier.py"])
    texts = [path.read_text(encoding="utf-8") for path in ours if path.is_file()]
    return f"desktop {digest(versions, VARIABLES, texts)}"


def _find_guest_modules() -> dict[str, Path]:
    """Return the folders of the modules that the guest needs. Importing pyautogui would open a display."""
    specs = {name: importlib.util.find_spec(name) for name in (*GUEST_MODULES, "openpyxl")}
    found = {name: Path(spec.origin).parent for name, spec in specs.items() if spec and spec.origin}
    if len(found) < len(specs):
        raise MissingExtraError("PyAutoGUI or openpyxl", "desktop")
    return {name: found[name] for name in GUEST_MODULES}


class Machine:
    """One sandboxed desktop. Either `start` it, or fill its `home` and `run` one command in it."""

    def __init__(self) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="harvest-desktop-"))
        self.home = self._scratch / "home"
        for name in ("home", "tmp", "shm"):
            (self._scratch / name).mkdir(mode=0o700)
        for name, text in IDENTITY.items():
            (self._scratch / name).write_text(text, encoding="utf-8")

    def start(self, name: str, files: Files) -> RpcProcess:
        shutil.copytree(HERE / "skeleton", self.home / ".config", copy_function=shutil.copyfile)
        (self._scratch / "tmp/Xauthority").write_bytes(NO_COOKIE)
        write_files(self.home, dict.fromkeys(("Desktop/", "Documents/", "Downloads/"), b"") | files)
        return RpcProcess(name, self._sandbox_command(PYTHON, "-I", "-c", SERVE), self._scratch, VARIABLES)

    def run(self, command: list[str], seconds: float) -> CommandResult:
        return run_with_timeout(self._sandbox_command(*command), self._scratch, VARIABLES, seconds)

    def close(self) -> None:
        remove_tree(self._scratch)

    def _sandbox_command(self, *command: str) -> list[str]:
        mounted = {f"/opt/harvest/{name}": path for name, path in _find_guest_modules().items()}
        mounted["/opt/harvest/guest"] = HERE / "guest"
        mounted |= {f"/etc/{name}": self._scratch / name for name in IDENTITY}
        return bubblewrap_command(
            with_resource_limits(command, MAX_MEMORY_MB, MAX_FILE_MB),
            readable=READABLE_PATHS,
            # Harvest, and so every verifier, may be installed under /usr.
            hidden=[Path("/usr/local"), Path("/usr/src"), HERE.parents[1]],
            private={"/tmp": self._scratch / "tmp", "/dev/shm": self._scratch / "shm", HOME: self.home},
            options=[
                *("--unshare-user", "--as-pid-1", "--uid", "1000", "--gid", "1000"),
                *("--hostname", "desktop", "--chdir", HOME),
                *(word for target, path in mounted.items() for word in ("--ro-bind", str(path), target)),
            ],
        )
