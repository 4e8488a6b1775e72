"""Past a limit, the refusal fits in 2 GB and names its cause."""

import json
import pickle
import zipfile

import pytest

from tests.support.cli import runglass_child
from tests.support.data import unpack
from tests.support.faults import memory_capped

ARRAY = {"zarr_format": 2, "dtype": "<f4", "fill_value": 0, "order": "C", "compressor": None}


def inflating_member(folder):
    with zipfile.ZipFile(folder / "run.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", '{"run_id": "R2026-01-01-0000-aaaa", "prompt": "a"}')
        with archive.open("telemetry.jsonl", "w") as member:
            for _ in range(300):
                member.write(b" " * 2**20)
    return folder / "run.zip"


def terabyte_chunk(folder):
    (folder / ".zarray").write_text(
        json.dumps(ARRAY | {"shape": [10**6] * 2, "chunks": [10**6] * 2})
    )
    (folder / "0.0").write_bytes(b"x")
    return folder


def deep_json(folder):
    run = unpack("gpt2_baseline.zip", folder)
    (run / "metadata.json").write_text("[" * 100_000 + "]" * 100_000)
    return run


def link_loop(folder):
    (folder / "a").symlink_to(folder / "b")
    (folder / "b").symlink_to(folder / "a")
    return folder / "a"


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def pickle_codec(folder):
    codec = {"dtype": "|O", "filters": [{"id": "pickle", "protocol": 4}]}
    (folder / ".zarray").write_text(json.dumps(ARRAY | codec | {"shape": [1], "chunks": [1]}))
    (folder / "0").write_bytes(pickle.dumps(Touch(folder / "unpickled")))
    return folder


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (inflating_member, "inflates"),
        (terabyte_chunk, "a chunk is 4 TB"),
        (deep_json, "nested over 200 deep"),
        (link_loop, "symbolic links"),
        (pickle_codec, "pickle"),
    ],
)
def test_refusals(tmp_path, make, cause):
    outcome = runglass_child("verify", make(tmp_path), before=memory_capped())
    assert outcome.status == 1 and cause in outcome.err
    assert not (tmp_path / "unpickled").exists()
