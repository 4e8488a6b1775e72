"""The two sample runs, at the head that changed most."""

from pathlib import Path

from runglass.app.window import MainWindow
from tests.backend.runs.made import edit_json, expected_of_sample
from tests.support.data import unpack
from tests.support.window import settle, show_view


def stage(window: MainWindow, scratch: Path) -> None:
    expected = expected_of_sample()
    pairs = zip(expected["token_ids"], expected["token_texts"], strict=True)
    tokens = [{"token_id": token_id, "text": text} for token_id, text in pairs]
    prompt = tokens[: expected["prompt_token_count"]]
    runs = [unpack(f"gpt2_{name}.zip", scratch) for name in ("baseline", "ablated")]
    for run in runs:
        edit_json(run / "metadata.json", lambda metadata: metadata.update(prompt_tokens=prompt))
    window.open(*runs, kind="run-comparison")
    settle()
    show_view(window.page, "Attention")
