"""Reading all of a run, to find whatever is damaged."""

from runglass.backend.arrays import open_array, verify_array
from runglass.backend.bundle import verify_manifest
from runglass.backend.errors import DamagedError
from runglass.backend.parallel import map_in_threads
from runglass.backend.progress import Progress
from runglass.backend.runs.attention import NOT_FINITE, Attention
from runglass.backend.runs.layout import ATTENTION, TENSORS
from runglass.backend.runs.run import Run
from runglass.backend.runs.thumbnails import all_finite


def verify_run(run: Run, progress: Progress) -> None:
    if run.contents.unfinished:
        run.problems.add(run.path, "is still being written, or its writer was killed")
    run.layer_values()
    if run.telemetry:
        with run.problems.recording():
            run.telemetry.verify(progress)
    if run.contents.attention:
        with run.problems.recording():
            _verify_attention(run.contents.attention, progress)
    for name in (f"{TENSORS}/{array}" for array in run.arrays):
        if name != ATTENTION:
            progress.begin(f"Reading {name}", unit="chunks")
            with run.problems.recording():
                verify_array(open_array(run.tree.child(name)), run.problems, progress)
    verify_manifest(run.tree, run.problems, progress)


def _verify_attention(attention: Attention, progress: Progress) -> None:
    first = attention.steps - attention.stored_steps
    progress.begin("Reading attention", attention.stored_steps * attention.layers, "layers")

    def verify_layer(place: tuple[int, int]) -> None:
        stored_step, layer = place
        length = attention.length(first + stored_step)
        for head in range(attention.heads):
            progress.check()
            try:
                values = attention.padded(stored_step, layer, head)
            except DamagedError:
                continue  # reading has listed it
            if not all_finite(values[:length, :length]):
                attention.note_fault(stored_step, layer, head, NOT_FINITE)
            elif (abs(values[length:]) > 0).any() or (abs(values[:length, length:]) > 0).any():
                cause = f"has weights beyond the step's {length:,} positions, which are not shown"
                attention.note_fault(stored_step, layer, head, cause)

    layers = ((s, n) for s in range(attention.stored_steps) for n in range(attention.layers))
    for _ in map_in_threads(verify_layer, layers):
        progress.advance()
