import json
import os
import shutil
import subprocess
import sys
import types
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harvest import retries
from harvest.campaign.corrections import correct
from harvest.campaign.pull_request.github import find_api_and_token
from harvest.campaign.pull_request.leaving_out import merge_lines
from harvest.campaign.pull_request.measuring import measure_versions
from harvest.campaign.search import search
from harvest.cli import cli
from harvest.errors import InputError
from harvest.gates.wording import explain_decision
from harvest.report.pull_request.scores import StoredScores
from harvest.roles.engineer import BuiltinEngineer
from harvest.workspace import Workspace
from ledger.history import Attempt
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord, Correction, Decision, Patch, Plan, Proposal, Rollout
from ledger.turned_down import Refusal
from ledger.writer import Ledger
from splits import open_seal, read_split
from support.campaigns import make_campaign, session
from support.github import TOKEN, commit, git, publish, serve_github
from support.ledgers import attempt

pytestmark = pytest.mark.slow
BRANCH = "harvest/patches"


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A real campaign's promotion, and a second one written after it that edits the same lines."""
    folder = make_campaign(tmp_path_factory.mktemp("searched"))
    with session(folder) as opened:
        first = search(opened, opened.open_roles()).promotions[0]
    workspace = Workspace(folder / "state" / "harnesses.git")
    with workspace.copy_of(first.patch.harness) as copy:
        append(copy / "HARNESS.md", "It also has a constant.\n")
        append(copy / "untried_first.py", "CONSTANT = 1\n")
        second = workspace.freeze(copy, "Second")
    two = shutil.copytree(folder, tmp_path_factory.mktemp("two") / "checkout")
    changes = [
        {"attempt": 101},
        {"attempt": 102, "base": first.patch.harness, "title": "Add a constant", "remedy": None},
    ]
    with Ledger(two / "state") as ledger:
        ledger.add(ledger.last(CampaignRecord).model_copy(update={"id": 2}))
        for change, harness in zip(changes, (first.patch.harness, second), strict=True):
            plan = Plan(**first.plan.model_dump() | change | {"campaign": 2})
            patch = Patch(attempt=plan.attempt, revision=1, harness=harness, diff="")
            ledger.add(
                plan, patch, Decision(attempt=plan.attempt, decision="promote", reason="", charged=True)
            )
    return types.SimpleNamespace(one=folder, two=two)


@pytest.fixture
def team(request, searched, tmp_path):
    checkout, remote, colleague = tmp_path / "checkout", tmp_path / "remote.git", tmp_path / "colleague"
    shutil.copytree(getattr(searched, getattr(request, "param", "one")), checkout)
    start = publish(checkout, remote)
    git(tmp_path, "clone", remote, colleague)
    with serve_github(remote) as github:

        def pr(*arguments, code=0, **variables):
            command = ["-C", str(checkout), "pr", "--json", *map(str, arguments)]
            answer = CliRunner().invoke(
                cli, command, env=github.variables | variables, catch_exceptions=False
            )
            assert answer.exit_code == code, answer.output
            return json.loads(answer.stdout) if code in (0, 3) else answer.stderr

        yield types.SimpleNamespace(
            checkout=checkout, remote=remote, colleague=colleague, start=start, github=github, pr=pr
        )


def append(path, text):
    path.write_text(path.read_text() + text)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def checkout_state(checkout):
    return [
        git(checkout, *words.split()) for words in ("status --porcelain", "diff HEAD", "symbolic-ref HEAD")
    ]


def test_patches_are_still_proposed_after_the_deadline_has_changed(team):
    edit(team.checkout / "harvest.toml", "deadline_seconds = 30", "deadline_seconds = 60")
    assert team.pr()["outcome"] == "opened"


