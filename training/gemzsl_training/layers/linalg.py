"""Closed-form estimators: class means, ridge regression and whitening."""

import torch
from torch import Tensor


def compute_class_means(x: Tensor, labels: Tensor) -> Tensor:
    """Average the rows of `x` [N, D] by label: [C, D]."""
    counts = torch.bincount(labels)
    return x.new_zeros(len(counts), x.shape[1]).index_add(0, labels, x) / counts[:, None]


def solve_ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Return the weights of a ridge regression with no intercept, solved in float64."""
    x = inputs.double()
    gram = x.T @ x + penalty * torch.eye(x.shape[1])
    weights: Tensor = torch.linalg.solve(gram, x.T @ targets.double())
    return weights.float().contiguous()


def compute_whitening_matrix(residuals: Tensor, shrinkage: float) -> Tensor:
    """Return the matrix that whitens `residuals`, with the covariance shrunk toward isotropy."""
    covariance = residuals.T @ residuals / len(residuals)
    isotropic = shrinkage * covariance.diagonal().mean() * torch.eye(len(covariance))
    variances, axes = torch.linalg.eigh((1 - shrinkage) * covariance + isotropic)
    matrix: Tensor = axes / variances.sqrt()
    return matrix
