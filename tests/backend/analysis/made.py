"""Made-up attention and runs for the numerics, written by our own writer."""

import numpy as np

from runglass.backend.recording import RunWriter


def peaked_attention(layers, heads, length, seed=0, causal=True):
    """Peaked rows that sum to 1, as a trained model has."""
    weights = np.exp(3 * np.random.default_rng(seed).normal(size=(layers, heads, length, length)))
    weights = np.tril(weights) if causal else weights
    return weights / weights.sum(axis=-1, keepdims=True)


def write_run(base, attention, ids, generated=1, texts=None, **options):
    """A run over the tokens `ids`, whose last `generated` ones the model made.

    `attention` is that of the last step, so it has one position fewer than `ids`.
    """
    pairs = list(zip(ids, texts or [f" t{token_id}" for token_id in ids], strict=True))
    prompt = pairs[:-generated]
    options = {"model_name": "made/up", "prompt_tokens": prompt, **options}
    text = "".join(text for _, text in prompt)
    with RunWriter(base, prompt=text, max_tokens=generated, **options) as run:
        for n, (token_id, text) in enumerate(pairs[-generated:], start=len(prompt)):
            step = None if attention is None else attention[..., :n, :n]
            layers = [{"time_ms": 1.0}] * (1 if attention is None else len(attention))
            run.add_step(
                token_id, text, attention=step, layers=layers, logprob=-n / 10, entropy=n / 5
            )
    return run.path
