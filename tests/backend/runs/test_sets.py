import shutil

import numpy as np
import pytest
import zarr
from scipy.special import entr

from runglass.backend.analysis.relations import links, similarity
from runglass.backend.analysis.rollout import rollout, why_no_rollout
from runglass.backend.core.errors import RequestError
from runglass.backend.core.progress import Progress
from runglass.backend.data.axis import without_isolates
from runglass.backend.formats.registry import open_source
from runglass.backend.runs.removal import foreign_entries
from runglass.backend.runs.thumbnails import read_thumbnails
from tests.backend.runs.made import edit_json, write_json
from tests.backend.runs.made_sets import (
    ENCODED,
    make_chat_run,
    make_encoder_run,
    make_translation_run,
    make_vision_run,
)
from tests.support.cli import runglass

MAKERS = [make_encoder_run, make_translation_run, make_vision_run, make_chat_run]


def stored(folder, name):
    return zarr.open_array(folder / "tensors" / f"{name}.zarr", mode="r")[...]


@pytest.mark.parametrize("make", MAKERS)
def test_each_set_reads_as_zarr_reads_it(tmp_path, make):
    folder = make(tmp_path)
    run = open_source(folder)
    for name, attention in run.contents.attention_sets.items():
        last, values = attention.steps - 1, stored(folder, name)[0]
        np.testing.assert_array_equal(attention.head(last, 1, 2), values[1, 2])
        mean = attention.layer(last, 1, "mean").values
        np.testing.assert_allclose(mean, values[1].astype("f4").mean(0), atol=1e-6)
    assert run.contents.attention.name == "attention"
    assert not run.problems


def test_cross_attention_gains_a_row_with_each_step_and_keeps_its_keys(tmp_path):
    folder = make_translation_run(tmp_path)
    contents = open_source(folder).contents
    encoder, decoder, cross = contents.attention_sets.values()
    assert [one.steps for one in (encoder, decoder, cross)] == [1, 3, 3]
    assert [one.shape(0) for one in (encoder, decoder, cross)] == [(7, 7), (1, 1), (1, 7)]
    np.testing.assert_array_equal(cross.head(1, 0, 3), stored(folder, cross.name)[0, 0, 3, :2])
    assert [token.text for token in contents.tokens_on(cross.key_axis)] == ENCODED
    assert contents.text_on(cross.query_axis).labels[0] == "<pad>"


def plain_scores(values, attention, texts):
    """The definitions in float64, with every score that could be worked out for the shape."""
    a = values.astype("f8")
    i, j = np.indices(a.shape[-2:])

    def share(pattern, among=True):
        return (a * pattern).sum((-2, -1)) / (a * among).sum((-2, -1))

    scores = {"entropy": entr(a).sum(-1).mean(-1), "first_token": share(j == 0)}
    if attention.key_axis.grid:
        (y, x), (v, u), patches = np.divmod(i - 1, 4), np.divmod(j - 1, 4), (i > 0) & (j > 0)
        return scores | {"patch_distance": share(np.hypot(y - v, x - u) * patches, patches)}
    if attention.name == "cross_attention":
        return scores
    t = np.array(texts)
    copies, following = (j < i) & (t[j] == t[i]), (j >= 1) & (j <= i) & (t[j - 1] == t[i])
    with np.errstate(invalid="ignore"):
        on_repeats = share(following, copies.any(axis=1, keepdims=True))
    return scores | {
        "mean_distance": share(abs(i - j)),
        "previous_token": share(j == i - 1),
        "duplicate_token": share(copies),
        "induction": share(following),
        "induction_on_repeats": on_repeats,
    }


@pytest.mark.parametrize("make", MAKERS)
def test_each_set_has_the_scores_that_apply_and_a_reason_for_the_others(tmp_path, make):
    folder = make(tmp_path)
    contents = open_source(folder).contents
    for name, attention in contents.attention_sets.items():
        texts = [token.text for token in contents.tokens_on(attention.query_axis)]
        expected = plain_scores(stored(folder, name)[0], attention, texts)
        outcome = runglass("heads", folder, "--set", name, "--json")
        scores, reasons = outcome.json["head_scores"], outcome.json["not_applicable"]
        assert (outcome.status, outcome.err) == (0, "")
        assert scores.keys() - reasons.keys() == expected.keys()
        assert "induction" in scores and all(scores[left_out] is None for left_out in reasons)
        for score, table in expected.items():
            np.testing.assert_allclose(np.array(scores[score], float), table, atol=1e-5)


