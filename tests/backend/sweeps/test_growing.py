"""Runs that are written while they are open."""

import os

import pytest

from runglass.backend.core.progress import Progress
from runglass.backend.formats import resting
from runglass.backend.formats.registry import SWEEP, open_source
from runglass.backend.telemetry.columns import LogColumns
from tests.support.events import EVENTS, VERSION, scalars

LOGS = {
    "metrics.csv": (b"step,loss\n", lambda step, loss: f"{step},{loss}\n".encode()),
    EVENTS: (VERSION, lambda step, loss: scalars(step, {"loss": loss})),
}


@pytest.mark.parametrize("name", LOGS)
def test_only_what_is_new_is_read_until_a_log_is_written_anew(tmp_path, monkeypatch, name):
    (head, record), read, add = LOGS[name], [], LogColumns._add
    monkeypatch.setattr(LogColumns, "_add", lambda *a: (read.append(a[1].length), add(*a)))

    def losses_after(data, mode="ab"):
        with (tmp_path / name).open(mode) as file:
            file.write(data)
        read.clear()
        (run,) = sweep.refresh(Progress(), growing=True)
        return [loss for part in run.points.curve("loss") for loss in part.y]

    with open_source(tmp_path, kind=SWEEP) as sweep:
        losses_after(head + b"".join(record(n, n) for n in range(300)))
        losses_after(record(300, 300))
        assert losses_after(record(301, 301) + record(302, 302)[:-3]) == list(range(302))
        assert (read, len(sweep.problems)) == ([1], 0)
        anew = head + b"".join(record(n, -n) for n in range(400))
        assert losses_after(anew, "wb") == [-n for n in range(400)]


@pytest.mark.parametrize(("size", "last"), [(4000, 0.25), (4096, 0.5)])
def test_a_row_without_its_end_counts_at_rest_unless_a_buffer_cut_it(
    tmp_path, monkeypatch, size, last
):
    def last_loss():
        (run,) = sweep.refresh(Progress(), growing=True)
        return run.summary("loss").last

    rows = b"1,0.5\n2,0.5\n3,0.25"
    (tmp_path / "metrics.csv").write_bytes(b"step,loss".ljust(size - len(rows), b"\n") + rows)
    monkeypatch.setattr(resting, "REST_SECONDS", 1000)
    with open_source(tmp_path, kind=SWEEP) as sweep:
        assert last_loss() == 0.5
        monkeypatch.setattr(resting, "REST_SECONDS", 0)
        assert last_loss() == last


def test_a_row_without_its_end_counts_at_rest_also_if_it_was_noticed_late(tmp_path, monkeypatch):
    def last_loss_after(text):
        with log.open("ab") as file:
            file.write(text)
        os.utime(log, (1e9, 1e9))
        return sweep.refresh(Progress(), growing=True)[0].summary("loss").last

    (log := tmp_path / "metrics.csv").write_bytes(b"step,loss\n1,0.9\n")
    monkeypatch.setattr(resting, "REST_SECONDS", 1000)
    with open_source(tmp_path, kind=SWEEP) as sweep:
        assert [last_loss_after(text) for text in (b"", b"2,0.8\n", b"3,0.7")] == [0.9, 0.8, 0.8]
        monkeypatch.setattr(resting, "REST_SECONDS", 0)
        assert sweep.refresh(Progress(), growing=True)[0].summary("loss").last == 0.7


def test_an_open_json_array_is_no_fault_while_its_writer_pauses(tmp_path, monkeypatch):
    monkeypatch.setattr(resting, "REST_SECONDS", 0)
    (tmp_path / "log.json").write_text('[{"step": 1, "loss": 2},\n{"step": 2, "loss": 1},\n')
    with open_source(tmp_path / "log.json") as table:
        records = table.update(Progress(), growing=True)
        assert (records.count, list(table.problems)) == (2, [])


def test_a_closed_object_after_a_prefix_needs_no_line_end(tmp_path):
    lines = [f'INFO {{"step": {step}, "loss": {1 / step}}}' for step in (1, 2, 4)]
    (tmp_path / "log.json").write_text("\n".join(lines))
    with open_source(tmp_path, kind=SWEEP) as sweep:
        assert sweep.refresh(Progress(), growing=True)[0].summary("loss").last == 0.25
