"""Makes tests/formats/version-1.tar.xz, the campaign that every release must open.

    PYTHONPATH=tests python -m support.version1

Once format 1 is released, the file is never made again: a change to the tables is a migration step. Its
harvest.toml names the two classes below, so they stay where they are.
"""

import json
import re
import socket
import tarfile
import tempfile
from pathlib import Path

from harvest import Campaign
from harvest.models.chat import Reply
from ledger.calls import Tokens
from ledger.reader import open_snapshot
from ledger.records import Prediction, Proposal, SignalCheck
from support.campaigns import TESTS, make_campaign

ARCHIVE = TESTS / "formats" / "version-1.tar.xz"
BACKBONE, CLUSTERER = "support.world.SharedWords:words", "support.version1.Grouper:small"
COLUMNS = """
SELECT table_name, list(column_name || ' ' || data_type ORDER BY column_name) FROM duckdb_columns()
JOIN duckdb_tables() USING (schema_name, table_name) GROUP BY ALL ORDER BY ALL
"""
RESET = '"""Begin a new task. This agent remembers nothing between steps."""'
RANK, ANSWER = "        scores = rerank(", "        return best.description"
SKIP = "        options = [o for o in options if o.action not in self.done] or options\n"
EDITS = {
    "Explain the loop": [(RESET, f"{RESET}  # which is why it repeats itself")],
    "Remember actions": [
        (RESET, "self.done = []"),
        (RANK, SKIP + RANK),
        (ANSWER, f"        self.done.append(best.action)\n{ANSWER}"),
    ],
}


class Grouper:
    """A chat model that puts all findings in one mode."""

    def __init__(self, name):
        pass

    def fingerprint(self):
        return "1"

    def chat(self, question, seconds):
        names = re.findall(r"^(F\d+),", question.conversation.turns[0].parts[0], re.MULTILINE)
        texts = dict.fromkeys(("label", "mechanism", "membership_test", "behavioural_target"), "No memory")
        reply = {"modes": [{"same_as": None, "findings": names, **texts}]}
        return Reply(json.dumps(reply), tokens=Tokens(input=1000, output=100))


class Engineer:
    """It proposes an edit that does nothing, and from then on one that works."""

    def plan(self, brief, folder):
        tasks = tuple(task.card.id for task in brief.view.tasks if task.failures)
        return Proposal(
            title=list(EDITS)[bool(brief.attempts)],
            modes=tuple(mode.id for mode in brief.modes),
            mechanism="It has no memory.",
            change="Edit the agent.",
            locations=("agent.py",),
            predictions=(
                Prediction(id="P1", statement="Less.", tasks=tasks, check=SignalCheck(fewer="repeat")),
            ),
        )

    def patch(self, brief, plan, folder, failure):
        source = (folder / "agent.py").read_text()
        for old, new in EDITS[plan.title]:
            source = source.replace(old, new)
        (folder / "agent.py").write_text(source)
        (folder / "HARNESS.md").write_text(f"{(folder / 'HARNESS.md').read_text()}\n{plan.title}.\n")


def run_campaign(folder):
    make_campaign(
        folder,
        backbone={"model": BACKBONE},
        environment={"options.trouble": "no-trouble"},
        search={"rounds": 1},
        roles={"clusterer": CLUSTERER, "engineer": "support.version1.Engineer"},
        prices={},
    )
    with (folder / "harvest.toml").open("a") as settings:
        settings.write(
            f'"{CLUSTERER}" = {{ input = 2, output = 10 }}\n"{BACKBONE}" = {{ input = 0, output = 0 }}\n'
        )
    campaign = Campaign(folder)
    campaign.run()
    campaign.test()
    return folder


def unpack(folder, path=ARCHIVE):
    with tarfile.open(path) as archive:
        archive.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    return folder / "campaign"


def all_text(folder):
    """Of the files and, since DuckDB compresses them, of the ledger's rows."""
    with open_snapshot(folder / "state") as reader:
        tables = reader.query("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'records'").rows
        rows = [reader.query(f"FROM records.{table}").rows for (table,) in tables]
    files = [
        path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".duckdb", ".png", ".gz")
    ]
    return str(rows) + "".join(path.read_text() for path in files if "objects" not in path.parts)


def _anonymous(member):
    if member.name.endswith(("/live", "/cache", "/__pycache__")):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def pack(run_campaign, path):
    with tempfile.TemporaryDirectory() as scratch:
        text = all_text(made := run_campaign(Path(scratch)))
        for place in (socket.gethostname(), str(TESTS.parent), f"{tempfile.gettempdir()}/"):
            assert not re.search(rf"(?<!\w){re.escape(place)}", text), f"The campaign names {place}."
        with tarfile.open(path, "w:xz") as archive:
            archive.add(made, "campaign", filter=_anonymous)
    print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    pack(run_campaign, ARCHIVE)
