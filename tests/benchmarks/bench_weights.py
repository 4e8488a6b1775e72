"""Decoding against the bare transform, a whole model through the window, and a large tensor."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from runglass.backend.core.budget import budget
from runglass.backend.weights import compress, open_weights
from runglass.models.jobs import JobState
from runglass.views.weights.compress_dialog import CompressDialog
from tests.benchmarks.harness import (
    Result,
    best_time,
    peak_megabytes,
    under,
    watching_stalls,
    within,
)
from tests.support.window import answer_file_dialogs, choose, click, drop, settle, shown_window

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIDE = 4096
VOCABULARY = 128_256


def measure(scratch):
    # The window goes first, so that its stalls include the import of scipy.
    if model := downloaded_model():
        yield from through_the_window(model, scratch)
    yield from decoding(scratch)
    yield from embedding(scratch)


def downloaded_model():
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(MODEL, "model.safetensors"))
    except Exception as error:
        print(f"{MODEL} is left out: {error}", file=sys.stderr)
        return None


def decoding(scratch):
    from scipy.fft import idctn

    tensor = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32) * 0.02
    save_file({"w": tensor}, scratch / "plain")
    path = compress(open_weights(scratch / "plain"), scratch / "hct").output
    weights, ours, bare = open_weights(path), [], []
    for _ in range(15):  # in turns, so that both meet the same noise
        ours.append(best_time(lambda: weights.load("w", cached=False), 1))
        bare.append(best_time(lambda: idctn(tensor, norm="ortho", workers=budget.workers), 1))
    name = f"Decoding 4096² at retention 0.2, against idctn, on {budget.workers} threads each"
    yield within(name, min(ours), min(bare), 1.5)

    ready = "import scipy.fft\nfrom runglass.backend.weights import open_weights\n"
    peak = peak_megabytes(f"{ready}open_weights({str(path)!r}).load('w')") - peak_megabytes(ready)
    yield under("Peak memory of that decode", peak * 1e6 / tensor.nbytes, 2.5, "× the tensor")


def embedding(scratch):
    """Until the picture, the norms, the exact statistics and the table's figures all show."""
    path = scratch / "embedding.safetensors"
    entry = {
        "dtype": "BF16",
        "shape": [VOCABULARY, SIDE],
        "data_offsets": [0, 2 * VOCABULARY * SIDE],
    }
    header = json.dumps({"embed_tokens.weight": entry}).encode()
    rows = np.random.default_rng(0).standard_normal((VOCABULARY // 128, SIDE), np.float32) * 0.02
    bits = (rows.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    with path.open("wb") as file:
        file.writelines([len(header).to_bytes(8, "little"), header, *[bits] * 128])
    peak = peak_megabytes(f"""
from tests.support.window import drop, named, shown_window
with shown_window() as window:
    page = drop(window, {str(path)!r})
    assert named(page, "Tensor values").picture
    assert list(named(page, "Row norms").shown.tracks.lines())
    assert page.survey.is_complete and not page.statistics.found.is_sampled
""")
    path.unlink()
    yield under("Peak memory of the window with a 128,256 × 4,096 BF16 embedding", peak, 400, "MB")


def through_the_window(model, scratch):
    small, restored = scratch / "small.safetensors", scratch / "restored.safetensors"
    model_bytes, ended = open_weights(model).stored_bytes, []
    with shown_window() as window, pytest.MonkeyPatch.context() as patch:
        window.jobs.ended.connect(ended.append)

        def run(action, path, title):
            answer_file_dialogs(patch, path)
            began = time.perf_counter()
            with watching_stalls() as gaps:
                choose(window, action)
                if action == "weights.compress":
                    dialog = window.findChild(CompressDialog)
                    dialog.retention.setValue(0.2)
                    click(dialog.start)
            took = time.perf_counter() - began
            assert ended[-1].state is JobState.DONE, ended[-1].outcome
            speed = f"{model_bytes / 1e6 / took:.0f} MB/s"
            yield Result(f"{title}, in BF16 bytes", f"{took:.3g} s", "", speed, "", True)
            yield under(f"{title}: longest stall", max(gaps), 50, "ms")

        drop(window, model)
        yield from run("weights.compress", small, "Compressing SmolLM2-135M in the window")
        # Under another name, the result is not compared with its original as it opens.
        small = small.rename(scratch / "renamed.safetensors")
        with watching_stalls() as gaps:
            drop(window, small, wait=False)
            settle()
        page = window.page
        yield under("Opening the result: longest stall", max(gaps), 50, "ms")
        page.tensors.outputs.dtype.setCurrentText("BF16")
        yield from run("weights.decompress", restored, "Decompressing it")
        yield from run("weights.compare", model, "Comparing it with the original")
        total = page.comparison.result.comparison.total
        figures = f"cosine {total.cosine:.4f}, {total.ratio:.2f}× smaller"
        yield Result("Its quality at retention 0.2", figures, "", figures, "", True)
