"""Combines the crop branches' models: embeddings are concatenated, and scores are averaged."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gemzsl_training.methods.gem.class_encoder import ClassEncoder, ClassTensors, GatingNetwork
from gemzsl_training.methods.gem.fold_model import FoldModel
from gemzsl_training.validation.episodes import Episode, Scorer


class EnsembleGatingNetworks(nn.Module):
    """One `GatingNetwork` per crop branch."""

    def __init__(self, branch_count: int, group_count: int) -> None:
        super().__init__()
        self.networks = [GatingNetwork(group_count) for _ in range(branch_count)]
        self.members = nn.ModuleList(self.networks)


class EnsembleClassEncoder(nn.Module):
    """The class graph of a model with one or more crop branches."""

    def __init__(self, encoders: Sequence[ClassEncoder]) -> None:
        super().__init__()
        self.encoders, self.members = encoders, nn.ModuleList(encoders)
        self.embedding_sizes = [member.global_size + 2 * member.bin_count for member in encoders]

    def forward(
        self, values: Tensor, known_mask: Tensor, example_means: Tensor, example_counts: Tensor
    ) -> ClassTensors:
        pairs = zip(self.members, example_means.split(self.embedding_sizes, 1), strict=True)
        outputs = [member(values, known_mask, means, example_counts) for member, means in pairs]
        return _merge_outputs(outputs)


class Ensemble:
    """One fold's models, one per crop branch, as a `FoldPredictor`. The first gives OOD scores."""

    def __init__(self, members: Sequence[FoldModel]) -> None:
        self.members, first = members, members[0].heads
        self.fold, self.labels, self.groups = first.fold, first.labels, first.groups
        self.unseen_table = first.unseen_table
        self.unseen_ood_scores: Tensor = first.ood_scorer(first.features.token[first.is_unseen])
        self.embeddings = torch.cat([member.embeddings for member in members], 1)

    def predict_attributes(self) -> Tensor:
        """Return each seen class's predicted attributes [C, K], averaged over the members."""
        return torch.stack([member.predicted_attributes for member in self.members]).mean(0)

    def create_class_encoder(self, gates: EnsembleGatingNetworks) -> EnsembleClassEncoder:
        """Return the class graph, which shares its parameters with `gates`."""
        encoders = map(FoldModel.create_class_encoder, self.members, gates.networks, strict=True)
        return EnsembleClassEncoder(list(encoders))

    def encode_seen_classes(self, encoder: EnsembleClassEncoder) -> ClassTensors:
        """Return the codebook's prototypes, biases and map weights."""
        outputs = map(FoldModel.encode_seen_classes, self.members, encoder.encoders, strict=True)
        return _merge_outputs(list(outputs))

    def create_scorer(self, gates: EnsembleGatingNetworks) -> Scorer:
        """Return the function that scores an episode under `gates`."""
        encoder = self.create_class_encoder(gates)

        def score_episode(episode: Episode) -> Tensor:
            *class_inputs, query_indices = episode
            fields = zip(self.encode_seen_classes(encoder), encoder(*class_inputs), strict=True)
            prototypes, biases, _ = map(torch.cat, fields)
            return self.embeddings[query_indices] @ prototypes.T + biases

        return score_episode


def _merge_outputs(outputs: Sequence[ClassTensors]) -> ClassTensors:
    """Merge the members' outputs so that the ensemble's score is the mean of their scores."""
    prototypes, biases, map_weights = zip(*outputs, strict=True)
    means = torch.stack(biases).mean(0), torch.stack(map_weights).mean(0)
    return torch.cat(prototypes, 1) / len(outputs), *means
