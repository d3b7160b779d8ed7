"""The input and the output of a training method."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from gemzsl.artifacts.manifest import Calibration
from gemzsl_training.config.recipe import Recipe
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.engine.step_cache import StepCache, Tensors
from gemzsl_training.models.factory import PretrainedWeights
from gemzsl_training.validation.cross_validation import FoldScores


@dataclass(frozen=True)
class TrainingContext[Config: Recipe]:
    """The inputs of one run. `temporary_directory` exists until the model is written."""

    dataset: Dataset
    config: Config
    device: torch.device
    cache: StepCache
    temporary_directory: Path


@dataclass(frozen=True)
class TrainedModel:
    """A PyTorch model on the CPU, ready for export.

    `pretrained_weights` has the file of each `VitBackbone` in `image_graph`, in module order, and
    the graph is then exported at every precision. If it is empty, the model stores all of its
    weights and runs in fp32.
    """

    method: str
    image_graph: nn.Module
    class_graph: nn.Module
    codebook: Tensors  # the seen classes' `ClassEmbeddings`, and their `predicted_attributes`
    calibration: Calibration
    fold_scores: list[FoldScores]
    validation_metrics: dict[str, Any]
    input_size: int
    human_gaze: bool
    pretrained_weights: list[PretrainedWeights] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    model_card_fields: dict[str, str] = field(default_factory=dict)
