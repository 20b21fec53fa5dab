"""Makes tests/formats/version-2.tar.xz: a campaign that a cap paused, under a user's own strategy.

    PYTHONPATH=tests:tests/campaign python -m support.version2

Once format 2 is released, the file is never made again.
"""

from harvest import Campaign
from support.campaigns import TESTS, make_campaign
from support.version1 import BACKBONE, pack

ARCHIVE = TESTS / "formats" / "version-2.tar.xz"


def run_campaign(folder):
    make_campaign(
        folder,
        backbone={"model": BACKBONE},
        environment={"options.trouble": "no-trouble"},
        search={"strategy": "test_strategy_plugin.BestOfN", "options.samples": 3},
        roles={"engineer": "test_strategy_plugin.ThreeEdits"},
        budget={"rollouts": 21},
    )
    Campaign(folder).run()
    return folder


if __name__ == "__main__":
    pack(run_campaign, ARCHIVE)
