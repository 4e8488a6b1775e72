import pytest

from tests.support.data import unpack


@pytest.fixture
def source(tmp_path):
    """Two datasets of four groups a side."""
    return unpack("sharded.zip", tmp_path) / "sharded"


@pytest.fixture
def destination(tmp_path):
    return tmp_path / "out"
