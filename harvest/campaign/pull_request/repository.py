"""Runs git in the user's repository. It writes objects and one branch, never the files, index or HEAD."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from harvest.errors import HarvestError, InputError
from harvest.process.scratch import temporary_folder
from harvest_core.files import decode

EMAIL = "harvest@localhost"
GIT_SECONDS = 600
# Inside a hook, these would point git at another repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class Repository:
    """The git checkout that holds a given folder."""

    def __init__(self, inside: Path) -> None:
        self.root = inside
        if not inside.is_dir() or not (root := self.try_git("rev-parse", "--show-toplevel")):
            raise InputError(
                f"{inside} is not in a git checkout. Commit the harness to one, and name it with --repo."
            )
        self.root = Path(root).resolve()

    def run(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", **(env or {})}
        try:
            return subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env=environment,
                input=stdin,
                capture_output=True,
                check=False,
                timeout=GIT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise HarvestError(f"git {arguments[0]} took over {GIT_SECONDS} seconds. Run again.") from None

    def git(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Run git and return its output. A failure raises HarvestError."""
        answer = self.run(*arguments, stdin=stdin, env=env)
        if answer.returncode:
            complaint = decode(answer.stderr, "replace").strip()
            raise HarvestError(f"git {arguments[0]} failed in {self.root}: {complaint}")
        return os.fsdecode(answer.stdout).removesuffix("\n")

    def try_git(self, *arguments: str) -> str | None:
        """Run git and return its output, or None if it fails."""
        answer = self.run(*arguments)
        return None if answer.returncode else os.fsdecode(answer.stdout).removesuffix("\n")

    def resolve_commit(self, name: str) -> str | None:
        return self.try_git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    def trailer_values(self, commit: str, name: str) -> set[str]:
        """Return the hashes that follow "name: " in the messages of a commit and its ancestors."""
        log = self.git("log", "--no-show-signature", "--format=%B", "-F", f"--grep={name}: ", commit, "--")
        return set(re.findall(rf"{re.escape(name)}: (\w+)", log))

    def list_files(self, commit: str, folder: str = ".") -> list[str]:
        return self.git("ls-tree", "-r", "-z", "--name-only", commit, "--", folder).split("\0")[:-1]

    def remote_url(self, remote: str) -> str:
        if not (url := self.try_git("config", "--get", f"remote.{remote}.url")):
            raise InputError(f"{self.root} has no remote named {remote}. Give --remote, or --no-push.")
        return url

    def default_branch(self, remote: str) -> str:
        for line in self.git("ls-remote", "--symref", "--", remote, "HEAD").splitlines():
            if line.startswith("ref: refs/heads/"):
                return line.removeprefix("ref: refs/heads/").partition("\t")[0]
        raise InputError(f"{remote} has no default branch. Name the one to merge into with --base.")

    def fetch(self, remote: str, branch: str) -> str | None:
        """Fetch a remote's branch and return its commit, or None if the remote has no such branch."""
        name = f"refs/heads/{branch}"
        listed = [line.split("\t") for line in self.git("ls-remote", "--", remote, name).splitlines()]
        commit = next((commit for commit, ref in listed if ref == name), None)
        if commit and not self.resolve_commit(commit):
            self.git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, name)
        return commit

    def require_only_our_commits(self, branch: str, tip: str | None, base: str) -> None:
        """Refuse a branch that holds someone's work. A clean merge, as by "Update branch", holds none."""
        for line in self.git("log", "--format=%H %ce", tip or base, f"^{base}", "--").splitlines():
            commit, _, email = line.partition(" ")
            if email != EMAIL and self.git("diff-tree", "--cc", "--root", "--no-commit-id", commit):
                raise HarvestError(
                    f"{branch} holds someone else's commit, {commit[:12]}, so it was left as it is. "
                    "Merge or delete that branch, or choose another with --branch."
                )

    def push(self, remote: str, branch: str, commit: str, replacing: str | None) -> None:
        lease = f"--force-with-lease=refs/heads/{branch}:{replacing or ''}"
        try:
            self.git("push", "--quiet", lease, "--", remote, f"{commit}:refs/heads/{branch}")
        except HarvestError as error:
            raise HarvestError(
                f"{error}\nThe local branch is kept. In a workflow, grant `contents: write`; then run again."
            ) from None

    @contextlib.contextmanager
    def temporary_index(self, commit: str) -> Iterator[dict[str, str]]:
        """Yield the environment variables that give git a temporary index, filled from a commit."""
        with temporary_folder() as temporary:
            env = {"GIT_INDEX_FILE": f"{temporary}/index"}
            self.git("read-tree", "--no-sparse-checkout", commit, env=env)
            yield env

    @contextlib.contextmanager
    def copy_of(self, commit: str, folder: str) -> Iterator[Path]:
        """Check out one folder of a commit under a temporary root, and yield that root."""
        with self.temporary_index(commit) as index, temporary_folder() as temporary:
            names = os.fsencode("".join(f"{name}\0" for name in self.list_files(commit, folder)))
            self.git("checkout-index", "-z", "--stdin", f"--prefix={temporary}/", stdin=names, env=index)
            (Path(temporary) / folder).mkdir(parents=True, exist_ok=True)
            yield Path(temporary).resolve()
