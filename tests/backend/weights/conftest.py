import pytest

from tests.backend.weights.files import samples


@pytest.fixture
def sample_paths(tmp_path):
    return samples(tmp_path)


@pytest.fixture
def original(sample_paths):
    return sample_paths[0]


@pytest.fixture
def compressed(sample_paths):
    return sample_paths[1]


@pytest.fixture
def decoded(sample_paths):
    return sample_paths[2]
