import io

import pytest

from harvest.campaign.session import open_session
from harvest.progress import Progress
from support.campaigns import make_campaign, session
from support.world import SharedWords


@pytest.mark.slow
def test_other_weights_behind_the_backbones_name_begin_an_epoch_on_resume(tmp_path, monkeypatch):
    with session(make_campaign(tmp_path)):
        monkeypatch.setattr(SharedWords, "fingerprint", lambda _: "tuned")
    with open_session(tmp_path, Progress(said := io.StringIO())) as opened:
        assert opened.runner.epoch.number == 2
    assert "became 'tuned" in said.getvalue()
