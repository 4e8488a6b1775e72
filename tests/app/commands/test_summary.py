"""`runglass summary`, and the common commands on traces."""

import numpy as np
import pytest

from tests.backend.traces.made import FINISHED, expected, make_trace, normal, sample
from tests.support.cli import runglass, runglass_child
from tests.support.data import fingerprint
from tests.support.faults import disk_full_at, killed_after


@pytest.fixture
def trace(tmp_path):
    return make_trace(tmp_path / "t", {"a": normal(2, 40), "b": normal(2, 40, 50, seed=1)})


@pytest.mark.parametrize("name", FINISHED)
def test_the_samples_have_arvizs_values(name):
    right = expected(name)
    outcome = runglass("summary", sample(name), "--json")
    assert outcome.status == 0
    ours = {(e["variable"], *e["index"]): e for e in outcome.json["elements"]}
    assert len(ours) == len(right["elements"])
    for wanted in right["elements"]:
        wanted["hdi_low"], wanted["hdi_high"] = wanted["hdi94"]
        element = ours[wanted["variable"], *wanted["index"]]
        tolerance = 1e-4 if wanted["dtype"] == "float32" else 1e-6
        figures = element.keys() & wanted.keys() - {"variable", "index"}
        assert len(figures) == 9
        for key in figures:
            assert element[key] == pytest.approx(wanted[key], rel=tolerance), element["label"]
    facts = runglass("info", sample(name), "--json").json
    assert (facts["kind"], facts["problems"]) == ("trace", [])
    assert facts["draws_per_chain"] == [right["draws"]] * 4
    assert facts["divergences_per_chain"] == right["divergences"]
    assert facts["ebfmi_per_chain"] == pytest.approx(right["ebfmi"], rel=1e-6)


def test_an_interrupted_trace_says_which_draws_it_used():
    facts = runglass("info", sample("interrupted"), "--json").json
    assert facts["draws_per_chain"] == [304, 304, 400, 0]
    assert facts["divergences_per_chain"] == [2, 0, 0, 0]
    text = runglass("summary", sample("interrupted"), "--var", "theta").out
    assert "theta[Choate]" in text
    assert "\nmu " not in text
    assert "the first 304 draws of chains 0, 1 and 2" in text


def test_a_dash_comes_with_its_reason(tmp_path):
    make_trace(tmp_path, {"c": np.ones((2, 20))})
    row = runglass("summary", tmp_path).out.splitlines()[1]
    assert row.split() == ["c", "1", "0", "1", "1", *"–" * 5, "constant"]
    (element,) = runglass("summary", tmp_path, "--json").json["elements"]
    assert (element["r_hat"], element["note"]) == (None, "constant")


def test_wrong_requests_are_explained(trace):
    outcome = runglass("summary", trace, "--var", "c")
    assert (outcome.status, outcome.out) == (1, "")
    assert "has no variable 'c' (it has: a, b)" in outcome.err
    assert runglass("summary", trace, "--hdi", "94").status == 2
    assert runglass("summary", sample("interrupted").with_name("hct.zip")).status == 1


def test_a_corrupt_chunk_fails_but_the_rest_is_printed(trace):
    chunk = trace / "posterior/b/c/0/1/0"
    chunk.write_bytes(b"broken")
    outcome = runglass("summary", trace, "--json")
    assert outcome.status == 1
    assert str(chunk) in outcome.err
    assert [e["mean"] is None for e in outcome.json["elements"][:2]] == [False, True]
    assert str(chunk) in runglass("verify", trace).err


@pytest.mark.parametrize("name", ["interrupted", "truncated_events"])
def test_unfinished_and_truncated_are_no_damage(name):
    assert runglass("verify", sample(name)).status == 0


def test_verify_finds_a_lost_chunk_and_ignores_staging_files(trace):
    (trace / "posterior/a/c/0/2#1").write_bytes(b"half")
    assert runglass("verify", trace).status == 0
    (trace / "posterior/a/c/0/2").unlink()
    assert "missing" in runglass("verify", trace).err


def test_extract_takes_names_paths_and_slices(trace, tmp_path):
    output = tmp_path / "out.npy"
    for arguments in ([trace, "b"], [trace, "posterior/b"], [trace / "posterior/b"]):
        outcome = runglass("extract", *arguments, "-o", output, "--slice", "1,:9", "--overwrite")
        assert (outcome.status, outcome.err) == (0, "")
        np.testing.assert_array_equal(np.load(output), normal(2, 40, 50, seed=1)[1, :9])
    assert "its variables: a, b" in runglass("extract", trace, "-o", tmp_path / "x.npy").err
    assert "would change the source" in runglass("extract", trace, "a", "-o", trace / "a.npy").err


def test_extract_warns_of_fill_values(tmp_path):
    outcome = runglass("extract", sample("interrupted"), "logp", "-o", tmp_path / "logp.npy")
    assert "304, 304, 400, 0 of 400 draws" in outcome.err
    assert list(np.isfinite(np.load(tmp_path / "logp.npy")).sum(axis=1)) == [304, 304, 400, 0]


def test_a_bundle_is_the_same_trace(trace, tmp_path):
    before, bundle = fingerprint(trace), tmp_path / "bundle.zip"
    assert runglass("bundle", trace, "-o", bundle).status == 0
    assert runglass("verify", bundle).status == 0
    assert runglass("summary", bundle).out == runglass("summary", trace).out
    assert fingerprint(trace) == before


@pytest.mark.parametrize("fault", [killed_after, disk_full_at])
@pytest.mark.parametrize("command", [["bundle"], ["extract", "b"]])
def test_a_fault_leaves_no_output(trace, tmp_path, command, fault):
    before, output = fingerprint(trace), tmp_path / "out"
    outcome = runglass_child(command[0], trace, *command[1:], "-o", output, before=fault(1))
    assert outcome.status != 0
    assert not output.exists()
    assert fingerprint(trace) == before


def test_a_narrow_posterior_far_from_zero_keeps_its_digits(tmp_path):
    make_trace(tmp_path, {"wide": normal(2, 40), "year": 2024 + normal(2, 40) / 100})
    wide, year = (line.split() for line in runglass("summary", tmp_path).out.splitlines()[1:3])
    assert wide[1:5] == ["0.1203", "0.9697", "-1.32", "1.822"]
    assert year[1:5] == ["2024.0012", "0.0097", "2023.9868", "2024.0182"]


def test_chains_that_are_stuck_apart_are_named(tmp_path):
    make_trace(tmp_path, {"x": np.arange(2.0)[:, None].repeat(7, axis=1)})
    found = runglass("summary", tmp_path, "--json").json
    assert found["elements"][0]["note"] == "the chains are stuck apart"
    assert found["warnings"][0].endswith("The worst is unbounded, for x.")
