"""CF decoding, against xarray."""

import datetime
import random
import warnings

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from runglass.backend.core.errors import DamagedError
from runglass.backend.data.cf import coding_of, decoded
from runglass.backend.data.cf_time import calendar_dates, coarsest
from runglass.backend.data.raw_array import MemoryArray
from runglass.backend.files import Location
from tests.backend.formats.zarr.making import ours
from tests.support.data import unpack

pytestmark = pytest.mark.filterwarnings("ignore:.*(onsolidated|fill values|_FillValue)")


def in_memory(values, **attributes):
    return MemoryArray(Location.of("a"), np.asarray(values), attributes=attributes)


def by_xarray(values, **attributes):
    with warnings.catch_warnings(action="ignore"):
        return xr.decode_cf(xr.Dataset({"a": ("x", values, attributes)}))["a"].values


@pytest.mark.parametrize("version", [2, 3])
def test_the_samples_decode_as_in_xarray(tmp_path, version):
    root = next(unpack(f"arrays/sst_v{version}.zarr.zip", tmp_path).iterdir())
    theirs = xr.open_zarr(root, consolidated=False, chunks=None)
    found = {name: decoded(ours(root / name)).read() for name in theirs.variables}
    for name, values in found.items():
        np.testing.assert_array_equal(values, theirs[name].values)
    assert found["sst"][0, 18, 0] == pytest.approx(298.12)
    assert np.nanmean(found["sst"]) == pytest.approx(287.3295, abs=1e-4)
    assert np.isnan(found["f32"]).sum() == 2160
    assert str(found["time"][1]) == "2020-02-01"


@pytest.mark.parametrize("version", [2, 3])
def test_what_xarray_writes_comes_back(tmp_path, version):
    written = {
        "dates": np.array(["2001-02-03T04:05", "NaT", "1950-01-01"], "M8[ns]"),
        "spans": np.array([90, "NaT", -30], "m8[m]").astype("m8[ns]"),
        "flags": np.array([True, False, True]),
        "counts": np.array([0, 1, 2]),
        "absent": np.array([1.5, np.nan, np.nan]),
    }
    encoding = {"absent": {"_FillValue": -1.0, "chunks": (1,)}}
    dataset = xr.Dataset({name: ("x", values) for name, values in written.items()})
    dataset.to_zarr(tmp_path, zarr_format=version, encoding=encoding, consolidated=False)
    for name, values in written.items():
        found = decoded(ours(tmp_path / name)).read()
        assert found.dtype.kind == values.dtype.kind
        np.testing.assert_array_equal(found, values)


@given(st.sampled_from(["i1", "u1", "i2", "u2", "i4", "i8", "f4", "f8"]), st.data())
def test_packing_and_masking_are_xarrays(dtype, data):
    stored = np.array(data.draw(st.lists(st.integers(-128, 127), min_size=1))).astype(dtype)
    present = st.sampled_from(stored.tolist())
    term = st.floats(-1000, 1000, width=32)
    if dtype in ("i1", "u1", "i2", "u2", "f4") and data.draw(st.booleans()):
        both = {"scale_factor": term.map(np.float32), "add_offset": term.map(np.float32)}
        attributes = data.draw(st.fixed_dictionaries(both))
    else:
        either = {"scale_factor": term, "add_offset": term}
        attributes = data.draw(st.fixed_dictionaries({}, optional=either))
    if data.draw(st.booleans()):
        attributes["_FillValue"] = data.draw(present)
    if dtype in ("i1", "i2", "i4") and data.draw(st.booleans()):
        attributes["_Unsigned"] = "true"
    elif data.draw(st.booleans()):
        attributes["missing_value"] = data.draw(st.lists(present, min_size=1, max_size=3))
    found = decoded(in_memory(stored, **attributes)).read()
    np.testing.assert_array_equal(found, by_xarray(stored, **attributes), strict=True)


@given(
    st.sampled_from(["days", "hours", "minutes", "seconds", "milliseconds", "nanoseconds"]),
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%F %R -06:30"]),
    st.lists(st.integers(-20_000, 20_000), min_size=1),
    st.sampled_from(["i4", "i8", "f8"]),
)
def test_times_are_xarrays(unit, reference, form, counts, dtype):
    stored = np.array(counts, dtype)
    if dtype == "f8" and unit != "nanoseconds":
        stored /= 8
    attributes = {"units": f"{unit} since {reference:{form}}", "_FillValue": 7}
    found = decoded(in_memory(stored, **attributes)).read()
    np.testing.assert_array_equal(found, by_xarray(stored, **attributes))


