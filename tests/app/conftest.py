import pytest

from tests.support.samples import one_of_each


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return one_of_each(tmp_path_factory.mktemp("samples"))
