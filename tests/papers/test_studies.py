"""Evaluation-only runs of each method. Chance is 1 in 6 for ZSL and 1 in 38 for GZSL."""

from dataclasses import replace

import pytest
import torch

from gemzsl import GemzslError, __version__
from gemzsl_training.context import TrainingContext
from gemzsl_training.data.public.cub import read_cub
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.methods.registry import EvaluationOnlyMethod, get_method, load_recipe
from tests.papers import tiny

BASELINE_OVERRIDES = "classifier.cosine=false", "loss.mse=0", "loss.distance=0", "loss.gaze=0"


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("gem-paper-cub", ("export=false",)),
        ("gem-paper-cub", ("export=false", *BASELINE_OVERRIDES, "train.shots=0", "train.epochs=5")),
        ("vse-paper-cub", ("export=false",)),
        ("vse-paper-cub", ("supervision=structured",)),
        ("vse-paper-cub", ("supervision=flat",)),
        ("vse-paper-cub", ("learner=devise",)),
        ("vse-paper-cub", ("learner=devise", "supervision=structured")),
    ],
)
def test_method_beats_chance_and_exports_nothing(separable_data, runs_directory, name, overrides):
    paths_before = set(runs_directory.iterdir())
    metrics = tiny.run_recipe(separable_data, runs_directory, name, *overrides)
    assert metrics["t1"] > 40
    assert metrics["h"] > 15
    assert metrics.get("zero_shot", True) == ("supervision" not in "".join(overrides))
    assert set(runs_directory.iterdir()) <= paths_before | {runs_directory / "cache"}


def test_weights_and_gamma_do_not_depend_on_test_data(separable_data, runs_directory):
    recipe, dataset = (
        tiny.load_tiny_recipe("gem-paper-cub", "export=false"),
        read_cub(separable_data),
    )
    unseen = replace(dataset.unseen, attributes=dataset.unseen.attributes[::-1].copy())
    modified = replace(
        dataset, unseen=unseen, seen=replace(dataset.seen, test=dataset.seen.test[::2])
    )

    def evaluate_dataset(data):
        cache = StepCache(runs_directory / "cache", __version__)
        context = TrainingContext(data, recipe, torch.device("cpu"), cache, runs_directory)
        return get_method(recipe).evaluate(context), set(runs_directory.rglob("checkpoint.pt"))

    first, first_checkpoints = evaluate_dataset(dataset)
    second, second_checkpoints = evaluate_dataset(modified)
    assert (first["gamma"], first["validation"]) == (second["gamma"], second["validation"])
    assert first_checkpoints == second_checkpoints
    assert second["t1"] < first["t1"] - 20


def test_oracle_requires_test_images_of_unseen_classes(toy_data, tmp_path):
    recipe = tiny.load_tiny_recipe("vse-paper-cub", "supervision=flat")
    dataset = read_cub(toy_data)
    for image_count, message in ((0, "no test images"), (15, "at least 2 test images")):
        truncated = replace(
            dataset, unseen=replace(dataset.unseen, test=dataset.unseen.test[:image_count])
        )
        with pytest.raises(GemzslError, match=message):
            get_method(recipe).evaluate(
                TrainingContext(truncated, recipe, None, StepCache(tmp_path, ""), tmp_path)
            )


def test_recipe_rejects_a_different_benchmark(toy_data, tmp_path):
    with pytest.raises(GemzslError, match="AWA2 data"):
        tiny.run_recipe(toy_data, tmp_path, "gem-paper-awa2")


def test_recipes_match_published_hyperparameters():
    gem = {name: load_recipe(f"gem-paper-{name}", [], 0) for name in ("cub", "awa2", "sun")}
    assert [recipe.classifier.sigma for recipe in gem.values()] == [20, 20, 25]
    assert [recipe.loss.gaze for recipe in gem.values()] == [0.1, 0, 0]
    train = gem["sun"].train
    assert (train.epochs, train.episodes) == (20, 300)
    assert (train.batch // train.shots, train.shots) == (16, 2)
    vse = {name: load_recipe(f"vse-paper-{name}", [], 0) for name in ("cub", "awa2", "apy")}
    assert [recipe.train.epochs for recipe in vse.values()] == [80, 60, 70]
    assert [recipe.oracle.epochs for recipe in vse.values()] == [60, 70, 60]
    for name, recipe in (*gem.items(), *vse.items()):
        assert (recipe.dataset, recipe.backbone.side) == (name, 448)
        assert not isinstance(get_method(recipe), EvaluationOnlyMethod)
