"""Writes a campaign in which browser-use works on Roundup, with `handoff` as its backbone and as every role.

    python benchmarks/browser_use/prepare.py DIR --python VENV/bin/python
    harvest -C DIR run && harvest -C DIR test    # while somebody answers in DIR/backbone and DIR/roles

The tasks here take more pages than the example's, and four turns are few for half of them. With five turns
and browser-use's JavaScript action, a capable model passes every one.
"""

import argparse
import re
import shutil
from pathlib import Path

from harvest.campaign.init import InitOptions, init_campaign
from harvest.envs.web.taskfile import read_web_suite
from splits import Sizes, stratified_split, write_split

HERE = Path(__file__).parent
SETTINGS = {"max_steps": 4, "repeats": 1, "rounds": 1, "attempts": 2, "workers": 3}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", required=True, help="an interpreter that has browser-use")
    given = parser.parse_args()
    folder = given.folder
    options = InitOptions(
        seed=0, agent=HERE / "agent", python=given.python, backbone="handoff:backbone", role="handoff:roles"
    )
    init_campaign(folder, options)
    for name in ("tasks", "split"):
        shutil.rmtree(folder / name)
    shutil.copytree(HERE / "tasks", folder / "tasks")
    write_split(stratified_split(read_web_suite(folder / "tasks"), Sizes(6, 6, 12), 0), folder / "split")
    text = (folder / "harvest.toml").read_text().replace("[search]\n", '[search]\ngate = "paper"\n')
    for name, value in SETTINGS.items():
        text = re.sub(rf"(?m)^{name} = \d+", f"{name} = {value}", text)
    (folder / "harvest.toml").write_text(text)


if __name__ == "__main__":
    main()
