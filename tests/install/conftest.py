"""Clean environments outside the checkout, made from its last commit."""

import os
import pwd
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_LEFT_BEHIND = ("PYTHON", "XDG_", "VIRTUAL_ENV", "ANTHROPIC_", "OPENAI_", "HARVEST_TEST_")


@dataclass
class Person:
    """Someone with a home, an account (None for ours) and an empty virtual environment."""

    home: Path
    account: pwd.struct_passwd | None

    @property
    def variables(self):
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_LEFT_BEHIND)}
        if self.account:
            kept = {name: value for name, value in kept.items() if name not in ("UV_CACHE_DIR", "HF_HOME")}
            kept |= {"USER": self.account.pw_name, "LOGNAME": self.account.pw_name}
        path = f"{self.home / 'venv/bin'}:{self.home.parent}:/usr/local/bin:{os.defpath}"
        return kept | {"HOME": str(self.home), "PATH": path, "UV_PYTHON_DOWNLOADS": "never"}

    def start(self, *command, **variables):
        who = self.account and {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        return subprocess.Popen(
            [*map(str, command)],
            cwd=self.home,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **(who or {}),
        )

    def run(self, *command, codes=(0,), **variables):
        with self.start(*command, **variables) as process:
            printed = process.communicate()
        done = subprocess.CompletedProcess(command, process.returncode, *printed)
        assert done.returncode in codes and "Traceback" not in done.stderr, (
            f"{command}\n{done.stdout}{done.stderr}"
        )
        return done

    def install(self, *arguments):
        self.run("uv", "pip", "install", "--python", "venv", *arguments)

    def own(self, path):
        for each in (path, *path.rglob("*")) if self.account else ():
            os.lchown(each, self.account.pw_uid, self.account.pw_gid)


@pytest.fixture(scope="session")
def shelf():
    """Open to every account, unlike pytest's own folders. It holds uv, a clone, and what that builds."""
    if "HARVEST_TEST_UV" not in os.environ:
        pytest.skip("opt in with `nox -s install`")
    with tempfile.TemporaryDirectory(prefix="harvest-install-") as temporary:
        (folder := Path(temporary)).chmod(0o755)
        uv = shutil.copy(os.environ["HARVEST_TEST_UV"], folder)
        subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
        # The wheel is built from the source distribution, which proves that too.
        subprocess.run([uv, "build", "--quiet", "--out-dir", folder, folder / "clone"], check=True)
        yield folder


@pytest.fixture(scope="session")
def wheel(shelf):
    return next(shelf.glob("*.whl"))


@pytest.fixture(scope="session")
def person(shelf):
    def make(name, python, ordinary=False):
        """Where we are root, an ordinary person is `nobody`."""
        made = Person(shelf / name, pwd.getpwnam("nobody") if ordinary and os.geteuid() == 0 else None)
        made.home.mkdir()
        made.own(made.home)
        made.run("uv", "venv", "--python", shutil.which(python) or python, "venv")
        return made

    return make
