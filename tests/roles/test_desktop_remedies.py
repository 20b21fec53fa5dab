import shutil

import pytest

from harvest.config import BackboneSettings, Config
from harvest.examples import seed_harness
from harvest.gates.smoke import check_smoke
from harvest.roles.remedies import library_for

SEED = seed_harness("desktop")
TEST = """
import unittest

from test_agent import FILE, TOOLS, play


class OpenPartsTest(unittest.TestCase):
    def test_tries_another_option_while_a_value_is_unused(self):
        actions = play('Call a.png "b.png".', [("frame", FILE)] * 3, ['open "a', 'rename "a'])
        self.assertEqual([each[-5:] for each in actions], [" 110)", "'f2')", "DONE"])

    def test_finishes_once_every_value_is_used(self):
        self.assertEqual(play('Open "a.png".', [("frame", FILE, TOOLS)] * 2, ['open "a'])[-1], "DONE")
"""


@pytest.mark.slow
def test_the_remedies_fit_the_seed_together_and_an_unfinished_part_is_tried_again(tmp_path):
    folder = shutil.copytree(SEED.root, tmp_path / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    config = Config(backbone=BackboneSettings(model="local:none"), harness=SEED.settings)
    library = library_for("desktop")
    (folder / "tests" / "test_open_parts.py").write_text(TEST)
    assert "test_tries_another_option" in check_smoke(folder, config).reason
    for name in ("open_parts", "screen_size", "as_said", "checked_arguments", "kept_work"):
        library[name].apply(folder, SEED.settings)
    assert (result := check_smoke(folder, config)).passed, result.reason
