"""The class graph, which maps a description and example images to a prototype and a bias.

An embedding has three parts: global (from the class token), local (the attribute scores), and the
log odds of each trait. A gating network weights the parts by how a class is described, so that
the scores of all classes are on one scale.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.attribute_bins import AttributeBins
from gemzsl_training.layers.imputer import AttributeImputer
from gemzsl_training.methods.gem.global_head import PrototypeMap

_COSINE_SCALE = 10.0
_TRAIT_SCALE = 0.2
_COSINE_OFFSET, _COSINE_OFFSET_GAIN = 0.5, 0.25  # the cosine that scores 0, and its gate's gain
_SIMILARITY_SHARPNESS = 20  # of the soft maximum over the seen classes
_SIMILARITY_OFFSET = 0.6
_HALF_SATURATION_COUNT = 3  # the example count at which its input feature is 0.5
_GATE_INPUT_SIZE = 6  # 4 description statistics, and 2 features of the example count
_GATE_HIDDEN_SIZE = 32
_GATE_SIZES = (2, 1, 1, 1, 2, 2)  # of the fields of `Gates`

type ClassTensors = tuple[Tensor, Tensor, Tensor]  # the fields of `ClassEmbeddings`


class Gates(NamedTuple):
    """The gating network's nine outputs for C classes. A pair is global, then local."""

    cosine_log_scales: Tensor  # [C, 2]
    trait_log_scale: Tensor  # [C, 1]
    cosine_offset: Tensor  # [C, 1]
    frequency_penalty: Tensor  # [C, 1] for traits that many images have
    example_logits: Tensor  # [C, 2] the weight of the examples against the description
    similarity_penalties: Tensor  # [C, 2] for a prototype near those of seen classes


class GatingNetwork(nn.Module):
    """The parameters that are trained on held-out classes, and shared by all folds."""

    def __init__(self, group_count: int) -> None:
        super().__init__()
        output = nn.Linear(_GATE_HIDDEN_SIZE, sum(_GATE_SIZES))
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        self.mlp = nn.Sequential(nn.Linear(_GATE_INPUT_SIZE, _GATE_HIDDEN_SIZE), nn.Tanh(), output)
        self.seen_gates = nn.Parameter(torch.zeros(1, sum(_GATE_SIZES)))
        self.group_log_weights = nn.Parameter(torch.zeros(group_count))

    def forward(self, features: Tensor | None) -> Gates:
        """Return the gates for `features` [C, 6] in [0, 1], or the seen classes' for None."""
        gates = self.seen_gates if features is None else self.mlp(2 * features - 1)
        return Gates(*gates.split(_GATE_SIZES, 1))


class ClassEncoder(nn.Module):
    """One crop branch's class graph. It takes the fields of `ClassInputs`, in bins."""

    def __init__(
        self,
        *,
        imputer: AttributeImputer,
        prototype_map: PrototypeMap,
        gating_network: GatingNetwork,
        whitening_matrix: Tensor,
        reference_odds: Tensor,
        seen_means: Tensor,
    ) -> None:
        super().__init__()
        self.imputer, self.prototype_map = imputer, prototype_map
        self.gating_network = gating_network
        self.global_size: int = prototype_map.weights.shape[1]
        self.bin_count = len(whitening_matrix)
        self.whitening_matrix = nn.Buffer(whitening_matrix)  # [K, K] the same as the embedder's
        self.reference_odds = nn.Buffer(reference_odds)  # [R, K] of some training images' traits
        self.seen_means = nn.Buffer(seen_means)  # [S, Z + K] the global and local parts

    def forward(
        self, values: Tensor, known_mask: Tensor, example_means: Tensor, example_counts: Tensor
    ) -> ClassTensors:
        sqrt_values, traits, statistics = self.imputer(values, known_mask)
        counts = example_counts[:, None]
        has_examples, saturation = (counts > 0).float(), counts / (counts + _HALF_SATURATION_COUNT)
        gates = self.gating_network(torch.cat([statistics, has_examples, saturation], 1))
        example_global, example_local = self._split_embeddings(example_means)
        weights = has_examples * gates.example_logits.sigmoid()
        global_part = torch.lerp(self.prototype_map(sqrt_values), example_global, weights[:, :1])
        local_part = F.normalize(sqrt_values @ self.whitening_matrix, dim=1)
        local_part = torch.lerp(local_part, example_local, weights[:, 1:])
        return *self._apply_gates(global_part, local_part, traits, gates), sqrt_values.relu() + 1e-6

    def encode_seen_classes(self, means: Tensor, attributes: Tensor) -> ClassTensors:
        """Encode seen classes from their mean embeddings and their predicted `attributes`."""
        sqrt_values, traits, _ = self.imputer(attributes, torch.ones_like(attributes))
        gates = self.gating_network(None)
        prototype, bias = self._apply_gates(*self._split_embeddings(means), traits, gates)
        return prototype, bias, sqrt_values.relu() + 1e-6

    def _split_embeddings(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the global and the local part, each L2-normalized."""
        global_part = embeddings[:, : self.global_size]
        local_part = embeddings[:, self.global_size : self.global_size + self.bin_count]
        return F.normalize(global_part, dim=1), F.normalize(local_part, dim=1)

    def _apply_gates(
        self, global_part: Tensor, local_part: Tensor, traits: Tensor, gates: Gates
    ) -> tuple[Tensor, Tensor]:
        """Return the prototypes [C, Z + 2K] and the biases [C]."""
        scales = _COSINE_SCALE * gates.cosine_log_scales.exp()
        group_weights = self.imputer.groups.broadcast(self.gating_network.group_log_weights.exp())
        traits = _TRAIT_SCALE * gates.trait_log_scale.exp() * group_weights * traits
        # Frequent traits carry little information: divide by their mean likelihood over images.
        log_frequency = (traits @ self.reference_odds.T).logsumexp(1)
        log_frequency = log_frequency - math.log(self.reference_odds.shape[0])
        bias = -scales.sum(1) * (_COSINE_OFFSET + _COSINE_OFFSET_GAIN * gates.cosine_offset[:, 0])
        bias = bias - (1 + gates.frequency_penalty[:, 0]) * log_frequency
        parts = F.normalize(global_part, dim=1), F.normalize(local_part, dim=1)
        # A prototype near those of seen classes would attract their images.
        for index, seen_part in enumerate(self._split_embeddings(self.seen_means)):
            logits = _SIMILARITY_SHARPNESS * parts[index] @ seen_part.T
            similarity = logits.logsumexp(1) / _SIMILARITY_SHARPNESS - _SIMILARITY_OFFSET
            bias = bias - scales[:, index] * gates.similarity_penalties[:, index] * similarity
        return torch.cat([parts[0] * scales[:, :1], parts[1] * scales[:, 1:], traits], 1), bias


class BinnedClassEncoder(nn.Module):
    """Adapts an `encoder` that works in bins to descriptions in the attributes' units."""

    def __init__(self, bins: AttributeBins, encoder: nn.Module) -> None:
        super().__init__()
        self.bins, self.encoder = bins, encoder

    def forward(
        self, values: Tensor, known_mask: Tensor, example_means: Tensor, example_counts: Tensor
    ) -> ClassTensors:
        values, known_mask = self.bins(values, known_mask)
        prototype, bias, weights = self.encoder(values, known_mask, example_means, example_counts)
        return prototype, bias, self.bins.sum_bins(weights)
