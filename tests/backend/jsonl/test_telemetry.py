import json
import math
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runglass.backend.core.errors import RequestError, UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.fields import flatten, preview
from runglass.backend.files import Folder
from runglass.backend.formats.registry import open_source
from runglass.backend.jsonl import JsonlFile, open_jsonl
from runglass.backend.telemetry.clock import RecordClock
from runglass.backend.telemetry.columns import MOST_FIELDS, MOST_LABELS
from runglass.backend.telemetry.reader import TelemetryReader
from runglass.backend.telemetry.roles import FieldChoice, FieldSample
from runglass.backend.telemetry.tracks import tracks_of
from tests.backend.jsonl.logs import START, append, indexed, telemetry, text_of, write
from tests.support.data import DATA
from tests.support.mutate import mutations


def read(path, **choice):
    return TelemetryReader(FieldChoice(**choice)).catch_up(indexed(path), Progress())


def points(series):
    return [(x, None if math.isnan(y) else y) for x, y in zip(series.x, series.y, strict=True)]


def plots(found):
    return [track.title for track in tracks_of(found).tracks if not track.is_lane]


def iso(seconds, zone=UTC):
    return datetime.fromtimestamp(seconds, zone).isoformat()


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("timestamp", lambda t: t),
        ("ts", lambda t: int(t * 1e3)),
        ("time_us", lambda t: int(t * 1e6)),
        ("timeNs", lambda t: int(t * 1e3) * 10**6),
        ("time", str),
        ("when", iso),
        ("@timestamp", lambda t: iso(t).replace("+00:00", "Z")),
        ("date", lambda t: iso(t, timezone(timedelta(hours=5, minutes=30)))),
        ("logged", lambda t: iso(t)[:-6].replace("T", " ")),
        ("t", lambda t: t * 1000 if t % 1 else iso(t)),
    ],
)
def test_times_are_found_in_any_unit(tmp_path, name, form):
    times = [START + n / 2 for n in range(6)]
    records = [{"step": n, "loss": 1.0, name: form(t)} for n, t in enumerate(times)]
    found = read(write(tmp_path / "a.jsonl", records))
    assert found.clock == RecordClock(name, True)
    assert found.fields["loss"][0].series.x == pytest.approx(times, abs=1e-5)
    assert sorted(found.fields) == ["loss", "step"]
    assert found.clock.of_record(3, records[3]) == found.fields["loss"][0].series.x[3]


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (lambda n: {"time": 0.3 + n % 2, "epoch": 0, "global_step": n}, "global_step"),
        (lambda n: {"tokens": 1_700_000_000 + n, "train": {"step": n}}, "train.step"),
        (lambda n: {"time": n / 10, "loss": 1}, "time"),
        (lambda n: {"time": n % 2, "time_per_step": n}, ""),
        (lambda n: {"text": "a"}, ""),
    ],
)
def test_without_a_date_comes_a_step_and_then_the_record_number(make, field):
    assert FieldSample(map(make, range(20))).clock() == RecordClock(field)


def test_the_event_field_is_found_by_name_or_by_its_few_values():
    assert (
        FieldSample({"split": "ab"[n % 2], "type": "x"} for n in range(9)).event_field() == "type"
    )
    assert FieldSample({"text": str(n), "s": "ab"[n % 2]} for n in range(9)).event_field() == "s"
    assert FieldSample({"text": str(n)} for n in range(9)).event_field() == ""


def test_a_real_runs_telemetry():
    found = read(DATA / "gpt2_baseline.zip" / "telemetry.jsonl")
    lanes = {name: lane.series.y.tolist() for name, lane in found.lanes.items()}
    assert lanes == {"run.start": [0], "token.emit": [1, 2, 3, 4, 5, 6], "run.end": [7]}
    assert plots(found) == ["logprob", "entropy", "latency_ms", "step"]
    assert found.constants == {"tokens": 6}
    assert points(found.fields["entropy"][0].series)[0] == (1798172971.217577, 1.1786179542541504)


