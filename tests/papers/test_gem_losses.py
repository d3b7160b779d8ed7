"""GEM-ZSL's equations, checked against closed-form values."""

import itertools
from math import exp, log
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gemzsl_training.methods.gem_paper.head import ConstantQueries, GemHead
from gemzsl_training.methods.gem_paper.losses import compute_gaze_loss, compute_gaze_targets
from gemzsl_training.models.finetune_backbone import FeatureMap
from tests.papers import tiny

# A 2 x 2 map of two channels. The attention will be (4, 2, 1, 1) / 8 and (1, 1, 1, 5) / 8.
FEATURES = torch.tensor([[[4.0, 1.0], [2.0, 1.0], [1.0, 1.0], [1.0, 5.0]]]).log()
FEATURE_MAP = FeatureMap(FEATURES, torch.arange(4)[None], torch.tensor([[3.0, 4.0]]))
CLASSES = torch.tensor([[1.0, 0.0], [0.6, 0.8]])
GAZE_TARGET = torch.tensor([[1.0, 0.0, 0.0, 0.0]])


def build_head(*overrides):
    recipe = tiny.load_tiny_recipe("gem-paper-cub", "loss.gaze=0.1", "loss.gaze_maps=1", *overrides)
    head = GemHead(SimpleNamespace(grid_size=2, channels=2), torch.eye(2), recipe, has_gaze=True)
    head.queries = ConstantQueries(torch.eye(2))
    head.projection.weight.data = torch.eye(2)
    head.transition.weight.data = torch.tensor([[[1.0], [0.0]]])
    head.transition.bias.data = torch.tensor([-1.0])
    return head


def compute_loss_terms(head):
    losses = head.compute_losses(FEATURE_MAP, CLASSES, torch.tensor([0]), [GAZE_TARGET])
    return {name: loss.item() for name, loss in losses.items()}


def test_equation_6_terms_use_published_weights():
    # The cosines are 0.6 and 1. Squared distances from a peak are 0, 1, 1 and 2 cells.
    distances = (2 + 1 + 2 * 1) / 8, (2 * 1 + 1 + 1) / 8
    # Attention times 4, minus 1, gives gaze logits of 1, 0, -0.5 and -0.5.
    gaze = (log(1 + exp(-1)) + log(2) + 2 * log(1 + exp(-0.5))) / 4
    assert compute_loss_terms(build_head()) == pytest.approx(
        {
            "classification": log(1 + exp(20 * 0.4)),
            "distance": 0.2 * sum(distances) / (2 * 4),
            "MSE": 1.0 * ((4 / 8 - 1) ** 2 + (5 / 8 - 0) ** 2) / 2,
            "gaze": 0.1 * gaze,
        },
        rel=1e-5,
    )


def test_baseline_uses_only_dot_product_loss():
    head = build_head("classifier.cosine=false", "loss.mse=0", "loss.distance=0", "loss.gaze=0")
    assert compute_loss_terms(head) == pytest.approx({"classification": log(1 + exp(5 - 3))})
    assert head.embed(FEATURE_MAP).tolist() == [[3, 4]]


def test_sigma_is_trainable_only_with_learn_sigma():
    assert not build_head().sigma.requires_grad
    head = build_head("classifier.learn_sigma=true")
    losses = head.compute_losses(FEATURE_MAP, CLASSES, torch.tensor([0]), [GAZE_TARGET])
    losses["classification"].backward()
    assert head.sigma.grad.item() == pytest.approx(0.4 / (1 + exp(-8)), rel=1e-5)
    assert head.embed(FEATURE_MAP)[0].tolist() == pytest.approx([12, 16])


def test_gaze_maps_are_matched_by_least_total_distance_not_greedily():
    # The nearest pair is 0.5 with 0.6, but the best matching is 0.5 with 0 and 0.9 with 0.6.
    logits = torch.tensor([[[0.5], [0.9]]]).logit()
    expected = (log(2) - 0.6 * log(0.9) - 0.4 * log(0.1)) / 2
    loss = compute_gaze_loss(logits, [torch.tensor([[0.6], [0.0]])])
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_gaze_loss_equals_brute_force_matching(map_count, sequence_count, seed):
    rng = np.random.default_rng(seed)
    predicted, human = rng.uniform(0.05, 0.95, (map_count, 9)), rng.random((sequence_count, 9))
    pair_count = min(map_count, sequence_count)
    matched, target = min(
        (
            (predicted[list(rows)], human[list(columns)])
            for rows in itertools.combinations(range(map_count), pair_count)
            for columns in itertools.permutations(range(sequence_count), pair_count)
        ),
        key=lambda pair: np.abs(pair[0] - pair[1]).sum(),
    )
    expected = -(target * np.log(matched) + (1 - target) * np.log(1 - matched)).mean()
    logits = torch.tensor(predicted).float().logit().expand(2, -1, -1)
    loss = compute_gaze_loss(logits, [torch.tensor(human).float(), torch.zeros(0, 9)])
    assert loss.item() == pytest.approx(expected / 2, rel=1e-4)


def test_gaze_targets_follow_crop_and_flip():
    sequences = [np.array([[0.1, 0.6]], "f"), np.array([[0.9, 0.1]], "f")]

    def find_peaks(*region):
        maps = compute_gaze_targets(sequences, torch.tensor(region), 4)
        assert (maps.amax(1) == 1).all()
        return [divmod(int(gaze_map.argmax()), 4) for gaze_map in maps]

    assert find_peaks(0.0, 0.0, 1.0, 1.0) == [(2, 0), (0, 3)]
    assert find_peaks(1.0, 0.0, 0.0, 1.0) == [(2, 3), (0, 0)]
    assert find_peaks(0.0, 0.5, 0.3, 1.0) == [(0, 1)]
