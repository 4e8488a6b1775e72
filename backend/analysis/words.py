"""Sub-word tokens joined into words, and attention between those words."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend.runs.precision import Matrix, as_float32
from runglass.backend.runs.spelling import spell

_WORDPIECE_MARK = "##"
_CONTRACTION = re.compile(r"['’](s|t|d|m|re|ve|ll)", re.IGNORECASE)
# These scripts put no spaces between words, so their tokens are left as they are.
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# So that a large head is never converted to float32 whole.
_WORDS_AT_ONCE = 128


class Word(NamedTuple):
    """One or more tokens that belong together."""

    positions: range
    #: None for a position whose token is unknown.
    text: str | None


def find_words(texts: Sequence[str | None]) -> list[Word]:
    """Join the tokens that meet between letters or digits, or inside a character's bytes."""
    # WordPiece marks the tokens that continue a word, and leaves the spaces out.
    wordpiece = any(map(_is_marked, texts)) and not any(t and t[0] == " " for t in texts)
    words: list[Word] = []
    for piece in _whole_characters(texts):
        before, text = words[-1].text if words else None, piece.text
        if before and text and (_is_marked(text) if wordpiece else _continues(before, text)):
            positions = range(words[-1].positions.start, piece.positions.stop)
            added = text.removeprefix(_WORDPIECE_MARK) if wordpiece else text
            words[-1] = Word(positions, before + added)
        else:
            words.append(piece)
    return words


def merge_spans(matrix: Matrix, queries: Sequence[int], keys: Sequence[int]) -> NDArray[np.float32]:
    """The sum over a word's keys and the mean over its queries, so rows keep their sum.

    `queries` and `keys` hold the first position of every word on that side, and then its end.
    """
    edges, columns = np.array(queries), np.array(keys[:-1])
    merged = np.empty((len(edges) - 1, len(columns)), np.float32)
    with np.errstate(all="ignore"):
        for first in range(0, len(merged), _WORDS_AT_ONCE):
            near = edges[first : first + _WORDS_AT_ONCE + 1]
            by_key = np.add.reduceat(as_float32(matrix[near[0] : near[-1]]), columns, axis=1)
            sums = np.add.reduceat(by_key, near[:-1] - near[0], axis=0)
            merged[first : first + len(sums)] = sums / np.diff(near)[:, None]
    return merged


def _whole_characters(texts: Sequence[str | None]) -> list[Word]:
    """Tokens, with those joined that share the bytes of one character."""
    pieces: list[Word] = []
    for position, spelt in enumerate(spell([text or "" for text in texts])):
        start, text = position, "".join(one.text for one in spelt if one.part == 1)
        if spelt[0].part > 1:
            before = pieces.pop()
            start, text = before.positions.start, f"{before.text}{text}"
        pieces.append(Word(range(start, position + 1), None if texts[position] is None else text))
    return pieces


def _is_marked(text: str | None) -> bool:
    return text is not None and text.startswith(_WORDPIECE_MARK) and text[2:3].isalnum()


def _continues(before: str, text: str) -> bool:
    if not _is_in_word(before[-1]):
        # Other writers store each part of a split character as the replacement character.
        return before[-1] == text[0] == "\ufffd"
    return _is_in_word(text[0]) or _CONTRACTION.fullmatch(text) is not None


def _is_in_word(character: str) -> bool:
    # "Ġ" is how a byte-level vocabulary spells the space before a word.
    if character == "Ġ" or unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        return False
    return unicodedata.category(character)[0] in "LNM"