def test_a_missing_value_is_no_point_and_any_other_that_is_no_number_is_a_gap(tmp_path):
    values = [1, None, math.nan, "n/a", True, [1], {"b": 5}, 2.5]
    records = [{"a": value} for value in values] + [{}, 3, {"a": 4}]
    found = read(write(tmp_path / "a.jsonl", records))
    gaps = [(n, None) for n in range(1, 7)]
    assert points(found.fields["a"][0].series) == [(0, 1), *gaps, (7, 2.5), (10, 4)]
    assert points(found.fields["a.b"][0].series) == [(6, 5)]
    assert points(found.fields["$"][0].series) == [(9, 3)]


def test_numbers_written_as_text_are_drawn_but_free_text_is_not(tmp_path):
    records = [{"update": str(n), "lr": f"{n}e-05", "text": "7" if n else "a"} for n in range(4)]
    found = read(write(tmp_path / "a.jsonl", records))
    assert (found.clock, list(found.fields)) == (RecordClock("update"), ["lr"])
    assert points(found.fields["lr"][0].series)[3] == (3, 3e-5)


def test_late_fields_unsorted_times_and_records_without_one(tmp_path):
    records = telemetry(9000)[::-1]
    records[8000]["eval"] = {"loss": 0.5}
    del records[5]["timestamp"]
    found = read(write(tmp_path / "a.jsonl", records))
    assert points(found.fields["eval.loss"][0].series) == [(records[8000]["timestamp"], 0.5)]
    timed = [(r["timestamp"], r["entropy"]) for r in records if "timestamp" in r]
    assert points(found.fields["entropy"][0].series) == sorted(timed)
    assert found.untimed == 1


def test_the_user_may_choose_other_fields(tmp_path):
    found = read(write(tmp_path / "a.jsonl", telemetry(40)), time="step", event="text")
    assert found.fields["entropy"][0].series.x.tolist() == list(range(40))
    assert set(found.lanes) == {" the", " <b>", "日本", "↵"}
    assert "timestamp" in found.fields


def test_the_guess_improves_as_a_young_file_grows(tmp_path):
    file = open_jsonl(write(tmp_path / "a.jsonl", [{"config": {"lr": 0.1}}]))
    reader = TelemetryReader(FieldChoice())
    assert reader.catch_up(file.update(), Progress()).clock == RecordClock()
    append(file.path, telemetry(5))
    assert reader.catch_up(file.update(), Progress()).clock == RecordClock("timestamp", True)
    append(file.path, telemetry(5, 5))
    assert len(reader.catch_up(file.update(), Progress()).fields["entropy"][0].series) == 10
    write(file.path, telemetry(2))
    assert len(reader.catch_up(file.update(), Progress()).fields["entropy"][0].series) == 2


@pytest.mark.parametrize("last_start", [3000, 5], ids=["in order", "a late one"])
def test_the_lanes_of_a_growing_log_hold_each_of_its_spans(tmp_path, monkeypatch, last_start):
    monkeypatch.setattr("runglass.backend.telemetry.lanes._BLOCK_RECORDS", 100)
    names = ["load"] * 1200 + ["load", "step", "step"] * 100 + ["save", "step"]
    starts = [START + n for n in (*range(len(names) - 1), last_start + 0.5)]
    spans = [{"event": e, "start": x, "end": x + 7} for e, x in zip(names, starts, strict=True)]
    path, reader = (
        write(tmp_path / "log.jsonl", text_of(spans[:1100])),
        TelemetryReader(FieldChoice()),
    )
    log = open_jsonl(path)
    for first, stop in ((1100, 1100), (1100, 1350), (1350, len(spans))):
        append(path, text_of(spans[first:stop]))
        lanes = reader.catch_up(log.update(), Progress()).lanes
        assert set(lanes) == set(names[:stop])
        for name, lane in lanes.items():
            own = sorted((starts[n], n) for n in range(stop) if names[n] == name)
            assert points(lane.series) == own
            assert points(lane.ends) == [(x, x + 7) for x, _ in own]


