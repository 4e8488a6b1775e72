import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runglass.backend.analysis.words import find_words, merge_spans
from tests.backend.analysis.made import peaked_attention


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        (["List", ":", " muff", "in", "."], ["List", ":", " muffin", "."]),
        (["<s>", "He", "'s", "\n", "ok", " 20", "24"], ["<s>", "He's", "\n", "ok", " 2024"]),
        (["[CLS]", "the", "muff", "##in", "is"], ["[CLS]", "the", "muffin", "is"]),
        (["▁muff", "in", "▁is", "Ġa", "b"], ["▁muffin", "▁is", "Ġab"]),
        ([" caf", "\udcc3", "\udca9", "s", " x"], [" cafés", " x"]),
        ([" \udcf0\udc9f", "\udc98", "\udc80", "a"], [" 😀", "a"]),
        (["<0xE6>", "<0x97>", "<0xA5>", "本", "語"], ["日", "本", "語"]),
        (["a", "\ufffd", "\ufffd", " b"], ["a", "\ufffd\ufffd", " b"]),
        ([None, None, "a", "", "b"], [None, None, "a", "", "b"]),
    ],
)
def test_words(tokens, words):
    assert [word.text for word in find_words(tokens)] == words


@given(st.lists(st.none() | st.text("a ,#\udcc3\udca9\ud800", max_size=3), min_size=2), st.data())
def test_merging_sums_keys_and_averages_queries(texts, data):
    words = find_words(texts)
    assert [position for word in words for position in word.positions] == [*range(len(texts))]

    length = data.draw(st.integers(1, len(texts)))
    matrix = peaked_attention(1, 1, length)[0, 0]
    spans = [slice(w.positions.start, w.positions.stop) for w in words if w.positions[0] < length]
    expected = [[matrix[query, key].sum(1).mean() for key in spans] for query in spans]
    starts = [*(span.start for span in spans), length]
    np.testing.assert_allclose(merge_spans(matrix, starts, starts), expected, atol=1e-6)
