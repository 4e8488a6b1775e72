"""A training log with a loss spike, filtered, with one record selected."""

import json
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt

from tests.support.window import click_row, drop, named, press, type_into

_STEPS = 60_000
_SPIKE = 37_412


def stage(window: Any, scratch: Path) -> None:
    path = scratch / "logs" / "train.jsonl"
    path.parent.mkdir()
    path.write_text("".join(json.dumps(record) + "\n" for record in training_log()))
    page = drop(window, path)
    search = named(page, "Search records")
    type_into(search, 'event == "train.step" and grad_norm > 2')
    press(search, Qt.Key.Key_Return)
    click_row(named(page, "Records"), 1)
    named(page, "Records").fit_columns()  # which the table would do a moment later
    named(page, "Smoothing").setValue(4)


def training_log(seed: int = 0) -> Iterator[dict[str, Any]]:
    rng, now = random.Random(seed), 1_750_000_000.0
    for step in range(_STEPS):
        now += rng.gauss(0.2, 0.01)
        upset = math.exp((_SPIKE - step) / 250) if step >= _SPIKE else 0
        loss = 1.9 + 4 * (1 + step / 900) ** -0.6
        when = {"timestamp": round(now, 3), "step": step}
        yield {
            "event": "train.step",
            **when,
            "loss": loss * rng.lognormvariate(0, 0.04) + 1.6 * upset,
            "grad_norm": rng.lognormvariate(-0.7, 0.25) + 3 * upset**12,
        }
        if step % 2500 == 2499:
            yield {
                "event": "eval",
                **when,
                "eval": {"accuracy": 1.25 - loss / 4 + rng.gauss(0, 0.004)},
            }
        if step % 10_000 == 9999:
            yield {"event": "checkpoint", **when, "path": f"step-{step + 1}"}
