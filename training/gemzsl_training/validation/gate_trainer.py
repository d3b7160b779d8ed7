"""Trains a method's gating network on episodes of the folds' held-out classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gemzsl_training.config.recipe import OptimizerConfig
from gemzsl_training.engine.head_trainer import run_training_loop
from gemzsl_training.validation.description_sampler import sample_descriptions
from gemzsl_training.validation.episodes import FoldPredictor, sample_episode

_QUERIES_PER_STEP = 512
_SAME_STYLE_RATE = 0.7


@dataclass(frozen=True, kw_only=True)
class GateTrainer:
    """The loss and the hyperparameters that differ between methods."""

    compute_loss: Callable[[Tensor, Tensor, int], Tensor]  # of scores, labels, seen class count
    example_counts: Sequence[int]  # a class with examples draws its count from these
    # Each episode draws the probability that a class has examples uniformly from this range.
    # Values below 0 give episodes with no examples, and values above 1 give them to every class.
    example_rate_range: tuple[float, float]
    learning_rate: float
    seed: int
    compute_penalty: Callable[[], Tensor | float] = lambda: 0.0

    def fit[Gate: nn.Module](
        self, gate: Gate, folds: Sequence[FoldPredictor[Gate]], step_count: int
    ) -> None:
        """Train `gate` in place, with one episode of one fold per step."""
        generator = torch.Generator().manual_seed(self.seed)
        scorers = [predictor.create_scorer(gate) for predictor in folds]
        choices, (min_rate, max_rate) = torch.tensor(self.example_counts), self.example_rate_range

        def compute_step_loss(step: Tensor) -> Tensor:
            index, penalty = int(step) % len(folds), self.compute_penalty()
            predictor, table = folds[index], folds[index].unseen_table
            style_draw, rate_draw = torch.rand(2, generator=generator).tolist()
            values, known_mask = sample_descriptions(
                table, predictor.groups, generator, same_style=style_draw < _SAME_STYLE_RATE
            )
            counts = choices[torch.randint(len(choices), (len(table),), generator=generator)]
            example_rate = min_rate + (max_rate - min_rate) * rate_draw
            counts *= torch.rand(len(table), generator=generator) < example_rate
            episode = sample_episode(predictor, values, known_mask, counts, generator)
            episode = episode._replace(query_indices=episode.query_indices[:_QUERIES_PER_STEP])
            scores, labels = scorers[index](episode), predictor.labels[episode.query_indices]
            return self.compute_loss(scores, labels, len(predictor.fold.seen_classes)) + penalty

        config = OptimizerConfig(
            epochs=1, batch=1, learning_rate=self.learning_rate, weight_decay=0
        )
        steps, title = torch.arange(step_count), "Training gating network"
        run_training_loop(gate.parameters(), compute_step_loss, steps, config, title)
