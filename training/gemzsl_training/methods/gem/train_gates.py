"""Fits the trait mixing weights and the gating networks on the folds' held-out classes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from gemzsl_training.engine.step_cache import Tensors
from gemzsl_training.methods.gem.ensemble import Ensemble, EnsembleGatingNetworks
from gemzsl_training.methods.gem.fold_model import FoldHeads
from gemzsl_training.validation.gate_trainer import GateTrainer

_INITIAL_MIXING_WEIGHTS = (0.3,) * 5
_MIXING_IMAGE_STRIDE = 2
_MIXING_TARGET_EXPONENT = 30  # nearly one-hot, but ties are shared
_LBFGS_STEPS = 30
_MIXING_PENALTY = 0.01

_GROUP_WEIGHT_PENALTY = 0.003
_ZSL_WEIGHT = 0.5
_BRIER_WEIGHT, _CROSS_ENTROPY_WEIGHT, _OVERCONFIDENCE_WEIGHT = 3, 0.1, 40


def fit_mixing_weights(folds: Sequence[FoldHeads]) -> Tensors:
    """Fit `TraitMixer`'s weights by the cross-entropy of the unseen classes' traits."""
    weights = torch.tensor(_INITIAL_MIXING_WEIGHTS, requires_grad=True)
    batches = []
    for heads in folds:
        rows = heads.is_unseen.nonzero()[::_MIXING_IMAGE_STRIDE, 0]
        token, scores, trait_logits = (field[rows] for field in heads.features)
        terms = heads.trait_mixer.compute_terms(heads.projection(token), scores, trait_logits)
        traits = heads.groups.sharpen(heads.unseen_table, _MIXING_TARGET_EXPONENT)
        targets = traits[heads.labels[rows] - len(heads.fold.seen_classes)]
        batches.append((heads.trait_mixer, terms, targets))
    optimizer = torch.optim.LBFGS([weights], max_iter=_LBFGS_STEPS, line_search_fn="strong_wolfe")

    def compute_gradient() -> Tensor:
        optimizer.zero_grad()
        losses = [-(mixer(terms, weights) * targets).sum(1) for mixer, terms, targets in batches]
        loss = torch.cat(losses).mean() + _MIXING_PENALTY * weights.square().sum()
        loss.backward()
        return loss.detach()

    optimizer.step(compute_gradient)
    return {"weights": weights}


def fit_gates(folds: Sequence[Ensemble], step_count: int) -> Tensors:
    """Train the gating networks under the current global seed, and return their state."""
    gates = EnsembleGatingNetworks(len(folds[0].members), folds[0].groups.group_count)

    def compute_penalty() -> Tensor:
        log_weights = torch.stack([network.group_log_weights for network in gates.networks])
        return _GROUP_WEIGHT_PENALTY * log_weights.square().sum(1).mean()

    GateTrainer(
        compute_loss=_compute_episode_loss,
        compute_penalty=compute_penalty,
        example_counts=(1, 1, 2, 3, 5, 5, 8, 15),
        example_rate_range=(-2.5, 1.5),
        learning_rate=0.015,
        seed=torch.initial_seed(),
    ).fit(gates, folds, step_count)
    return gates.state_dict()


def _compute_episode_loss(scores: Tensor, labels: Tensor, seen_count: int) -> Tensor:
    """Return the loss over all classes (GZSL), plus that over the unseen classes only (ZSL)."""
    is_unseen, gzsl_loss = labels >= seen_count, _compute_calibrated_loss(scores, labels)
    scores, labels = scores[is_unseen, seen_count:], labels[is_unseen] - seen_count
    return gzsl_loss + _ZSL_WEIGHT * _compute_calibrated_loss(scores, labels)


def _compute_calibrated_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Penalize wrong predictions, and the gap between mean confidence and accuracy.

    The Brier score dominates: under cross-entropy, a few outliers would lower every confidence.
    """
    probabilities = scores.softmax(1)
    brier = (probabilities - F.one_hot(labels, scores.shape[1])).square().sum(1).mean()
    confidence, predictions = probabilities.max(1)
    overconfidence = (confidence - (predictions == labels).float()).mean()
    loss = _BRIER_WEIGHT * brier + _CROSS_ENTROPY_WEIGHT * F.cross_entropy(scores, labels)
    return loss + _OVERCONFIDENCE_WEIGHT * overconfidence.square()