def test_from_a_campaign_to_a_pull_request_twice_with_main_moved(team):
    append(team.checkout / "harness" / "options.py", "# work in progress\n")
    before = checkout_state(team.checkout)
    first = team.pr()
    (pull,) = team.github.pulls
    assert (first["outcome"], pull["head"], pull["base"]) == ("opened", BRANCH, "main")
    assert pull["body"] == first["body"] and "has not been scored" not in pull["body"]
    assert first["recommendation"] in pull["body"].splitlines()[1] and "pyautogui.click" in pull["body"]
    assert git(team.remote, "log", "--format=%s", f"main..{BRANCH}") == "Try untried actions first"
    split = team.checkout / "split"
    assert not any(task in pull["body"] for _, task in (*read_split(split).validation, *open_seal(split)))

    again = team.pr()
    assert again["commit"] == first["commit"] and "PATCH" not in team.github.calls
    assert again["note"].startswith("Already up to date")

    edit(team.colleague / "harness" / "agent.py", "There is nothing to act on.", "Nothing is left to do.")
    moved = commit(team.colleague, "Reword")
    second = team.pr()
    assert second["outcome"] == "updated" and team.github.pulls == [pull]
    assert second["note"].startswith("Updated")
    assert git(team.remote, "rev-parse", f"{BRANCH}^") == moved
    for said in ("has not been scored", f"harness of commit {team.start}", f"main at {moved[:12]}"):
        assert said in pull["body"]
    assert checkout_state(team.checkout) == before

    git(team.colleague, "pull", "--ff-only", "origin", BRANCH)
    harness = team.colleague / "harness"
    assert "Nothing is left" in (harness / "agent.py").read_text() and (harness / "untried_first.py").exists()
    # -S and -E leave it the standard library alone.
    bare = [sys.executable, "-S", "-E", "-B"]
    assert subprocess.run(
        [*bare, "-c", "import harvest"], cwd=harness, capture_output=True, check=False
    ).returncode
    ran = subprocess.run(
        [*bare, "-m", "unittest", "discover", "-s", "tests"], cwd=harness, capture_output=True, check=False
    )
    assert ran.returncode == 0 and b"Ran 0" not in ran.stderr, ran.stderr


def test_a_conflict_is_named_and_nothing_changes(team):
    first = team.pr()
    append(team.colleague / "harness" / "HARNESS.md", "A remark at the end.\n")
    commit(team.colleague, "Remark")
    error = team.pr(code=1)
    assert "Try untried actions first" in error and "harness/HARNESS.md" in error
    assert git(team.remote, "rev-parse", BRANCH) == git(team.checkout, "rev-parse", BRANCH) == first["commit"]


def test_a_clean_merge_that_does_not_start_is_not_pushed(team):
    (team.colleague / "harness" / "reranker.py").unlink()
    commit(team.colleague, "Remove a module")
    assert "fails its checks" in team.pr(code=1)
    assert not team.github.pulls and not git(team.remote, "branch", "--list", BRANCH)


def test_a_patch_that_breaks_todays_rules_is_not_pushed(team):
    edit(team.checkout / "harvest.toml", '"reranker.py"', '"agent.py"')
    assert "breaks a rule: agent.py is not editable" in team.pr(code=1)


@pytest.mark.parametrize("team", ["two"], indirect=True)
def test_one_commit_a_patch_and_none_that_main_has(team):
    team.pr()
    assert git(team.remote, "rev-list", "--count", f"main..{BRANCH}") == "2"
    git(team.colleague, "fetch")
    for taken, code in [(f"origin/{BRANCH}^", 0), (f"origin/{BRANCH}", 3)]:
        git(team.colleague, "checkout", taken, "--", "harness")
        commit(team.colleague, "Squashed, with none of the messages")
        answer = team.pr(code=code)
        assert answer["title"] == (None if code else "Harness: Add a constant")
    assert "already has" in answer["note"]


@pytest.mark.heavy
@pytest.mark.parametrize("team", ["two"], indirect=True)
def test_a_dropped_patch_takes_those_that_need_it_along(team):
    assert "Dropping it also removes patch 102" in team.pr()["body"]
    assert "There is no patch 7" in team.pr("--drop", 7, "--reason", "No", code=2)
    assert "go together" in team.pr("--drop", 101, code=2)
    answer = team.pr("--drop", 101, "--reason", "Too bold", code=3)
    assert answer["left_out"] == [101, 102] and "for needing one of those: patch 102" in answer["note"]
    assert team.github.pulls[0]["state"] == "closed" and git(team.checkout, "rev-parse", BRANCH) == team.start
    team.pr(code=3)
    assert [(each.subject, each.text) for each in corrections(team)] == [("101", "Too bold")]


