"""VSE's Gaussian mixture of part types (Eq. 4), fitted by expectation-maximization (Eq. 8)."""

import math

import torch
from torch import Tensor, nn

_TOLERANCE = 1e-6  # the minimum decrease of the loss in an EM step, per part and channel
_VARIANCE_FLOOR = 1e-4  # as a fraction of the features' variance
_MIN_COUNT = 1e-3  # a type with less total responsibility keeps its mean


class Mixture(nn.Module):
    """For each of M parts, T isotropic Gaussians (types) in C channels, with a shared variance."""

    log_priors: Tensor  # [M, T]
    variances: Tensor  # [M]

    def __init__(
        self, means: Tensor, log_priors: Tensor, variances: Tensor, temperature: float
    ) -> None:
        super().__init__()
        self.means = nn.Parameter(means)  # θ [M, T, C]
        self.register_buffer("log_priors", log_priors)
        self.register_buffer("variances", variances)
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        """Return the type posteriors Π(x) [B, M, T] of part features [B, M, C].

        The variances are multiplied by `temperature` * C. Without that, Π is one-hot.
        """
        variances = self.variances * self.temperature * self.means.shape[2]
        exponents = -_compute_squared_distances(features, self.means) / (2 * variances[:, None])
        return (self.log_priors + exponents).softmax(2)

    def compute_log_joint(self, features: Tensor) -> Tensor:
        """Return log(prior * density) of each type, without the temperature: [B, M, T]."""
        variances, channels = self.variances[:, None], self.means.shape[2]
        exponents = _compute_squared_distances(features, self.means) / variances
        return self.log_priors - (exponents + channels * (2 * math.pi * variances).log()) / 2


def compute_mixture_loss(mixture: Mixture, features: Tensor) -> Tensor:
    """Return Eq. 8: the negative log likelihood, summed over parts and averaged over images."""
    return -mixture.compute_log_joint(features).logsumexp(2).sum(1).mean()


@torch.no_grad()
def fit_mixture(
    features: Tensor, type_count: int, max_steps: int, temperature: float, seed: int
) -> Mixture:
    """Run EM on `features` [N, M, C] until the loss converges, for at most `max_steps` steps."""
    sample_count, part_count, channels = features.shape
    data_variance = features.var(0, correction=0).mean(1) + 1e-12
    means = _sample_initial_means(features, type_count, torch.Generator().manual_seed(seed))
    log_priors = torch.full((part_count, type_count), -math.log(type_count))
    mixture, previous_loss = Mixture(means, log_priors, data_variance, temperature), math.inf
    for _ in range(max_steps):
        responsibilities = mixture.compute_log_joint(features).softmax(2)
        counts = responsibilities.sum(0)
        means = torch.einsum("nmt,nmc->mtc", responsibilities, features) / counts[:, :, None]
        mixture.means.copy_(torch.where(counts[:, :, None] > _MIN_COUNT, means, mixture.means))
        errors = responsibilities * _compute_squared_distances(features, mixture.means)
        variances = errors.sum((0, 2)) / (sample_count * channels)
        mixture.variances = variances.maximum(_VARIANCE_FLOOR * data_variance)
        mixture.log_priors = (counts.clamp(min=_MIN_COUNT) / sample_count).log()
        loss = float(compute_mixture_loss(mixture, features)) / (part_count * channels)
        if previous_loss - loss < _TOLERANCE:
            break
        previous_loss = loss
    return mixture


def _sample_initial_means(features: Tensor, type_count: int, generator: torch.Generator) -> Tensor:
    """Return means [M, T, C] by k-means++ initialization, for each part independently."""
    parts = torch.arange(features.shape[1])
    means, min_distances = [], None
    for _ in range(type_count):
        weights = torch.ones(features.shape[:2]) if min_distances is None else min_distances + 1e-12
        means.append(features[torch.multinomial(weights.T, 1, generator=generator)[:, 0], parts])
        distances = (features - means[-1]).square().sum(2)
        min_distances = distances if min_distances is None else min_distances.minimum(distances)
    return torch.stack(means, 1)


def _compute_squared_distances(features: Tensor, means: Tensor) -> Tensor:
    """Return the squared distances [B, M, T] from `features` [B, M, C] to `means` [M, T, C]."""
    products = (features.transpose(0, 1) @ means.transpose(1, 2)).transpose(0, 1)
    squared_norms = features.square().sum(2, keepdim=True) + means.square().sum(2)
    return (squared_norms - 2 * products).relu()
