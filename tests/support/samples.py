"""One small source of each kind."""

import json
import math

from tests.support.data import DATA, unpack


def one_of_each(folder):
    """Paths by kind."""
    log = folder / "train.jsonl"
    events = (
        {"timestamp": 1.8e9 + i, "event": "eval" if i % 9 else "<b>", "loss": math.exp(-i / 99)}
        for i in range(500)
    )
    log.write_text("".join(json.dumps(event) + "\n" for event in events))
    return {
        "run": DATA / "gpt2_baseline.zip",
        "jsonl": log,
        "store": unpack("sharded.zip", folder) / "sharded",
        "weights": unpack("hct.zip", folder) / "compressed.safetensors",
        "trace": DATA / "truncated_events.zarr.zip",
    }