@pytest.mark.heavy
@pytest.mark.parametrize("team", ["two"], indirect=True)
def test_a_branch_without_a_patch_has_its_own_figures_or_none(team):
    workspace = Workspace(team.checkout / "state" / "harnesses.git")
    with Ledger(team.checkout / "state") as ledger:  # a third patch, which needs neither of the others
        base = ledger.last(Patch).harness
        with workspace.copy_of(base) as copy:
            append(copy / "HARNESS.md", "It has a limit.\n")
            append(copy / "options.py", "LIMIT = 2\n")
            third = workspace.freeze(copy, "Third")
        ledger.add(
            ledger.last(Plan).model_copy(update={"attempt": 103, "base": base, "title": "Add a limit"}),
            Patch(attempt=103, revision=1, harness=third, diff=workspace.diff(base, third)),
            Decision(attempt=103, decision="promote", reason="", charged=True),
        )
    # The first campaign's attempt 1 is the same patch as 101.
    answer = team.pr("--drop", 1, "--reason", "Too bold")
    assert answer["left_out"] == [101, 102] and answer["recommendation"] == "wait"
    assert "as patch 1. Reason: Too bold" in answer["body"] and "has not been scored" in answer["body"]
    assert git(team.remote, "diff", "--name-only", "main", BRANCH).split() == [
        "harness/HARNESS.md",
        "harness/options.py",
    ]
    assert "constant" not in git(team.remote, "show", f"{BRANCH}:harness/HARNESS.md")
    measured = team.pr("--measure")
    assert measured["commit"] == answer["commit"] and "The branch does not score higher." in measured["body"]


def test_edits_to_neighbouring_lines_merge_and_edits_to_one_line_do_not():
    with_first = b"import a\nimport first\nrun()\nfirst()\n"
    with_both, with_neither = with_first.replace(b"first\n", b"first\nimport second\n"), b"import a\nrun()\n"
    assert merge_lines(with_first, with_both, with_neither) == b"import a\nimport second\nrun()\n"
    assert merge_lines(with_first, with_first.replace(b"first()", b"first(1)"), with_neither) is None


def test_patches_that_were_merged_and_reverted_are_not_proposed_again(team):
    team.pr()
    git(team.colleague, "pull", "--ff-only", "origin", BRANCH)
    git(team.colleague, "revert", "--no-commit", "HEAD")
    commit(team.colleague, "Take it back")
    assert "already has" in team.pr(code=3)["note"]


def corrections(team):
    with open_snapshot(team.checkout / "state") as reader:
        return reader.read(Correction)


def test_a_closed_requests_patches_stay_down_with_the_words_of_those_who_may_write(team):
    def said(login, body, day):
        return {"user": {"login": login, "type": "User"}, "body": body, "created_at": f"2026-01-0{day}"}

    team.pr()
    (pull,) = team.github.pulls
    pull["state"] = "closed"
    team.github.access = {"ada": "write", "owner": "admin", "visitor": "read"}
    team.github.comments = {
        "issues/1/comments": [*[said("visitor", "Nice", 1)] * 100, said("ada", "It skips Next.", 3)],
        "pulls/1/reviews": [said("gone", "Hello", 1), {"user": None, "body": "Hello"}],
        "pulls/1/comments": [said("owner", "Why this?", 2)],
    }
    assert "Turned down, and left out: patch 1." in team.pr(code=3)["note"] and len(team.github.pulls) == 1
    (made,) = corrections(team)
    assert (made.text, made.source) == ("ada: It skips Next.\nowner: Why this?", pull["html_url"])
    correct(team.checkout, "undo", made.id)
    assert team.pr()["outcome"] == "opened"


@pytest.mark.heavy
@pytest.mark.parametrize("team", ["two"], indirect=True)
def test_an_older_releases_closed_request_keeps_its_patch_out_of_a_longer_set(team):
    with open_snapshot(team.checkout / "state") as reader:
        marker = f"<!-- harvest format=1 selected={reader.last(Patch, attempt=101).harness} -->"
    request = {"number": 1, "state": "closed", "html_url": "old", "title": "", "head": BRANCH, "base": "main"}
    team.github.pulls.append(request | {"body": marker, "merged_at": "2026-01-01"})
    assert team.pr(code=1) and not corrections(team)  # merged, and since taken out again
    team.github.pulls[0]["merged_at"] = None
    assert team.pr(code=3)["left_out"] == [101, 102]


