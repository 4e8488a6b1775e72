"""Tiny models with random weights, saved as Hugging Face saves real ones."""

import pytest

CONTEXT = 48


def save_tiny_model(folder, family="gpt2"):
    """Two layers of four heads, over single bytes. Skips the test without the extra."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)

    grouped = {"num_key_value_heads": 2, "head_dim": 12, "intermediate_size": 64}
    particular = {"llama": grouped, "mistral": {**grouped, "sliding_window": 4}}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(alphabet),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=CONTEXT,
        initializer_range=0.3,  # so that attention is far from uniform
        bos_token_id=None,
        eos_token_id=None,
        **particular.get(family, {}),
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