def test_endless_keys_and_events_are_bounded(tmp_path):
    records = [{"event": f"e{n}", f"key{n // 2}": n} for n in range(3000)]
    found = read(write(tmp_path / "a.jsonl", records))
    assert (len(found.fields), len(found.lanes)) == (MOST_FIELDS - 1, MOST_LABELS + 1)
    assert found.omits_fields
    assert found.untimed == 0


def test_settings_in_the_first_record_neither_crowd_out_nor_precede_the_rest(tmp_path):
    settings = {"timestamp": START, "config": {f"option{n}": n for n in range(300)}}
    found = read(write(tmp_path / "a.jsonl", [settings, *telemetry(50)]))
    assert (plots(found), len(found.constants)) == (["entropy", "step"], 300)
    assert not found.omits_fields


def test_of_records_at_one_time_the_one_with_the_field_is_found(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"step": n // 2, "ab"[n % 2]: 1} for n in range(10)])
    found, records = read(path), indexed(path)
    assert found.record_near(2.2, records, Progress()) == 4
    assert found.record_near(2.2, records, Progress(), having="b") == 5


def assert_holds_every_number(path):
    records = JsonlFile(Folder(path.parent), path.name).update()
    found = TelemetryReader(FieldChoice("", "", "")).catch_up(records, Progress())
    expected = {}
    for number, record in enumerate(records.values(0, None, Progress())):
        for name, value in flatten(record).items():
            if type(value) in (int, float) and math.isfinite(value):
                expected.setdefault(name, []).append((number, float(value)))
    finite = {
        name: [
            point
            for point in points(lines[0].series)
            if point[1] is not None and np.isfinite(point[1])
        ]
        for name, lines in found.fields.items()
    }
    assert {name: each for name, each in finite.items() if each} == expected
    TelemetryReader(FieldChoice()).catch_up(records, Progress())


values = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.just("x")),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["a", "event", "é", 'q"', "NaN", "time"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(values, max_size=8))
def test_columns_hold_what_the_records_hold(tmp_path, records):
    (tmp_path / "a.jsonl").unlink(missing_ok=True)
    assert_holds_every_number(write(tmp_path / "a.jsonl", records))


def test_a_key_with_escapes_is_read_and_hides_no_later_key(tmp_path):
    records = [{'q"': None}, {"a": 0, "C:\\x\n": {"\ud800": 1}}]
    assert_holds_every_number(write(tmp_path / "a.jsonl", records))


def test_mutated_logs_give_the_right_columns(tmp_path):
    clean = text_of([*telemetry(5), {"timestamp": iso(START), "a": {"b": math.nan, "c": [1]}}])
    for data in mutations(clean, 120):
        (tmp_path / "a.jsonl").unlink(missing_ok=True)
        assert_holds_every_number(write(tmp_path / "a.jsonl", data))


def test_previews_are_short_and_exact():
    assert preview({"a": [1, None, "é\n"]}) == json.dumps(
        {"a": [1, None, "é\n"]}, ensure_ascii=False
    )
    assert preview("x" * 10**6) == "x" * 200 + "…"
    assert len(preview(list(range(10**5)))) == 201
    assert flatten({"a.b": 1, "a": {"b": 2}}) == {"a.b": 1, "a.b′": 2}


def test_an_overlay_names_its_logs_by_what_differs(tmp_path):
    paths = []
    for name in ("fast", "slow"):
        (tmp_path / name).mkdir()
        paths.append(write(tmp_path / name / "log.jsonl", telemetry(3)))
    assert list(open_source(*paths, kind="overlay").files) == ["fast", "slow"]
    with open_source(paths[0], DATA / "gpt2_baseline.zip", kind="overlay") as overlay:
        files = overlay.info(Progress())["files"]
    assert {name: facts["records"] for name, facts in files.items()} == {
        "log.jsonl": 3,
        "gpt2_baseline.zip": 8,
    }
    with pytest.raises(UnsupportedError, match="neither a JSONL file nor a run"):
        open_source(paths[0], tmp_path, kind="overlay")
    with pytest.raises(RequestError, match="two or more"):
        open_source(paths[0], paths[0], kind="overlay")