@pytest.mark.parametrize("make", MAKERS)
def test_the_commands_take_each_set(tmp_path, make):
    folder, output = make(tmp_path), tmp_path / "out.npy"
    assert runglass("verify", folder).status == 0
    for name, facts in runglass("info", folder, "--json").json["attention_sets"].items():
        outcome = runglass("extract", folder, name, "-o", output, "--overwrite")
        assert (outcome.status, outcome.err) == (0, "")
        np.testing.assert_array_equal(values := np.load(output), stored(folder, name))
        assert values.shape[1:] == tuple(facts[n] for n in ("layers", "heads", "queries", "keys"))


def test_damage_is_found_in_every_set(tmp_path):
    tensors = make_translation_run(tmp_path) / "tensors"
    (tensors / "cross_attention.zarr" / "0.1.2.0.0").unlink()
    shutil.rmtree(tensors / "encoder_attention.zarr")
    errors = runglass("verify", tensors.parent).err
    assert "cross_attention.zarr: head 1.2 of step 0 has no weights" in errors
    assert "encoder_attention.zarr: is missing" in errors
    assert "is missing" in runglass("heads", tensors.parent, "--set", "encoder_attention").err
    assert "its sets: attention, cross" in runglass("heads", tensors.parent, "--set", "x").err


def test_heads_are_named_as_the_model_numbers_them(tmp_path):
    folder = make_chat_run(tmp_path)
    entropy = next(line for line in runglass("heads", folder).out.splitlines() if "entropy" in line)
    assert set(entropy.split()[1::2]) < {f"{a}.{b}" for a in (0, 7) for b in (1, 2, 5)}
    attention = open_source(folder).require_attention()
    assert [attention.key_value_group(head) for head in range(3)] == [0, 0, 1]


def test_rollout_is_refused_where_it_would_be_wrong(tmp_path):
    folder = make_translation_run(tmp_path)
    encoder, _, cross = open_source(folder).contents.attention_sets.values()
    mixing = stored(folder, encoder.name)[0].astype("f8").mean(axis=1) + np.eye(7)
    first, second, third = mixing / mixing.sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(rollout(encoder, 0, 2, Progress()), third @ second @ first, 1e-4)
    with pytest.raises(RequestError, match="same positions"):
        rollout(cross, 0, 0, Progress())
    partial = open_source(make_chat_run(tmp_path / "chat")).require_attention()
    assert rollout(partial, 0, 0, Progress()).shape == (8, 8)
    with pytest.raises(RequestError, match="layer 1 is not stored"):
        rollout(partial, 0, 1, Progress())


@pytest.mark.parametrize(("recording", "has_rollout"), [({}, True), ({"layers": [0, 7]}, False)])
def test_rollout_skips_blocks_without_attention_but_not_those_left_out(
    tmp_path, recording, has_rollout
):
    attention = open_source(
        make_chat_run(tmp_path, blocks=[0, 7], recording=recording)
    ).require_attention()
    assert (why_no_rollout(attention, 1) is None) == has_rollout


def test_wide_cross_attention_keeps_every_key_in_links_similarity_and_thumbnails(tmp_path):
    folder = make_translation_run(tmp_path, encoded=[f"w{number}" for number in range(128)])
    cross = open_source(folder).require_attention("cross_attention")
    values = stored(folder, cross.name)[0]
    np.testing.assert_array_equal(links(cross, 2, 1, 127, Progress()), values[..., 1, 127])
    flat = values[..., 1:].reshape(2, 4, -1).astype("f8")
    flat /= np.linalg.norm(flat, axis=-1, keepdims=True)
    np.testing.assert_allclose(similarity(cross, 2, 1, 0, Progress()), flat @ flat[1, 0], 1e-5)
    ((_, pooled),) = read_thumbnails(cross, 2, [(1, 1)], Progress())
    np.testing.assert_array_equal(pooled, values[1, 1].reshape(3, 64, 2).max(axis=2))


