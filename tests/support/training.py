"""Campaigns with enough runs to train on, and tiny models to train."""

import json

from click.testing import CliRunner

from harvest.cli import cli
from support.campaigns import make_campaign, session
from support.world import COLOURS

# It lists the lamp only while that is off, so a run passes or fails by its first choice.
RANKING_AGENT = """
    from reranker import rerank

    class Agent:
        def reset(self):
            pass

        def predict(self, instruction, obs):
            options = {"go": "pyautogui.click(5, 25)"}
            for element in obs["elements"]:
                if element["role"] == "switch" and not element["checked"]:
                    options[element["name"]] = "pyautogui.click(5, 5)"
            options.setdefault("stop", "FAIL")
            scores = rerank(instruction, list(options))
            best = list(options)[scores.index(max(scores))]
            return best, [options[best]]
"""


def played_campaign(folder, each, splits=("search",), agent=RANKING_AGENT, **settings):
    make_campaign(folder, agent, each, **settings)
    with session(folder) as opened:
        for split in splits:
            opened.runs(opened.campaign.seed, getattr(opened.tasks, split), split, split)
    return folder


def command(folder, *arguments):
    return CliRunner().invoke(cli, ["-C", str(folder), *map(str, arguments)], catch_exceptions=False)


def train(folder, *options, out="trained"):
    result = command(folder, "train", "--out", out, "--json", *options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def tiny_ranker(folder, pooling=False):
    """Saves a cross-encoder, or an embedding model, that knows the panel's words."""
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "go", "stop", "lamp", "turn", "press", *COLOURS]
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), num_labels=1, **sizes)
    (transformers.BertModel if pooling else transformers.BertForSequenceClassification)(
        config
    ).save_pretrained(folder)
    transformers.BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    if pooling:
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    return folder
