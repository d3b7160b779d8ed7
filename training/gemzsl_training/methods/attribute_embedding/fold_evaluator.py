"""Scores a fold's held-out images with its embedding model, and trains the description gate."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from gemzsl.artifacts.manifest import Calibration
from gemzsl_training.engine.loaders import BatchLoader
from gemzsl_training.evaluation.metrics import ScoreMatrix
from gemzsl_training.layers.ood_scorer import MahalanobisScorer
from gemzsl_training.methods.attribute_embedding.class_encoder import DescriptionGate
from gemzsl_training.methods.attribute_embedding.model import EmbeddingModel
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.validation.episodes import Episode, Scorer
from gemzsl_training.validation.gate_trainer import GateTrainer


class FoldEvaluator:
    """An `EmbeddingModel` with its embeddings of all training images, as a `FoldPredictor`."""

    def __init__(self, model: EmbeddingModel, setup: TrainingSetup, loader: BatchLoader) -> None:
        self.fold, self.vectors = model.fold, model.class_vectors
        self.groups = self.vectors.imputer.groups
        self.labels = self.fold.remap_labels(setup.labels)
        self.embeddings, pooled = setup.trainer.extract_features(
            model.trainable_layers,
            lambda feature_map: (model.head.embed(feature_map), feature_map.pooled),
            loader,
            torch.arange(len(self.labels)),
        )
        seen, self._seen_count = setup.dataset.seen, len(self.fold.seen_classes)
        self.ood_scorer = MahalanobisScorer(pooled[self.fold.train_indices])
        self.unseen_ood_scores: Tensor = self.ood_scorer(pooled[self.labels >= self._seen_count])
        self.unseen_table = self.vectors.bins.encode_split(seen)[self.fold.unseen_classes]
        self._prototypes = self.vectors.encode_split(seen).vectors[self.fold.classes]

    def score_complete_descriptions(self) -> ScoreMatrix:
        """Score the validation images against each class's row of the table, with no gate."""
        rows = self.fold.validation_indices
        scores = self.embeddings[rows] @ self._prototypes.T
        return ScoreMatrix(scores.numpy(), self.labels[rows].numpy(), self._seen_count)

    def create_scorer(self, gate: DescriptionGate) -> Scorer:
        """Return the function that scores an episode under `gate`."""
        bins, seen_prototypes = self.vectors.bins, self._prototypes[: self._seen_count]

        def score_episode(episode: Episode) -> Tensor:
            proportions = torch.where(episode.known_mask > 0, episode.values, self.unseen_table)
            known_mask = (bins.sum_bins(episode.known_mask) > 0).float()
            encoded = self.vectors(bins.decode_values(proportions), known_mask)
            prototypes, biases = gate(encoded, episode.example_means, episode.example_counts)
            queries = self.embeddings[episode.query_indices]
            return torch.cat([queries @ seen_prototypes.T, queries @ prototypes.T + biases], 1)

        return score_episode


def fit_description_gate(
    folds: Sequence[FoldEvaluator], calibration: Calibration, step_count: int
) -> DescriptionGate:
    """Return a frozen gate, trained by the cross-entropy of the scores under `calibration`."""
    top_scores = folds[0].score_complete_descriptions().select_unseen_classes().logits.max(1)
    torch.manual_seed(0)
    gate = DescriptionGate(float(top_scores.mean()), calibration.gzsl_temperature)

    def compute_loss(scores: Tensor, labels: Tensor, seen_count: int) -> Tensor:
        scores = scores - calibration.gamma * (torch.arange(scores.shape[1]) < seen_count)
        return F.cross_entropy(scores / calibration.gzsl_temperature, labels)

    GateTrainer(
        compute_loss=compute_loss,
        example_counts=range(1, 11),
        example_rate_range=(-1.5, 1.5),
        learning_rate=0.02,
        seed=0,
    ).fit(gate, folds, step_count)
    return gate.requires_grad_(False)
