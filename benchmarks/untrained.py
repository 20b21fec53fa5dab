"""Models with random weights, built with no download, by default in SmolVLM-256M's or Qwen3-VL-8B's shape."""

import json
from pathlib import Path

SMOLVLM_TEXT = {
    "vocab_size": 49280,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
}
SMOLVLM_VISION = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 512,
    "patch_size": 16,
}
PATCHES_MERGED = 4
TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }}: {% if turn.content is string %}{{ turn.content }}{% else %}"
    "{% for part in turn.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "{% endif %} {% endfor %}assistant:"
)
QWEN_TEXT = {
    "vocab_size": 151936,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 262144,
    "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]},
}
QWEN_VISION = {
    "depth": 27,
    "hidden_size": 1152,
    "intermediate_size": 4304,
    "num_heads": 16,
    "patch_size": 16,
    "out_hidden_size": 4096,
    "deepstack_visual_indexes": [8, 16, 24],
}


def tokenizer(size: int, special: list[str], template: str):
    """Its tokens are digits, the comma, and the words w0, w1 and so on. Anything else is an unknown token."""
    import tokenizers
    import transformers

    special = ["<pad>", "<unk>", "<end>", *special]
    words = [*special, *"0123456789,", *(f"w{number}" for number in range(size))][:size]
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "<unk>"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    splitter.add_special_tokens(special)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="<pad>", eos_token="<end>", chat_template=template
    )


def build(
    folder: Path, text: dict = SMOLVLM_TEXT, vision: dict | None = SMOLVLM_VISION, kind="llama"
) -> Path:
    """Saves a text model of that kind, or SmolVLM's architecture around it."""
    import torch
    import transformers

    special = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    reader = tokenizer(text["vocab_size"], special, TEMPLATE)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, **text, pad_token_id=0, bos_token_id=None, eos_token_id=2
    )
    if vision is None:
        network = transformers.AutoModelForCausalLM.from_config(config)
    else:
        network = transformers.Idefics3ForConditionalGeneration(
            transformers.Idefics3Config(
                text_config=config,
                vision_config=vision,
                image_token_id=3,
                pad_token_id=0,
                scale_factor=PATCHES_MERGED,
                initializer_range=config.initializer_range,
            )
        )
        tile = {"longest_edge": vision["image_size"]}
        reader = transformers.Idefics3Processor(
            transformers.Idefics3ImageProcessorPil(do_image_splitting=False, size=tile, max_image_size=tile),
            reader,
            image_seq_len=(vision["image_size"] // vision["patch_size"] // PATCHES_MERGED) ** 2,
            chat_template=TEMPLATE,
        )
    network.save_pretrained(folder)
    reader.save_pretrained(folder)
    return folder


def build_qwen(folder: Path, text=QWEN_TEXT, vision=QWEN_VISION, kind="qwen3_vl", device="cpu") -> Path:
    """Saves one of Qwen's vision models, in bfloat16."""
    import torch
    import transformers

    marks = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    template = TEMPLATE.replace("<image>", "<|vision_start|><|image_pad|><|vision_end|>")
    tokenizer(text["vocab_size"], marks, template).save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        kind,
        text_config=text | {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": 2},
        vision_config=dict(vision),
        image_token_id=3,
        video_token_id=4,
        vision_start_token_id=5,
        vision_end_token_id=6,
        tie_word_embeddings=False,
    )
    torch.manual_seed(0)
    with torch.device(device):
        network = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
    network.save_pretrained(folder)
    pictures = {
        "image_processor_type": "Qwen2VLImageProcessor",
        "patch_size": vision["patch_size"],
        "size": {"shortest_edge": 4 * vision["patch_size"] ** 2, "longest_edge": 2**24},
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(pictures))
    return folder
