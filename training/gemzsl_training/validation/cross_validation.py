"""Calibrates on the folds, and computes the metrics of their held-out classes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from gemzsl.artifacts.manifest import Calibration
from gemzsl_training.evaluation.metrics import ScoreMatrix, average_metrics
from gemzsl_training.evaluation.scenarios import get_trait_counts
from gemzsl_training.validation.calibration import fit_calibration
from gemzsl_training.validation.description_sampler import sample_known_mask
from gemzsl_training.validation.episodes import FoldPredictor, sample_episode

_EXAMPLE_COUNT = 5


class FoldScores(NamedTuple):
    """The scores of one fold's held-out images. Column n is the dataset's class `classes[n]`."""

    score_matrix: ScoreMatrix
    classes: list[int]


def calibrate_folds[Gate](
    folds: Sequence[FoldPredictor[Gate]], matrices: Sequence[ScoreMatrix], unknown_fraction: float
) -> tuple[Calibration, list[FoldScores]]:
    """Calibrate on `matrices`, each fold's scores for complete descriptions, and label those."""
    ood_scores = torch.cat([predictor.unseen_ood_scores for predictor in folds])
    classes = [predictor.fold.classes.tolist() for predictor in folds]
    calibration = fit_calibration(matrices, ood_scores.numpy(), unknown_fraction)
    return calibration, list(map(FoldScores, matrices, classes, strict=True))


class CrossValidator[Gate]:
    """Scores `folds` under a trained `gate`. All calls draw from one seeded generator, in order."""

    def __init__(self, folds: Sequence[FoldPredictor[Gate]], gate: Gate) -> None:
        self._folds, self._gate = folds, gate
        self._generator = torch.Generator().manual_seed(0)

    @torch.no_grad()
    def score_folds(
        self, *, trait_count: int = 0, example_count: int = 0, draw_count: int = 1
    ) -> list[ScoreMatrix]:
        """Score `draw_count` episodes of each fold.

        Each unseen class gets `example_count` examples and `trait_count` random traits, or its
        complete attribute vector if `trait_count` is 0.
        """
        matrices = []
        for predictor in self._folds:
            values, groups = predictor.unseen_table, predictor.groups
            if trait_count:
                values = torch.where(groups.is_exact > 0, values, groups.one_hot_argmax(values))
            group_counts = torch.full((len(values),), trait_count or groups.group_count)
            counts = torch.full((len(values),), example_count)
            scorer = predictor.create_scorer(self._gate)
            seen_count = len(predictor.fold.seen_classes)
            for _ in range(draw_count):
                known_mask = sample_known_mask(group_counts, groups, self._generator)
                episode = sample_episode(predictor, values, known_mask, counts, self._generator)
                labels = predictor.labels[episode.query_indices]
                matrices.append(ScoreMatrix(scorer(episode).numpy(), labels.numpy(), seen_count))
        return matrices

    def compute_metrics(
        self, matrices: Sequence[ScoreMatrix], calibration: Calibration, *, draw_count: int
    ) -> dict[str, Any]:
        """Return the mean metrics of `matrices`, of short descriptions, and of added examples.

        `draw_count` is the number of episodes per fold for each number of traits.
        """

        def compute_mean(matrices: Iterable[ScoreMatrix]) -> dict[str, float]:
            return average_metrics([matrix.compute_metrics(calibration) for matrix in matrices])

        traits = {
            str(count): compute_mean(self.score_folds(trait_count=count, draw_count=draw_count))
            for count in get_trait_counts(self._folds[0].groups.group_count)
        }
        examples = compute_mean(self.score_folds(example_count=_EXAMPLE_COUNT))
        return {**compute_mean(matrices), "traits": traits, "examples": examples}
