"""VSE's semantic mapping V and its margin loss (Eq. 11). With no hidden layer, it is DeViSE."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.engine.head_trainer import run_training_loop
from gemzsl_training.layers.linalg import compute_whitening_matrix
from gemzsl_training.methods.vse.config import MappingConfig


class SemanticMapping(nn.Module):
    """An MLP whose input is centered and whitened with the statistics of `inputs` [N, F]."""

    mean: Tensor  # [F]
    whitening_matrix: Tensor  # [F, F]

    def __init__(self, inputs: Tensor, output_size: int, config: MappingConfig) -> None:
        super().__init__()
        input_size, hidden_size = inputs.shape[1], config.hidden
        self.register_buffer("mean", inputs.mean(0))
        whitening_matrix = compute_whitening_matrix(inputs - self.mean, config.shrinkage)
        self.register_buffer("whitening_matrix", whitening_matrix)
        self.normalize_output = config.cosine
        hidden_layers = [nn.Linear(input_size, hidden_size), nn.ReLU()] if hidden_size else []
        output_layer = nn.Linear(hidden_size or input_size, output_size)
        self.layers = nn.Sequential(*hidden_layers, output_layer)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.layers((inputs - self.mean) @ self.whitening_matrix)
        return F.normalize(outputs, dim=1) if self.normalize_output else outputs


def compute_margin_loss(scores: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Return Eq. 11 for `scores` [B, S]: a hinge loss, summed over the incorrect classes."""
    true_scores = scores.gather(1, labels[:, None])
    return (margin + scores - true_scores).relu().scatter(1, labels[:, None], 0).sum(1).mean()


def fit_mapping(
    inputs: Tensor, labels: Tensor, classes: Tensor, config: MappingConfig, seed: int
) -> SemanticMapping:
    """Train a mapping from each row of `inputs` [N, F] to its label's row of `classes` [S, K]."""
    torch.manual_seed(seed)
    mapping = SemanticMapping(inputs, classes.shape[1], config)

    def compute_loss(batch: Tensor) -> Tensor:
        return compute_margin_loss(mapping(inputs[batch]) @ classes.T, labels[batch], config.margin)

    indices = torch.arange(len(inputs))
    run_training_loop(mapping.parameters(), compute_loss, indices, config, "Fitting the mapping")
    return mapping.eval().requires_grad_(False)
