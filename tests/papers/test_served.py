"""Exports a tiny model of each method once, and tests it through the serving API."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from PIL import Image

from gemzsl import Recognizer
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl_training.context import TrainedModel
from gemzsl_training.data.public.cub import read_cub
from gemzsl_training.methods.registry import load_recipe
from gemzsl_training.pipeline import TrainingPipeline
from tests.fixtures import toy
from tests.fixtures.support import run_server
from tests.papers import tiny

IMAGE = toy.draw_bird(toy.UNSEEN[0], 100)[0]


class ExportedModel(NamedTuple):
    directory: Path
    trained: TrainedModel
    data_directory: Path


@pytest.fixture(scope="module", params=["gem-paper-cub", "vse-paper-cub", "vse"])
def exported(request, toy_data, runs_directory):
    """A model of each recipe. `vse` trains on a custom dataset, with the default recipe's cache."""
    name, directory = request.param, runs_directory / request.param
    if name != "vse":
        return ExportedModel(directory, tiny.run_recipe(toy_data, runs_directory, name), toy_data)
    data_directory = request.getfixturevalue("parts_data")
    cache = request.getfixturevalue("mixed_model").with_name("cache")
    encoder_toml = toy.MIXED_RECIPE.partition("[attention]")[0]
    recipe_path = runs_directory / "vse.toml"
    recipe_path.write_text(f"base = 'vse'\n{encoder_toml}[validation]\nfolds = 2\nsteps = 60\n")
    recipe = load_recipe(str(recipe_path), tiny.FROZEN_VSE_OVERRIDES, 0)
    feature_files = set(cache.rglob("crop features*"))
    trained = TrainingPipeline(data_directory, recipe, directory).run("cpu", cache)
    assert set(cache.rglob("crop features*")) == feature_files, (
        "cached crop features were not reused"
    )
    return ExportedModel(directory, trained, data_directory)


@pytest.fixture(scope="module")
def recognizer(exported):
    with Recognizer.load(exported.directory, precision="fp32") as loaded:
        results = loaded.import_classes(exported.data_directory)
        assert [result.status for result in results].count("created") == 6
        yield loaded


def test_model_recognizes_unseen_classes(exported):
    accuracy = ModelDirectory.open(exported.directory).manifest.accuracy
    assert accuracy["t1"] > 45  # Chance is 17.
    assert accuracy["h"] > 15
    assert accuracy["traits"][max(accuracy["traits"], key=int)]["t1"] > 40
    assert accuracy["examples"]["t1"] > max(accuracy["t1"] - 5, 45)
    assert accuracy["unknown_test_photos"] < 25


def test_both_runtimes_match_pytorch(exported, recognizer):
    pixels, sizes = pad_to_square_batch([IMAGE, IMAGE.resize((50, 90)), IMAGE], 128)
    inputs = pixels, sizes, np.float32([0, 0, 1])
    with torch.no_grad():
        expected_outputs = exported.trained.image_graph(*map(torch.from_numpy, inputs))
    with Recognizer.load(exported.directory, runtime="torchscript") as scripted:
        for candidate in (recognizer, scripted):
            outputs = candidate._engine.runtime.run_image(inputs)
            for actual, expected in zip(outputs, expected_outputs, strict=True):
                np.testing.assert_allclose(actual, expected, rtol=0.02, atol=0.01)
    manifest, (_, gaze, maps, *_) = recognizer.manifest, expected_outputs
    assert maps.shape[1] == len(manifest.attributes) + len(manifest.parts)
    np.testing.assert_allclose(maps.sum((2, 3)), 1, atol=1e-4)
    np.testing.assert_allclose(gaze.sum((1, 2)), 1, atol=1e-4)


def test_noise_is_unknown_and_predictions_have_explanations(recognizer):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 2, (12, 16, 3), np.uint8) * 255)
    assert recognizer.classify(noise.resize((128, 96), Image.Resampling.NEAREST)).unknown
    result = recognizer.classify(IMAGE, mode="zsl", explain=True)
    assert result.predictions[0].explanation.for_


def test_manifest_describes_the_method(exported, recognizer):
    manifest, name = recognizer.manifest, exported.directory.name
    assert manifest.capabilities.human_gaze == (name == "gem-paper-cub")
    assert manifest.parts == ([] if name == "gem-paper-cub" else [f"part {n}" for n in "1234"])
    assert ("int8" in manifest.precisions) == (name == "vse")
    assert not any("word" in key for key in exported.trained.image_graph.state_dict())


@pytest.mark.parametrize("exported", ["gem-paper-cub"], indirect=True)
def test_gem_zsl_scores_follow_equation_8_and_gaze_matches_fixations(exported, recognizer):
    dataset, calibration = read_cub(exported.data_directory), recognizer.manifest.calibration
    embedding = recognizer.embed_image(IMAGE).embedding
    table = np.concatenate([dataset.seen.attributes, dataset.unseen.attributes])
    cosines = table @ embedding / np.linalg.norm(table, axis=1) / np.linalg.norm(embedding)
    penalized = 20 * cosines - calibration.gamma * (np.arange(38) < 32)
    predictions = recognizer.classify(IMAGE, top_k=38).predictions
    scores = {prediction.name: prediction.score for prediction in predictions}
    actual = [scores[name] for name in dataset.seen.names + dataset.unseen.names]
    assert actual == pytest.approx(penalized / calibration.gzsl_temperature, abs=2e-3)
    assert recognizer.manifest.accuracy["gaze_auc"] > 0.7


@pytest.mark.parametrize("exported", ["vse-paper-cub"], indirect=True)
def test_server_renders_a_heatmap_per_part(exported, image_bytes, tmp_path):
    with run_server("--model", exported.directory, "--state", tmp_path) as client:
        params = {"image_id": client.post("/classify", content=image_bytes).json()["image_id"]}
        bodies = [
            client.get("/gaze", params=params | {"attribute": part, "format": "json"}).json()
            for part in ("part 1", "part 2")
        ]
        overlay = client.get("/gaze", params=params | {"attribute": "part 4"}).content
    assert not np.allclose(*(body["heatmap"] for body in bodies), atol=0.01)
    assert Image.open(io.BytesIO(overlay)).size == IMAGE.size
