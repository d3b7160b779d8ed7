import pytest

from tests.fixtures import toy


@pytest.fixture(scope="session")
def runs_directory(tmp_path_factory):
    """The output directory of the tiny models, which share one training cache."""
    return tmp_path_factory.mktemp("papers")


@pytest.fixture(scope="session")
def separable_data(create_shared_directory):
    """The toy dataset with a distinct color per attribute, which tiny networks learn quickly."""
    return create_shared_directory(
        "toy-separable", lambda root: toy.write_dataset(root, toy.DISTINCT_PALETTES)
    )
