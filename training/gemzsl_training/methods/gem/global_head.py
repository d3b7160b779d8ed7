"""The cosine classifier on the crop's class token, fitted in closed form."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.linalg import compute_class_means, compute_whitening_matrix, solve_ridge
from gemzsl_training.methods.gem.config import GlobalHeadConfig

_ATTRIBUTE_RIDGE = 3.0
_IMAGES_PER_CHANNEL = 10  # at which a covariance estimate needs no shrinkage
_ROTATION_COUNT = 2  # random orthogonal blocks of Fourier frequencies


class GlobalProjection(nn.Module):
    """h(x) V of Eq. 1: whitens the class token within and between classes, and normalizes it.

    It is fitted on `tokens` [N, C]. `sqrt_values` [S, K] are the classes' centered square roots.
    """

    def __init__(
        self, tokens: Tensor, labels: Tensor, sqrt_values: Tensor, config: GlobalHeadConfig
    ) -> None:
        super().__init__()
        image_count, channels = tokens.shape
        shrinkage = max(config.shrinkage, 1 - image_count / (_IMAGES_PER_CHANNEL * channels))
        residuals = tokens - compute_class_means(tokens, labels)[labels]
        whitening = compute_whitening_matrix(residuals, shrinkage)
        components = torch.linalg.eigh(torch.cov((tokens @ whitening).T)).eigenvectors
        self.mean = nn.Buffer(tokens.mean(0))  # [C]
        self.basis: Tensor = nn.Buffer(whitening @ components[:, -config.size :])  # [C, Z]
        class_means = compute_class_means(self(tokens), labels)
        self.basis = self.basis @ compute_whitening_matrix(class_means, config.class_shrinkage)
        penalty = _ATTRIBUTE_RIDGE * image_count / channels
        # [Z, K] a ridge regression from the output to the attributes, for `TraitMixer`
        self.to_attributes = nn.Buffer(solve_ridge(self(tokens), sqrt_values[labels], penalty))

    def forward(self, token: Tensor) -> Tensor:
        return F.normalize((token - self.mean) @ self.basis, dim=1)


class PrototypeMap(nn.Module):
    """Kernel ridge regression from a class's `attributes` [C, K] to its mean embedding [C, Z].

    Random Fourier features approximate the RBF kernel, so no class's attributes are stored.
    """

    def __init__(self, attributes: Tensor, means: Tensor, config: GlobalHeadConfig) -> None:
        super().__init__()
        size, generator = attributes.shape[1], torch.Generator().manual_seed(0)
        noise = [torch.randn(size, size, generator=generator) for _ in range(_ROTATION_COUNT)]
        rotations = torch.cat([torch.linalg.qr(matrix).Q for matrix in noise], 1)
        self.frequencies = nn.Buffer(rotations * (math.sqrt(size) / config.kernel_width))  # [K, 2K]
        features = self._compute_features(attributes)
        self.weights = nn.Buffer(solve_ridge(features, means, config.ridge))  # [4K, Z]

    def forward(self, attributes: Tensor) -> Tensor:
        return F.normalize(self._compute_features(attributes) @ self.weights, dim=1)

    def _compute_features(self, attributes: Tensor) -> Tensor:
        angles = attributes @ self.frequencies
        return torch.cat([angles.cos(), angles.sin()], 1) / math.sqrt(self.frequencies.shape[1])