def test_a_later_campaign_with_no_patch_keeps_the_last_patches(team):
    with Ledger(team.checkout / "state") as ledger:
        ledger.add(ledger.last(CampaignRecord).model_copy(update={"id": 2}))
    assert "(campaign 1 in Harvest's records)" in team.pr()["body"]


def test_a_reviewers_commit_is_never_overwritten(team):
    team.pr()
    (team.colleague / "README").write_text("Unrelated.\n")
    commit(team.colleague, "Move main")
    git(team.colleague, "fetch")
    git(team.colleague, "switch", BRANCH)
    git(team.colleague, "merge", "--no-edit", "main")
    git(team.colleague, "push", "origin", BRANCH)
    assert team.pr()["outcome"] == "updated"
    git(team.colleague, "fetch")
    git(team.colleague, "reset", "--hard", f"origin/{BRANCH}")
    append(team.colleague / "harness" / "agent.py", "# reviewed\n")
    theirs = commit(team.colleague, "Review", BRANCH)
    assert theirs[:12] in team.pr(code=1) and git(team.remote, "rev-parse", BRANCH) == theirs


def test_no_push_stops_at_the_branch_of_a_repository_elsewhere(team, tmp_path):
    other = shutil.copytree(team.checkout / "harness", tmp_path / "other")
    publish(other, tmp_path / "other.git")
    answer = team.pr("--no-push", "--repo", other)
    assert "untried_first.py" in git(other, "diff", "--name-only", "main", answer["branch"]).split()
    assert not team.github.calls and not git(tmp_path / "other.git", "branch", "--list", BRANCH)


def test_githubs_refusals_name_the_fix_and_a_rerun_finishes(team, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0)
    error = team.pr(code=1, GH_TOKEN="stale-token")
    assert "GH_TOKEN" in error and "stale-token" not in error
    team.github.refusals |= {"GET": [502, 503], "POST": [403]}
    assert "pull-requests: write" in team.pr(code=1)
    assert team.pr()["outcome"] == "opened"


@pytest.fixture
def gh(tmp_path, monkeypatch):
    """A stand-in for `gh` that is logged in on every host but one."""
    (tmp_path / "gh").write_text(
        f'#!/bin/sh\ncase "$*" in *=unknown.*) exit 1;; "auth token --hostname="*) echo {TOKEN};; esac\n'
    )
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "GITHUB_API_URL"):
        monkeypatch.delenv(name, raising=False)


