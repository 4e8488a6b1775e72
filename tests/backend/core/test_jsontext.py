import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError, RunglassError
from runglass.backend.core.jsontext import (
    nests_too_deep,
    parse_json,
    pieces_nest_too_deep,
    strict_json,
)
from tests.support.mutate import mutations

TEXT = st.text('[]{}"\\ aé😀')
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
)


@given(VALUES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_whatever_python_writes_reads_back(value, encoding):
    text = json.dumps(value, ensure_ascii=False).encode(encoding)
    assert json.dumps(parse_json(text, "x")) == json.dumps(value)


@given(TEXT, st.integers(-2, 2))
def test_depth_ignores_brackets_in_strings(text, beyond):
    depth, noise = limits.JSON_DEPTH + beyond, json.dumps(text * 3)
    assert nests_too_deep((f"[{noise}," * depth + "0" + "]" * depth).encode()) == (beyond > 0)


@given(st.lists(st.sampled_from(["[" * 70, "{", "]" * 30, '"', "\\", "a"])), st.integers(1, 80))
def test_nesting_is_the_same_however_the_text_is_cut(parts, size):
    text = "".join(parts).encode()
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    assert pieces_nest_too_deep(pieces) == nests_too_deep(text)


def test_deep_nesting_is_refused():
    with pytest.raises(LimitError, match="nested"):
        parse_json(b"[" * 100_000, "x")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"", "is empty"), (b'{"a": [1,', "cut off"), (b'["a', "cut off"), (b"[1 2] ", "column 4")],
)
def test_faults_are_named(text, cause):
    with pytest.raises(DamagedError, match=f"x.json: .*{cause}"):
        parse_json(text, "x.json")


def test_strict_json_has_null_for_what_json_lacks():
    value = {"a": [math.nan, np.float32("inf")], 1: np.array([[1.5, np.nan]])}
    assert strict_json(value) == '{"a": [null, null], "1": [[1.5, null]]}'


def test_mutated_documents_agree_with_the_standard_library():
    original = json.dumps({"a": [1, 2.5e-7, None, "é\n"], "b": {"c": -math.inf}, "d": 2**70})
    for damaged in mutations(original.replace("-Infinity", "0").encode(), 500):
        try:
            parsed = parse_json(damaged, "x")
        except RunglassError:
            with pytest.raises(ValueError):
                json.loads(damaged)
        else:
            assert json.dumps(parsed) == json.dumps(json.loads(damaged))


def test_a_numpy_type_is_written_as_text():
    assert strict_json([np.float32, np.float32(2)]) == """["<class 'numpy.float32'>", 2.0]"""
