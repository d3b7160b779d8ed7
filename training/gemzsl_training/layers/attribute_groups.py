"""Operations within attribute groups, on tensors whose last axis is the K bins."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.attribute_bins import AttributeBins

_MIN_LOGIT = -60  # below the row's maximum, so that no group's exponentials sum to 0


class AttributeGroups(nn.Module):
    """Partitions the K bins into G groups. A trait is the dominant value of a group."""

    def __init__(self, bins: AttributeBins) -> None:
        super().__init__()
        membership = F.one_hot(torch.from_numpy(bins.group_indices)).float()
        self.group_count = membership.shape[1]
        columns = torch.arange(int(membership.sum(0).max()))
        groups = [mask.nonzero()[:, 0] for mask in membership.T]
        padded = [indices[columns.clamp(max=len(indices) - 1)] for indices in groups]
        self.membership = nn.Buffer(membership)  # [K, G] 1 where the bin is in the group
        # [K] 1 where a value is absolute, and 0 where it is relative to its group
        self.is_exact = nn.Buffer(torch.from_numpy(bins.is_exact).float())
        # [G, largest group size] each group's bins, padded with its last
        self.padded_indices = nn.Buffer(torch.stack(padded))

    def sum(self, x: Tensor) -> Tensor:
        """Sum each group: [..., K] to [..., G]."""
        return x @ self.membership

    def max(self, x: Tensor) -> Tensor:
        """Return each group's maximum: [C, K] to [C, G]."""
        return x[:, self.padded_indices].amax(2)

    def broadcast(self, x: Tensor) -> Tensor:
        """Copy each group's value to its bins: [..., G] to [..., K]."""
        return x @ self.membership.T

    def scale_to_max(self, values: Tensor) -> Tensor:
        """Scale each group's maximum to 1. A group of zeros is unchanged."""
        return values / self.broadcast(self.max(values)).clamp(min=1e-30)

    def normalize(self, values: Tensor) -> Tensor:
        """Scale each group to sum to 1. A group of zeros is unchanged."""
        return values / self.broadcast(self.sum(values)).clamp(min=1e-30)

    def sharpen(self, values: Tensor, exponent: int) -> Tensor:
        """Raise `values` to `exponent` and normalize each group: a soft `one_hot_argmax`."""
        return self.normalize(self.scale_to_max(values) ** exponent)

    def log_softmax(self, logits: Tensor) -> Tensor:
        """Apply log-softmax to `logits` [B, K] within each group."""
        logits = (logits - logits.detach().amax(1, keepdim=True)).clamp(min=_MIN_LOGIT)
        return logits - self.broadcast(self.sum(logits.exp()).log())

    def one_hot_argmax(self, values: Tensor) -> Tensor:
        """One-hot encode each group's maximum, the first on ties. A group of zeros is unchanged."""
        columns = values[:, self.padded_indices].argmax(2)
        indices = self.padded_indices[torch.arange(self.group_count), columns]
        return torch.zeros_like(values).scatter(1, indices, 1.0) * (values > 0)

    def sample_traits(self, values: Tensor, generator: torch.Generator, noise_std: float) -> Tensor:
        """Return `one_hot_argmax` under log-normal noise, so that a close second sometimes wins."""
        noise = (noise_std * torch.randn(values.shape, generator=generator)).exp()
        return self.one_hot_argmax(values * noise)
