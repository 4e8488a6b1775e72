import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from runglass.backend.core.errors import RunglassError
from runglass.backend.formats.registry import open_source
from tests.backend.runs.made import causal_attention
from tests.backend.runs.made_sets import weights
from tests.support.cli import runglass

TOKENS = ["a", "Ġb", "a", "Ġb", "<s>"]
#: Eleven layers, so that an order by letters would put `layer.10` second or third.
VALUES = weights(5, 5, layers=11, heads=2)[0].astype("f4")


def by_layer(layers):
    return {f"layer.{number}": layer for number, layer in enumerate(layers)}


WRITERS = {
    "plain.npy": lambda path: np.save(path, VALUES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VALUES)),
    "stacked.npy": lambda path: np.save(path, VALUES[:, None]),
    "one.safetensors": lambda path: save_file({"weights": VALUES}, path),
    "layers.safetensors": lambda path: save_file(by_layer(VALUES[:, None]), path),
    "layers.npz": lambda path: np.savez(path, **by_layer(VALUES)),
}


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens.txt").write_text("\n".join(TOKENS) + "\n", "utf-8")
    return tmp_path / "tokens.txt"


@pytest.mark.parametrize("name", WRITERS)
def test_each_way_of_saving_gives_the_same_heads(tmp_path, tokens, name):
    WRITERS[name](tmp_path / name)
    with open_source(tmp_path / name, tokens, kind="attention") as source:
        attention = source.require_attention()
        heads = [attention.head(0, *head) for head in attention.all_heads()]
        np.testing.assert_array_equal(np.reshape(heads, VALUES.shape), VALUES)
        assert [token.text for token in source.contents.tokens] == ["a", " b", "a", " b", "<s>"]
        assert (attention.steps, list(source.problems)) == (1, [])


def test_the_steps_of_one_layer_are_not_taken_for_layers(tmp_path):
    np.save(tmp_path / "steps.npy", causal_attention(steps=3, layers=1))
    attention = open_source(tmp_path / "steps.npy", kind="attention").require_attention()
    assert (attention.steps, attention.layers, attention.length(0)) == (3, 1, 4)


def test_a_batch_that_is_taken_for_steps_says_so(tmp_path):
    np.save(tmp_path / "batch.npy", np.stack([VALUES, VALUES], axis=1))
    source = open_source(tmp_path / "batch.npy", kind="attention")
    assert "the steps do not grow" in source.contents.assumptions["axes"]


@pytest.mark.parametrize("text", ["\r\n".join(TOKENS) + "\r\n", json.dumps(TOKENS)])
def test_tokens_may_be_utf16(tmp_path, text):
    np.save(tmp_path / "plain.npy", VALUES)
    (tmp_path / "tokens.txt").write_bytes(text.encode("utf-16"))
    source = open_source(tmp_path / "plain.npy", tmp_path / "tokens.txt", kind="attention")
    assert [token.text for token in source.contents.tokens] == ["a", " b", "a", " b", "<s>"]


def test_a_named_tensor_with_keys_of_its_own_is_not_cropped(tmp_path):
    cross = weights(5, 12)[0]
    save_file({"cross": cross, "other": VALUES}, tmp_path / "a.safetensors")
    (tmp_path / "t.json").write_text(json.dumps({"tokens": TOKENS, "keys": list("abcdefghijkl")}))
    source = open_source(tmp_path / "a.safetensors/cross", tmp_path / "t.json", kind="attention")
    attention = source.require_attention()
    np.testing.assert_array_equal(attention.head(0, 1, 3), cross[1, 3])
    assert source.contents.text_on(attention.key_axis).labels[-1] == "l"
    with pytest.raises(RunglassError, match=r"not layers of one shape; name one, as in .*cross"):
        open_source(tmp_path / "a.safetensors", kind="attention")


@pytest.mark.parametrize(
    ("array", "listed", "message"),
    [
        ("plain.npy", '["a"]', r"t\.json: has 1 token, but the attention has 5"),
        ("plain.npy", "[1, 2, 3, 4, 5]", r"t\.json: does not hold a list"),
        ("plain.npy", '["a", ', r"t\.json: is not valid JSON"),
        ("absent.npy", "[]", r"absent\.npy: "),
        ("line.npy", "[]", r"line\.npy: has the shape \(5,\)"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, array, listed, message):
    np.save(tmp_path / "plain.npy", VALUES)
    np.save(tmp_path / "line.npy", VALUES[0, 0, 0])
    (tmp_path / "t.json").write_text(listed)
    with pytest.raises(RunglassError, match=message):
        open_source(tmp_path / array, tmp_path / "t.json", kind="attention")


def test_the_commands_take_an_array_with_its_tokens(tmp_path, tokens):
    path, output = tmp_path / "layers.safetensors", tmp_path / "out.npy"
    WRITERS[path.name](path)
    scores = runglass("heads", path, "--tokens", tokens, "--json").json["head_scores"]
    induction = (VALUES[..., 2, 1] + VALUES[..., 3, 2]) / 2
    np.testing.assert_allclose(scores["induction_on_repeats"], induction, atol=1e-3)
    assert runglass("info", path, "--as-attention", "--json").json["layers"] == 11
    (tmp_path / "layer_metadata.json").write_text("of something else")
    assert runglass("verify", path, "--as-attention").status == 0
    assert runglass("extract", path, "--as-attention", "-o", output).status == 0
    np.testing.assert_array_equal(np.load(output), VALUES)
    assert runglass("extract", path, "--tokens", tokens, "-o", tokens, "--overwrite").status == 1
