"""Fixtures for all tests: generated datasets, tiny models, databases and servers."""

import os
from pathlib import Path
from urllib.parse import quote

import pytest
from filelock import FileLock
from hypothesis import settings

from gemzsl import Recognizer, __version__
from gemzsl.descriptions.vocabulary import Vocabulary
from tests.fixtures import toy
from tests.fixtures.postgres import find_postgres_directory, run_postgres
from tests.fixtures.support import encode_image, require_program, run_gemzsl, run_server

# The xdist workers share the CPUs, so idle OpenMP threads must not busy-wait.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    """Unset the user's GEMZSL_* variables, and make the default state a temporary directory."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ:
            if name.startswith("GEMZSL_") and not name.startswith("GEMZSL_TEST_"):
                patch.delenv(name)
        patch.setenv("GEMZSL_STATE", str(tmp_path_factory.mktemp("default-state")))
        yield


@pytest.fixture(scope="session")
def create_shared_directory(tmp_path_factory, worker_id):
    """A function that creates the directory `name` by calling `populate`, once for all workers.

    If `GEMZSL_TEST_CACHE` is set, the directories are stored there and reused by later runs.
    """
    worker_directory = tmp_path_factory.getbasetemp()
    session_directory = worker_directory if worker_id == "master" else worker_directory.parent
    root = Path(os.environ.get("GEMZSL_TEST_CACHE", session_directory))

    def create_directory(name, populate):
        directory, marker_path = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not marker_path.exists():
                directory.mkdir(exist_ok=True)
                populate(directory)
                marker_path.touch()
        return directory

    return create_directory


def train_shared_model(create_shared_directory, name, data_directory):
    """Run `gemzsl train` once and return the model directory. `cache` and `log` are beside it."""

    def train_model(root):
        recipe_path = data_directory / "recipe.toml"
        options = "--recipe", recipe_path, "--cache", root / "cache", "--device", "cpu"
        result = run_gemzsl("train", data_directory, "--output", root / name, *options)
        assert result.returncode == 0, result.stderr
        (root / "log").write_text(result.stderr + result.stdout)

    return create_shared_directory(f"{name}-run", train_model) / name


@pytest.fixture(scope="session")
def toy_data(create_shared_directory):
    """The directory of the toy bird dataset, in CUB's layout."""
    return create_shared_directory("toy", toy.write_dataset)


@pytest.fixture(scope="session")
def model(create_shared_directory, toy_data):
    """The directory of a tiny model trained on `toy_data`."""
    return train_shared_model(create_shared_directory, "toy", toy_data)


@pytest.fixture(scope="session")
def toy_run(model, toy_data, tmp_path_factory):
    """The tiny model's directory, its `TrainedModel` restored from the cache, and the cache."""
    import torch

    from gemzsl_training.context import TrainingContext
    from gemzsl_training.data.public.cub import read_cub
    from gemzsl_training.engine.step_cache import StepCache
    from gemzsl_training.methods.gem.train import train_gem
    from gemzsl_training.methods.registry import load_recipe

    cache_directory = model.with_name("cache")
    context = TrainingContext(
        dataset=read_cub(toy_data).without_test_data(),
        config=load_recipe(str(toy_data / "recipe.toml"), [], 0),
        device=torch.device("cpu"),
        cache=StepCache(cache_directory, __version__),
        temporary_directory=tmp_path_factory.mktemp("training"),
    )
    return model, train_gem(context), cache_directory


@pytest.fixture(scope="session")
def fake_model(create_shared_directory):
    """A model directory with exact embeddings of toy images. See `tests.fixtures.fake_model`."""

    def write_model(output_directory):
        from tests.fixtures.fake_model import write_fake_model

        write_fake_model(output_directory)

    return create_shared_directory("fake-model", write_model)


@pytest.fixture(scope="session")
def parts_data(create_shared_directory):
    """The directory of the machine parts dataset, in the custom layout."""
    return create_shared_directory("parts", toy.write_parts_dataset)


@pytest.fixture(scope="session")
def mixed_model(create_shared_directory, parts_data):
    """A tiny model trained on `parts_data`, with attributes of every kind and two backbones."""
    return train_shared_model(create_shared_directory, "mixed", parts_data)


@pytest.fixture
def recognizer(model):
    with Recognizer.load(model) as recognizer:
        yield recognizer


@pytest.fixture(scope="session")
def postgres():
    """A temporary PostgreSQL cluster, which tests may stop and restart."""
    with run_postgres(require_program(find_postgres_directory(), "PostgreSQL")) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def state_location(request, tmp_path_factory):
    """The location of an empty state: a SQLite directory, then a PostgreSQL URL."""
    if request.param == "sqlite":
        return tmp_path_factory.mktemp("state")
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture(scope="session")
def _server(model, tmp_path_factory):
    """A client of the session's shared server, which runs `model`."""
    with run_server("--model", model, "--state", tmp_path_factory.mktemp("state")) as client:
        yield client


@pytest.fixture
def client(_server):
    """A client of the shared server. The classes that a test registers are deleted on teardown."""
    yield _server
    for summary in _server.get("/classes").json()["classes"]:
        if not summary["seen"]:
            _server.delete(f"/classes/{quote(summary['name'], safe='')}").raise_for_status()


@pytest.fixture
def fake_model_client(fake_model, tmp_path_factory):
    """A client of a real server that runs `fake_model` on an empty state."""
    with run_server("--model", fake_model, "--state", tmp_path_factory.mktemp("state")) as client:
        yield client


@pytest.fixture(scope="session")
def image_bytes():
    """A PNG of the first unseen species, with a seed that `toy_data` does not use."""
    return encode_image(toy.draw_bird(toy.UNSEEN[0], 100)[0])


@pytest.fixture(scope="session")
def vocabulary():
    """The toy attributes, plus four that are named as in CUB."""
    extra_names = [
        "has_size::very_small_(3_-_5_in)",
        "has_size::large",
        "has_wing_shape::rounded-wings",
        "has_leg_color::grey",
    ]
    return Vocabulary.from_names([*toy.ATTRIBUTES, *extra_names])


@pytest.fixture(scope="session")
def cub():
    """The directory of the real CUB dataset, and its `Dataset`."""
    data_directory = os.environ.get("GEMZSL_TEST_DATA")
    if not data_directory:
        pytest.skip("GEMZSL_TEST_DATA is not set to a directory with CUB")
    from gemzsl_training.data.public.cub import read_cub

    return Path(data_directory), read_cub(Path(data_directory))