@pytest.mark.parametrize(
    ("units", "calendar", "count", "date"),
    [
        # The first hour of the NCEP reanalysis, whose reference is a Julian date.
        ("hours since 1-1-1 00:00:0.0", "standard", 17_067_072.0, "1948-01-01"),
        ("days since 1582-10-04", "gregorian", 1, "1582-10-15"),
        ("days since 1582-10-04", "proleptic_gregorian", 1, "1582-10-05"),
        ("days since 2000-02-28", "noleap", 1.5, "2000-03-01T12:00"),
        ("days since 1850-01-01", "365_day", 365 * 1000 + 364, "2850-12-31"),
        ("d since 0001-01-01", "noleap", 365 * 3 + 59, "0004-03-01"),
    ],
)
def test_calendars(units, calendar, count, date):
    for stored in ([count], count):
        times = decoded(in_memory(stored, units=units, calendar=calendar)).read()
        assert str(coarsest(times.reshape(1))[0]) == date


@pytest.mark.parametrize(
    ("units", "calendar", "counts", "dates"),
    [
        # The dates are those of xarray with cftime.
        ("days since 2000-01-01", "360_day", [-1, 59, 360], "1999-12-30 2000-02-30 2001-01-01"),
        ("hours since 1850-02-30", "360_day", [36.0, np.nan], "1850-03-01T12:00 NaT"),
        ("months since 1960-01-01", "360_day", [0.5, 13.5], "1960-01-16 1961-02-16"),
        ("days since 2001-02-28", "all_leap", [1, 367], "2001-02-29 2002-02-29"),
        ("days since 1900-02-28", "julian", [1, 366], "1900-02-29 1901-02-28"),
    ],
)
def test_dates_that_numpy_lacks_are_text(units, calendar, counts, dates):
    assert calendar_dates(np.array(counts), units, calendar) == dates.split()


@pytest.mark.parametrize(("count", "since"), [(2451545, "-4713-01-01"), (-1, "0001-01-01")])
def test_julian_years_before_the_first_are_refused_rather_than_miscounted(count, since):
    with pytest.raises(ValueError, match="has no year"):
        calendar_dates(np.array([count]), f"days since {since}", "julian")


@pytest.mark.parametrize(
    ("attributes", "said"),
    [
        ({"units": "days since 2000-01-01", "calendar": "360_day"}, "360_day"),
        ({"units": "months since 2000-01-01"}, "months"),
        ({"units": "days since the start"}, "the start is no date"),
        ({"scale_factor": "much"}, "scale_factor is not a number"),
    ],
)
def test_what_cannot_be_decoded_stays_as_stored_and_is_said(attributes, said):
    array = in_memory([1, 2], **attributes)
    assert decoded(array) is array
    assert said in coding_of(array).note


def test_a_time_out_of_range_is_damage_and_not_another_date():
    with pytest.raises(DamagedError, match="beyond the range"):
        decoded(in_memory([1e30], units="days since 2000-01-01")).read()


def test_mutated_attributes_raise_only_our_errors():
    rng = random.Random(0)
    odd = [None, True, "", "NaN", "AAAA", "true", "bool", "timedelta64[s]", [], [1, "a"], {}, 0, -1]
    odd += [0.5, 1e308, 10**400, 2**64, float("inf"), "noleap", "hours", "ns since 1-1-1"]
    odd += ["days since 999999-1-1", "s since 2000-13-45", "days since -5-1-1", "us since 1970"]
    names = ["scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units"]
    for _ in range(3000):
        attributes = {n: rng.choice(odd) for n in rng.sample([*names, "calendar", "dtype"], 3)}
        stored = np.array([0, 1, -1]).astype(rng.choice(["i1", "u8", "i8", "f2", "f8", "?"]))
        array = decoded(in_memory(stored, **attributes))
        try:
            assert array.chunk((0,)).dtype == array.dtype
        except DamagedError as error:
            assert "beyond the range" in error.cause


@pytest.mark.parametrize("fill", [0, None])
def test_a_fill_value_of_zero_in_zarr_2_is_missing_only_if_it_is_stated(tmp_path, fill):
    data = xr.Dataset({"a": ("x", np.array([0, 1, 2], "i2"))})
    data.to_zarr(tmp_path, zarr_format=2, encoding={"a": {"_FillValue": fill}})
    expected = xr.open_zarr(tmp_path)["a"].values
    assert np.isnan(expected[0]) == (fill == 0)
    np.testing.assert_array_equal(decoded(ours(tmp_path / "a")).read(), expected)