def test_a_login_of_ghs_goes_to_its_own_host_alone(gh, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", "https://other.example")
    assert find_api_and_token("github.com") == ("https://api.github.com", TOKEN)
    assert find_api_and_token("git.acme.example") == ("https://git.acme.example/api/v3", TOKEN)
    assert find_api_and_token("acme.ghe.com") == ("https://api.acme.ghe.com", TOKEN)
    with pytest.raises(InputError, match="gh auth login"):
        find_api_and_token("unknown.example")


def test_a_token_in_the_environment_goes_to_no_host_that_only_the_remote_names(gh, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "mine")
    assert find_api_and_token("github.com") == ("https://api.github.com", "mine")
    with pytest.raises(InputError, match="GITHUB_API_URL"):
        find_api_and_token("git.acme.example")


def test_without_a_token_gh_is_used(team, gh):
    address = "git@127.0.0.1:acme/agent.git"
    git(team.checkout, "config", f"url.{team.remote}.insteadOf", address)
    git(team.checkout, "remote", "set-url", "origin", address)
    assert team.pr(GH_TOKEN=None, GITHUB_TOKEN=None, GITHUB_REPOSITORY=None)["outcome"] == "opened"


def test_bad_arguments_are_explained(team, tmp_path):
    for arguments, advice in [
        (["--repo", tmp_path], "not in a git checkout"),
        (["--remote", "upstream"], "no remote named"),
        (["--base", "trunk"], "no commit on trunk. Push the harness there"),
        (["--branch", "main"], "--branch"),
        (["--branch", "a..b"], "--branch"),
        (["--path", "split"], "--path"),
        (["--github", "acme"], "OWNER/NAME"),
    ]:
        assert advice in team.pr(*arguments, code=2)
    assert "GH_TOKEN" in team.pr(code=2, GH_TOKEN=None, GITHUB_TOKEN=None)
    assert "GITHUB_API_URL" in team.pr(code=2, GITHUB_API_URL=None)
    assert not team.github.pulls


def test_a_campaigns_state_stays_out_of_git_unasked(team):
    (team.checkout / ".gitignore").unlink()
    git(team.checkout, "add", "--all")
    assert (team.checkout / "state" / "ledger.duckdb").exists()
    assert not git(team.checkout, "ls-files", "state")


def test_a_repositorys_line_endings_are_kept(team):
    (team.checkout / ".gitattributes").write_text("*.py text eol=crlf\n")
    edit(team.checkout / "harness" / "agent.py", "There is nothing to act on.", "Nothing is left to do.")
    commit(team.checkout, "Check out with CRLF")
    team.pr()
    counts = git(team.remote, "diff", "--numstat", "main", BRANCH, "--", "harness/agent.py").split()
    assert counts[1] == "2", "only the outdated comments are replaced"


def test_a_patch_is_known_again_by_its_edits_or_its_remedy():
    def diff(code, card="A line."):
        files = {"HARNESS.md": [card], "agent.py": code, "tests/test_new.py": [f"assert {card!r}"]}
        added = {path: "".join(f"+{line}\n" for line in lines) for path, lines in files.items()}
        return "".join(
            f"diff --git a/{p} b/{p}\n+++ b/{p}\n@@ -0,0 +1 @@\n{text}" for p, text in added.items()
        )

    plan, patch, *_ = attempt(1, 1, "a", "b", "promote", "Title", "words")
    code, other = [f"step_{n} = {n}" for n in range(10)], plan.model_copy(update={"remedy": "second"})
    made = Attempt(plan, patch.model_copy(update={"diff": diff(code)}), (), (), None)
    refusal = Refusal(made, Correction(id="1", campaign=1, kind="turn_down", author="ada"))
    reworded = ["# Why.", *(f"    {line.replace(' ', '')}" for line in code[1:]), "more = 1"]
    assert refusal.covers(other, diff(reworded, "Other words."))
    assert not refusal.covers(plan, diff(code[:5])) and not refusal.covers(other, "")
    remedy = replace(made, plan=plan.model_copy(update={"remedy": "first+second"}))
    assert replace(refusal, attempt=remedy).covers(other, "")


@pytest.mark.heavy
def test_an_engineer_that_repeats_a_dropped_patch_hears_why_and_gets_no_run(team):
    team.pr("--no-push", "--drop", 1, "--reason", "It skips Next.", code=3)
    heard = []

    class Stubborn(BuiltinEngineer):
        def plan(self, brief, folder):
            heard.extend(patch.reason for patch in brief.guidance.turned_down)
            first = brief.attempts[0].plan.model_dump(include=set(Proposal.model_fields))
            return Proposal(**first | {"title": "Something new", "remedy": None}) if len(heard) == 1 else None

        def patch(self, brief, plan, folder, failure):
            super().patch(brief, brief.attempts[0].plan, folder, failure)

    with session(team.checkout, new=True) as opened:
        (again,) = search(opened, replace(opened.open_roles(), engineer=Stubborn())).attempts
    assert heard[0] == "It skips Next." and not again.was_run
    assert explain_decision(again).endswith("it repeats attempt 1, which a reviewer turned down.")


@pytest.mark.heavy
def test_a_moved_base_is_measured_by_replay(tmp_path):
    folder = make_campaign(tmp_path / "checkout", search={"gate": "replay"})
    with session(folder) as opened:
        seed, workspace = opened.campaign.seed, opened.workspace
    versions = []
    for remark in ("# Moved.\n", "# Moved.\n# Patched.\n"):
        with workspace.copy_of(seed) as copy:
            append(copy / "agent.py", remark)
            versions.append((elsewhere := Workspace(tmp_path / "elsewhere")).freeze(copy, remark))
    measure_versions(folder, elsewhere, *versions)
    with open_snapshot(folder / "state") as reader:
        runs, split = reader.read(Rollout), read_split(folder / "split")
    tasks = ([task for _, task in part] for part in (split.search, split.validation))
    change = StoredScores(runs, *tasks).compare(*versions)
    assert (change.search.tasks, change.validation.tasks, change.overall.change.value) == (4, 4, 0)
    assert not any(run.live for run in runs if run.harness == versions[1])
