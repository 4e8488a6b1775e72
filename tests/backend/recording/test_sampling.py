from pathlib import Path

import numpy as np
import pytest

from runglass.backend.recording.options import Recording
from runglass.backend.recording.sampling import choose_token, entropy_of, log_softmax

LOGITS = np.log([0.1, 0.4, 0.2, 0.3]) + 1000


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0]),
        ({"temperature": 1}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"temperature": 1, "top_k": 2}, [0, 4, 0, 3]),
        ({"temperature": 1, "top_k": 99, "top_p": 0.75}, [0, 4, 2, 3]),
        ({"temperature": 1, "top_k": 2, "top_p": 0.5}, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_at_their_rates(settings, weights):
    recording, random = Recording("m", "p", Path(), **settings), np.random.default_rng(0)
    drawn = [choose_token(log_softmax(LOGITS), recording, random) for _ in range(1500)]
    rates = np.bincount(drawn, minlength=4) / len(drawn)
    np.testing.assert_allclose(rates, np.divide(weights, sum(weights)), atol=0.04)
    assert ((rates > 0) == np.array(weights, bool)).all()


def test_impossible_tokens_add_no_entropy():
    assert entropy_of(log_softmax(np.array([3, -np.inf, 3]))) == pytest.approx(np.log(2))
