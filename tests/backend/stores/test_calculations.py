import gc

import numpy as np
import pytest
import zarr

from runglass.backend.core.progress import Progress
from runglass.backend.files import Folder
from runglass.backend.formats.registry import open_source
from runglass.backend.formats.zarr.array import ZarrArray
from runglass.backend.stores.calculation_records import read_scalars
from runglass.backend.stores.layout import find_layout
from runglass.backend.stores.overview import usage_by_dataset
from runglass.backend.stores.ragged import ONE_EACH
from tests.backend.stores.making import rows_named, sample, write_group


class Opened:
    def __init__(self, path):
        self.store = open_source(path)
        self.layout = self.store.layout(Progress())
        self.table = self.store.calculations(self.layout, Progress())

    def shares(self, position, **chosen):
        arrays = self.store.arrays_of(self.layout, self.table.group_at(position))
        found = arrays.shares(self.table[position].row, chosen, Progress())
        return {share.member.label: share for share in found}

    def values(self, share):
        return self.store.part(share.member.array, share.rows).read((), Progress())

    def search(self, query):
        return [self.table[at].calc_id for at in self.table.search(query, Progress())]


def test_the_layout_has_datasets_at_any_depth(tmp_path):
    for path in ("p1/a/x.zarr", "p1/a/b/y.zarr", "p1/top.zarr", "p2/a/bare", "p2/.partial/z.zarr"):
        write_group(tmp_path / path)
    (tmp_path / "p2/a/lost.zarr").mkdir()
    (tmp_path / "p1/a/loop").symlink_to(tmp_path / "p1")
    assert find_layout(Folder(tmp_path), Progress()).groups == {
        "p1": {"": ["top.zarr"], "a": ["x.zarr"], "a/b": ["y.zarr"]},
        "p2": {"a": ["bare", "lost.zarr"]},
    }


def test_each_calculation_is_the_same_before_and_after_a_merge(tmp_path):
    root = sample("sharded", tmp_path)
    sharded, merged = Opened(root), Opened(sample("merged", tmp_path))
    offsets_of = {"atomic_number": "atom", "coords": "atom", "ecp_electrons": "ecp", "fock": "fock"}
    assert len(sharded.table) == len(merged.table) == 37
    for position in range(0, 37, 4):
        found = sharded.table[position]
        assert found.group in merged.table.group_at(position).merged_from
        shares, merged_shares = sharded.shares(position), merged.shares(position)
        assert len(shares) == 8
        for label, share in shares.items():
            side, name = label.split("/")
            group = zarr.open_group(root / side / found.dataset / found.group)
            assert group.attrs["calc_id"][found.row] == merged.table[position].calc_id
            rows = slice(found.row, found.row + 1)
            if name in offsets_of:
                rows = slice(*group[f"{offsets_of[name]}_offsets"][found.row : found.row + 2])
            np.testing.assert_array_equal(sharded.values(share), group[name][rows])
            np.testing.assert_array_equal(merged.values(merged_shares[label]), group[name][rows])
            assert not share.is_guess


def test_usage_is_split_by_dataset(tmp_path):
    opened = Opened(root := sample("sharded", tmp_path))
    usage = usage_by_dataset(opened.store.tree, opened.layout, Progress())
    sizes = [path.stat().st_size for path in root.glob("p?/ani2x/**/*") if path.is_file()]
    assert usage["ani2x"] == (len(sizes), sum(sizes))
    assert usage[None].files == sum(usage[name].files for name in opened.layout.datasets) + 2


def test_search_wants_every_word_in_any_column(tmp_path):
    write_group(tmp_path / "water/a.zarr", rows_named("Dimer", "tri\tmer\n", "ΣΑΣ"))
    write_group(tmp_path / "water/b.zarr", rows_named())
    write_group(tmp_path / "salt/a.zarr", rows_named("dimer", 7))
    opened = Opened(tmp_path)
    assert opened.search("") == ["dimer", "7", "Dimer", "tri mer ", "ΣΑΣ"]
    assert opened.search("DIMER") == ["dimer", "Dimer"]
    assert opened.search("mer water rhf") == ["Dimer", "tri mer "]
    assert opened.search("runs/σας") == ["ΣΑΣ"]
    assert opened.search("dimer 7") == []


@pytest.fixture
def ambiguous(tmp_path):
    six, rows = np.arange(6), rows_named("a", "b")
    first = {"atom_offsets": [0, 2, 6], "mo_offsets": [0, 5, 6], "pair_offsets": [0, 0, 2]}
    first |= {"atomic": six, "occ_mo": six, "charge": six, "energy": [7, 8], "pair": [1, 2]}
    write_group(tmp_path / "p1/d/g.zarr", rows, **first, constant=3.0, stray=np.arange(9))
    write_group(tmp_path / "p2/d/g.zarr", rows, atom_forces=six)
    return Opened(tmp_path)


def test_a_shared_name_settles_which_offsets_apply(ambiguous):
    shares = ambiguous.shares(0)
    expected = {"p1/atomic": 2, "p1/occ_mo": 5, "p1/pair": 0, "p2/atom_forces": 2}
    assert {label: len(shares[label].rows) for label in expected} == expected
    assert not any(shares[label].is_guess for label in expected)
    assert ambiguous.values(shares["p1/constant"]) == 3
    assert "neither n_calc nor" in shares["p1/stray"].problem


def test_otherwise_it_is_a_guess_until_the_user_chooses(ambiguous):
    charge, energy = (ambiguous.shares(1)[label] for label in ("p1/charge", "p1/energy"))
    assert (charge.is_guess, charge.choices) == (True, ("p1/atom_offsets", "p1/mo_offsets"))
    assert (energy.is_guess, energy.indexed_by) == (True, ONE_EACH)
    chosen = ambiguous.shares(1, **{"p1/charge": "p1/mo_offsets"})["p1/charge"]
    assert (chosen.is_guess, ambiguous.values(chosen).tolist()) == (False, [5])


def test_offsets_out_of_order_give_no_slice(tmp_path):
    write_group(tmp_path, rows_named("a", "b"), x_offsets=[0, 9, 4], x=np.arange(4), e=[1, 2])
    shares = Opened(tmp_path).shares(0)
    assert "out of order" in shares["x"].problem
    assert shares["e"].rows == range(1)


def test_reading_the_scalars_keeps_no_array_open(tmp_path):
    def open_arrays():
        gc.collect()
        return sum(type(each) is ZarrArray for each in gc.get_objects())

    for number in range(3):
        write_group(tmp_path / f"g{number}.zarr", rows_named("a", "b"), energy=np.full(2, number))
    opened, before = Opened(tmp_path), open_arrays()
    scalars = read_scalars(opened.store, opened.layout, opened.table, Progress())
    assert scalars["energy"].tolist() == [0, 0, 1, 1, 2, 2]
    assert open_arrays() == before
