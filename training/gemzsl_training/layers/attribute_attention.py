"""GEM-ZSL's word encoder and attribute attention (section 3.3), and their losses."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Word vectors of attribute names are highly correlated. A flatter spectrum converges faster.
_SPECTRUM_POWER = 0.4
_MIN_SINGULAR_VALUE = 1e-3
_VECTORS_PER_ATTRIBUTE = 3  # a query, a value for the score, and a value for the trait logit
_TRAIT_TEMPERATURE = 2
_MIN_VISIBLE_PROXIMITY = 0.3


class AttentionOutput(NamedTuple):
    """The attention of K attribute queries over N patches."""

    logits: Tensor  # [B, K, N]
    attention: Tensor  # [B, K, N] A(x); sums to 1 over the patches
    scores: Tensor  # [B, K] the strength of each attribute
    trait_logits: Tensor  # [B, K] for being the dominant value of the group


class WordEncoder(nn.Module):
    """E(e): maps word vectors [K, W] to R = `vectors_per_attribute` vectors each, [R * K, C].

    The paper uses one query per attribute and does not `flatten` the spectrum of `words`.
    `apply_attention` takes a query and two values. A `hidden_size` of 0 makes the map linear.
    """

    def __init__(
        self,
        words: Tensor,
        hidden_size: int,
        channels: int,
        vectors_per_attribute: int = _VECTORS_PER_ATTRIBUTE,
        *,
        flatten_spectrum: bool = True,
    ) -> None:
        super().__init__()
        if flatten_spectrum:
            left, spectrum, _ = torch.linalg.svd(F.normalize(words, dim=1), full_matrices=False)
            is_used = spectrum > _MIN_SINGULAR_VALUE
            words = F.normalize(left[:, is_used] * spectrum[is_used] ** _SPECTRUM_POWER, dim=1)
        self.vectors_per_attribute = vectors_per_attribute
        self.words = nn.Buffer(words)
        hidden = [nn.Linear(words.shape[1], hidden_size), nn.GELU()] if hidden_size else []
        output = nn.Linear(hidden_size or words.shape[1], vectors_per_attribute * channels)
        self.layers = nn.Sequential(*hidden, output)

    def forward(self) -> Tensor:
        return torch.cat(self.layers(self.words).chunk(self.vectors_per_attribute, 1))


class AttributeAttention(nn.Module):
    """The trained attention. It stores the word encoder's output, and no word vector."""

    def __init__(self, vectors: Tensor, offsets: Tensor) -> None:
        super().__init__()
        self.vectors = nn.Buffer(vectors)  # [3K, C]
        self.offsets = nn.Buffer(offsets)  # [2, K] the biases of the scores and the trait logits

    def forward(self, patches: Tensor) -> AttentionOutput:
        return apply_attention(self.vectors, self.offsets, patches)


def apply_attention(vectors: Tensor, offsets: Tensor, patches: Tensor) -> AttentionOutput:
    """Attend over `patches` [B, N, C] with each attribute's query, and pool its two values."""
    products = (vectors @ patches.transpose(1, 2)).float()
    logits, score_values, trait_values = products.split(offsets.shape[1], 1)
    attention = logits.softmax(2)
    scores = (attention * score_values).sum(2) + offsets[0]
    trait_logits = (attention * trait_values).sum(2) / _TRAIT_TEMPERATURE + offsets[1]
    return AttentionOutput(logits, attention, scores, trait_logits)


def cosine_loss(features: Tensor, classes: Tensor, labels: Tensor, sigma: float | Tensor) -> Tensor:
    """Eq. 1 and 2: the cross-entropy of the cosines to `classes` [C, K], scaled by `sigma`."""
    cosines = F.normalize(features, dim=1) @ F.normalize(classes, dim=1).T
    return F.cross_entropy(sigma * cosines, labels)


def distance_loss(attention: Tensor, positions: Tensor) -> Tensor:
    """Eq. 3, as a mean: each map's squared distance from its peak. `positions` is [B, N, 2]."""
    distances = torch.cdist(positions, positions).square()
    peaks = attention.argmax(2, keepdim=True).expand_as(attention)
    return (attention * distances.gather(1, peaks)).sum(2).mean()


def localization_loss(responses: Tensor, attributes: Tensor) -> Tensor:
    """Eq. 4, as a mean: the squared error between each map's maximum and the class's attribute.

    The paper's `responses` [B, K, N] are the attention, whose peak encodes location but not
    presence. The default recipe passes the logits.
    """
    return F.mse_loss(responses.max(2).values, attributes)


def part_loss(attention: Tensor, proximity: Tensor) -> Tensor:
    """Return the negative log of the attention on each attribute's part, if the part is visible.

    `proximity` [B, K, N] is 1 for a patch on the attribute's part, and decays to 0 with distance.
    """
    is_visible = (proximity.amax(2) > _MIN_VISIBLE_PROXIMITY).float()
    losses = -((attention * proximity).sum(2) + 1e-4).log()
    return (losses * is_visible).sum() / is_visible.sum().clamp(min=1)
