"""The out-of-distribution (OOD) score, which decides whether an image is `unknown`."""

from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.linalg import compute_whitening_matrix

_SHRINKAGE = 0.05


class MahalanobisScorer(nn.Module):
    """The negative Mahalanobis distance from the training images' class `tokens` [N, C].

    A lower score is further out of distribution.
    """

    def __init__(self, tokens: Tensor) -> None:
        super().__init__()
        tokens = F.normalize(tokens, dim=1)
        self.mean = nn.Buffer(tokens.mean(0))
        self.whitening_matrix = nn.Buffer(compute_whitening_matrix(tokens - self.mean, _SHRINKAGE))

    def forward(self, token: Tensor) -> Tensor:
        whitened = (F.normalize(token, dim=1) - self.mean) @ self.whitening_matrix
        return -whitened.square().mean(1).sqrt()
