"""The training cache never returns a stale or diverged step."""

import re
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from gemzsl import GemzslError
from gemzsl_training.config.recipe import OptimizerConfig
from gemzsl_training.engine import step_cache
from gemzsl_training.engine.head_trainer import run_training_loop
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.methods.registry import load_recipe
from gemzsl_training.pipeline import TrainingPipeline


def test_new_format_version_recomputes_step_with_same_seed(tmp_path, monkeypatch):
    results = []

    def compute_step():
        results.append(torch.rand(3))
        return {"values": results[-1]}

    for version in (100, 100, 101):
        monkeypatch.setattr(step_cache, "CACHE_FORMAT_VERSION", version)
        StepCache(tmp_path, "key").with_seed(1).get_or_compute("step", compute_step)
    first, second = results
    assert torch.equal(first, second)


def test_cached_step_with_renamed_tensor_is_rejected(model, toy_data, tmp_path):
    cache = shutil.copytree(model.with_name("cache"), tmp_path / "cache")
    for path in cache.rglob("sight.safetensors"):
        state = load_file(path)
        key = min(state)
        state["renamed"] = state.pop(key)
        save_file(state, tmp_path / "edited")
        (tmp_path / "edited").replace(path)
    recipe = load_recipe(str(toy_data / "recipe.toml"), [], 0)
    pipeline = TrainingPipeline(toy_data, recipe, tmp_path / "model")
    with pytest.raises(GemzslError, match=rf"Missing key.*{re.escape(key)}.*Delete that directory"):
        pipeline.run("cpu", cache)


@pytest.mark.parametrize(
    ("compute_loss", "message"),
    [
        (lambda weight: weight.sum() * torch.nan, "the loss is nan"),
        (lambda weight: weight.sum() + torch.inf, "the loss is inf"),
        (lambda weight: weight.sqrt().sum(), "a parameter is not finite"),
    ],
)
def test_diverged_step_raises_and_is_not_cached(tmp_path, compute_loss, message):
    def fit_weight():
        weight = torch.zeros(2, requires_grad=True)
        config = OptimizerConfig(epochs=1, batch=1, learning_rate=0.1, weight_decay=0)
        run_training_loop(
            [weight], lambda _: compute_loss(weight), torch.arange(1), config, "Fitting"
        )
        return {"weight": weight}

    with pytest.raises(GemzslError, match=f"Fitting: {message}"):
        StepCache(tmp_path, "key").get_or_compute("step", fit_weight)
    assert not list(tmp_path.rglob("*.safetensors"))