def test_a_picture_and_the_values_of_unstored_layers_belong_to_their_runs(tmp_path):
    assert foreign_entries(open_source(make_vision_run(tmp_path / "vision"))) == []
    folder = make_chat_run(tmp_path)
    write_json(folder / "layer_metadata.json", [[{"residual_norm": 1.0}] * 12] * 3)
    assert runglass("verify", folder).status == 0


def test_links_read_only_the_blocks_of_their_rows(tmp_path):
    folder = make_chat_run(tmp_path)
    expected = stored(folder, "attention")[0, ..., 8:10, 2:4].astype("f8").sum(-1).mean(-1)
    expected[1, 2] = np.nan
    for name in ("0.0.0.0.0", "0.1.2.2.0"):
        (folder / "tensors" / "attention.zarr" / name).write_bytes(b"torn")
    attention = open_source(folder).require_attention()
    np.testing.assert_allclose(links(attention, 2, range(8, 10), range(2, 4), Progress()), expected)


def compared(*folders, name=""):
    return open_source(*folders, kind="run-comparison").compare(Progress(), attention_set=name)


@pytest.mark.parametrize("name", ["encoder_attention", "cross_attention"])
def test_a_set_is_compared_where_both_of_its_axes_have_the_same_tokens(tmp_path, name):
    changed = [text.replace("cat", "translate") for text in ENCODED]
    folders = make_translation_run(tmp_path / "a"), make_translation_run(tmp_path / "b", 5, changed)
    pair = compared(*folders, name=name).attention
    before, after = (stored(folder, name)[0].astype("f4") for folder in folders)
    change = np.delete(after - before, 3, axis=-1)
    change = np.delete(change, 3, axis=-2) if name == "encoder_attention" else change
    moved = abs(change).sum(axis=-1).mean(axis=-1) / 2
    np.testing.assert_allclose(pair.changes(Progress()).moved, moved, 1e-5)
    extent = pair.extent(whole=False)
    np.testing.assert_array_equal(pair.side(1, 1, 2, extent).values, after[1, 2])
    difference = pair.difference(1, 2, extent)
    np.testing.assert_array_equal(difference.values[~difference.masked], change[1, 2].ravel())


@pytest.mark.parametrize(
    ("encoded", "summary"),
    [
        (ENCODED, "The runs have the same 4 tokens."),
        (ENCODED[:5], "The input has 7 tokens in A, and 5 tokens in B. The outputs have the same"),
        (
            [*ENCODED[:3], "▁the"],
            "The inputs part at position 3: ▁cat in A, ▁the in B. The outputs",
        ),
    ],
)
def test_translations_that_read_different_texts_are_not_called_the_same(tmp_path, encoded, summary):
    folders = make_translation_run(tmp_path / "a"), make_translation_run(tmp_path / "b", 0, encoded)
    assert without_isolates(compared(*folders).alignment.summary()).startswith(summary)


def test_patches_of_different_grids_are_not_compared(tmp_path):
    first, second = (make_vision_run(tmp_path / name) for name in "ab")
    edit_json(second / "metadata.json", lambda m: m["attention_axes"]["image"].update(grid=[4, 3]))
    assert "3 × 4 after 1 token in A, 4 × 3" in str(compared(first, second).attention)


def test_runs_that_store_different_heads_are_paired_by_the_models_numbers(tmp_path):
    first, second = (make_chat_run(tmp_path / name) for name in "ab")
    other = {"blocks": [7, 9], "heads": [0, 1, 5]}
    edit_json(second / "metadata.json", lambda m: m["attention_sets"]["attention"].update(other))
    found, values = compared(first, second), stored(first, "attention")[0].astype("f4")
    assert (found.attention.blocks[0], found.attention.head_numbers) == ((7,), (1, 5))
    moved = abs(values[0, [1, 2]] - values[1, [0, 2]]).sum(axis=-1).mean(axis=-1) / 2
    np.testing.assert_allclose(found.attention.changes(Progress()).moved[0], moved, 1e-5)
    assert "both runs store" in found.caveats[0]
    edit_json(second / "metadata.json", lambda m: m.update(model_name="another"))
    assert "stored layers are paired in order" in compared(first, second).caveats[0]
    assert "different kinds" in str(compared(first, make_vision_run(tmp_path / "c")).attention)
