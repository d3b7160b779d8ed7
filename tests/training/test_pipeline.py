"""The training pipeline: reading CUB, resuming from the step cache, and recipes."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from gemzsl import GemzslError
from gemzsl_training import pipeline
from gemzsl_training.data.public.cub import read_cub
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.methods.gem import train
from gemzsl_training.methods.registry import METHODS, Method, load_recipe
from tests.fixtures import toy


def test_the_split_is_joined_on_file_names(toy_data):
    dataset = read_cub(toy_data)
    assert dataset.unseen.names == [toy.get_name(species) for species in toy.UNSEEN]
    assert [len(part) for part in (dataset.seen.train, dataset.seen.test, dataset.unseen.test)] == [
        384,
        64,
        84,
    ]
    sample = dataset.unseen.test[20]
    assert sample.path.parent.name.endswith(dataset.unseen.names[sample.label].replace(" ", "_"))
    assert sample.parts.tolist() == [
        list(point) for point in toy.draw_bird(toy.UNSEEN[sample.label], int(sample.path.stem))[1]
    ]


def test_an_interrupted_extraction_resumes(tmp_path):
    requested_rows = []

    def compute(rows):
        requested_rows.append(rows)
        for row in rows:
            if row == 300 and len(requested_rows) == 1:
                raise KeyboardInterrupt
            yield [torch.tensor([row, -row])]

    cache = StepCache(tmp_path, "key")
    with pytest.raises(KeyboardInterrupt):
        cache.get_or_compute_rows("numbers", 600, compute)
    for _ in range(2):
        assert cache.get_or_compute_rows("numbers", 600, compute)[0][:, 0].tolist() == list(
            range(600)
        )
    assert requested_rows == [range(600), range(256, 600)]
    assert cache.with_key("a") == cache.with_key("a") != cache.with_key("b")


def test_a_second_run_uses_the_cache_and_receives_no_test_data(
    toy_data, toy_run, tmp_path, monkeypatch
):
    _, first_model, cache = toy_run
    datasets, modification_times = [], {path: path.stat().st_mtime_ns for path in cache.rglob("*")}

    def record_and_train(context):
        datasets.append(context.dataset)
        return train.train_gem(context)

    def interrupt(trained, *_):
        raise KeyboardInterrupt(trained)

    monkeypatch.setitem(METHODS, "gem", Method(METHODS["gem"].config_type, record_and_train))
    monkeypatch.setattr(pipeline, "write_graphs", interrupt)
    recipe = load_recipe(str(toy_data / "recipe.toml"), [], 0)
    with pytest.raises(KeyboardInterrupt) as interruption:
        pipeline.TrainingPipeline(toy_data, recipe, tmp_path / "again").run("cpu", cache)
    assert interruption.value.args[0].calibration == first_model.calibration
    assert modification_times == {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    assert not list(tmp_path.iterdir())
    assert (
        datasets[0].unseen.names,
        datasets[0].unseen.attributes.size,
        datasets[0].seen.test,
    ) == (
        [],
        0,
        [],
    )


def test_the_codebook_is_predicted_not_copied(model, toy_data):
    table, predicted = (
        read_cub(toy_data).seen.attributes,
        load_file(model / "codebook.safetensors")["predicted_attributes"],
    )
    assert np.corrcoef(table.ravel(), predicted.ravel())[0, 1] > 0.8
    assert np.abs(table - predicted).max(1).min() > 0.01


@pytest.mark.parametrize(
    ("removed_path", "expected"),
    [
        ("xlsa17", "res101.mat"),
        ("CUB_200_2011/images", "532 images"),
        ("CUB_200_2011", "has no"),
    ],
)
def test_missing_data_is_reported_before_training(toy_data, tmp_path, removed_path, expected):
    shutil.rmtree(shutil.copytree(toy_data, tmp_path / "data") / removed_path)
    with pytest.raises(GemzslError, match=expected):
        pipeline.TrainingPipeline(
            tmp_path / "data", load_recipe("birds", [], 0), tmp_path / "model"
        )


def test_recipe_overrides_are_applied_and_validated():
    recipe = load_recipe("birds", ["look.keep=[90, 60]", "backbone.repo=me/mine"], 3)
    assert (recipe.look.keep, recipe.backbone.repo, recipe.seed) == ([90, 60], "me/mine", 3)
    for override, expected in (
        ("look.sied=1", "look.sied"),
        ("look.side=-1", "greater"),
        ("x", "KEY=VALUE"),
    ):
        with pytest.raises(GemzslError, match=expected):
            load_recipe("birds", [override], 0)
