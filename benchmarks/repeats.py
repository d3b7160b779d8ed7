"""Retrains a recipe's heads on one feature cache, with other seeds, splits and crop branches.

A new seed retrains the final heads, and reuses the folds' gates and calibration. A new split
retrains all of those.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, override

import torch
from torch import Tensor

from benchmarks.tables import log_rows, print_table
from gemzsl import __version__
from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.data.dataset import Dataset, Sample, Split
from gemzsl_training.data.public.awa2_sun_apy import read_benchmark
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.evaluation.metrics import ScoreMatrix
from gemzsl_training.features.extractor import CropFeatureExtractor, FeatureExtractor
from gemzsl_training.features.pipeline import ExtractedFeatures, extract_crop_views
from gemzsl_training.features.train_gaze import GazeTrainer
from gemzsl_training.methods.gem.config import GemConfig
from gemzsl_training.methods.gem.train import extract_all_features, train_heads
from gemzsl_training.methods.registry import load_recipe
from gemzsl_training.models.two_stage_encoder import CropFeatures
from gemzsl_training.validation.folds import create_class_folds, rank_within_class

_TEST_METRIC_NAMES = ("t1", "unseen", "seen", "h", "ece")
_HEADERS = ["Split", "Seed", "Branches", "Folds' T1", "Folds' H", "T1", "U", "S", "H", "ECE"]
_TEST_IMAGE_PERIOD = 5  # In the random split, one in this many seen-class images is a test image.
_BATCH_SIZE = 64


class _NoTransitionTrainer(GazeTrainer):
    """Skips training the attention transition, which affects no class score."""

    @override
    def fit_transition(self, *args: Any, **kwargs: Any) -> Any:
        return torch.nn.Identity()


class HeadExperiment:
    """Holds each crop branch's features of all N images, and trains heads on subsets of them.

    The proposed split's training images come first. A split is a training mask [N].
    """

    def __init__(self, context: TrainingContext[GemConfig], dataset: Dataset) -> None:
        self._context, self._dataset = context, dataset
        self._train_features = extract_all_features(context)
        first, label_offset = self._train_features[0], len(dataset.seen.names)
        test_samples = dataset.seen.test + [
            replace(sample, label=sample.label + label_offset) for sample in dataset.unseen.test
        ]
        self._samples = first.samples + test_samples
        self._labels = torch.tensor([sample.label for sample in self._samples])
        self.proposed_split = torch.arange(len(self._samples)) < len(first.samples)

        def create_extractor(features: ExtractedFeatures) -> FeatureExtractor:
            input_size, device = context.config.backbone.input_side, context.device
            return FeatureExtractor(features.encoder.to(device), test_samples, input_size, device)

        test_key = [sample.get_cache_key() for sample in test_samples]
        coarse_cache = first.cache.with_key(test_key)
        patches, sizes = create_extractor(first).extract_coarse_features(coarse_cache)
        self._sizes = torch.cat([first.sizes, sizes])
        self._test_regions: list[Tensor] = []
        self._test_views: list[list[CropFeatures]] = []
        no_logits = first.coarse_gaze_logits[:0]  # No test image has out-of-fold gaze logits.
        for features in self._train_features:
            extractor = create_extractor(features)
            boxes = extractor.predict_crop_boxes(first.coarse_head, no_logits, patches, sizes)
            crop_extractor = CropFeatureExtractor(extractor, features.cache.with_key(test_key))
            mirror = len(features.views) > 1
            regions, views = extract_crop_views(crop_extractor, boxes, mirror=mirror)
            self._test_regions.append(regions)
            self._test_views.append(views)
            features.encoder.cpu()

    def evaluate_heads(self, is_train: Tensor, seed: int, branches: list[int]) -> list[float]:
        """Train on the `is_train` images. Return the folds' T1 and H, then the test metrics."""
        seen_classes = self._labels[is_train].unique()
        unseen_classes = self._labels[~torch.isin(self._labels, seen_classes)].unique()
        # Renumber the classes so that the seen ones come first.
        labels = torch.cat([seen_classes, unseen_classes]).argsort()[self._labels]
        rows = is_train.nonzero()[:, 0]
        samples = [replace(self._samples[row], label=int(labels[row])) for row in rows]
        dataset = replace(self._context.dataset, seen=self._create_split(seen_classes, samples))
        config = self._context.config.model_copy(update={"seed": seed})
        features = [self._select_features(branch, is_train, samples) for branch in branches]
        model = train_heads(replace(self._context, config=config, dataset=dataset), features)
        test_crops = [self._select_views(branch, ~is_train)[0] for branch in branches]
        logits = _compute_logits(model, test_crops, self._create_split(unseen_classes, []))
        matrix = ScoreMatrix(logits.numpy(), labels[~is_train].numpy(), len(seen_classes))
        metrics, fold_metrics = matrix.compute_metrics(model.calibration), model.validation_metrics
        return [
            fold_metrics["t1"],
            fold_metrics["h"],
            *(metrics[key] for key in _TEST_METRIC_NAMES),
        ]

    def create_random_split(self) -> Tensor:
        """Return the training mask of a random split with the proposed split's class counts."""
        generator = torch.Generator().manual_seed(0)
        classes = torch.randperm(int(self._labels.max()) + 1, generator=generator)
        is_seen = torch.isin(self._labels, classes[: len(self._dataset.seen.names)])
        return is_seen & (rank_within_class(self._labels, generator) % _TEST_IMAGE_PERIOD > 0)

    def _create_split(self, classes: Tensor, train_samples: list[Sample]) -> Split:
        descriptions = self._dataset.seen.descriptions + self._dataset.unseen.descriptions
        selected = [descriptions[label] for label in classes]
        return Split.from_descriptions(selected, self._dataset.vocabulary, train_samples, [])

    def _select_features(
        self, branch: int, is_train: Tensor, samples: list[Sample]
    ) -> ExtractedFeatures:
        """Return the branch's features of the `is_train` images, whose samples are `samples`."""
        features, config = self._train_features[branch], self._context.config
        gaze_trainer = _NoTransitionTrainer(
            torch.zeros(0, 1, 1), features.encoder, config.glance, self._context.device
        )
        if is_train.equal(self.proposed_split):
            return replace(features, gaze_trainer=gaze_trainer)
        labels = torch.tensor([sample.label for sample in samples])
        return replace(
            features,
            gaze_trainer=gaze_trainer,
            samples=samples,
            labels=labels,
            validation_subset_size=len(labels),
            folds=create_class_folds(labels, config.validation.folds, config.seed),
            sizes=self._sizes[is_train],
            regions=torch.cat([features.regions, self._test_regions[branch]], 1)[:, is_train],
            views=self._select_views(branch, is_train),
            cache=features.cache.with_key(is_train.numpy()),
        )

    def _select_views(self, branch: int, mask: Tensor) -> list[CropFeatures]:
        """Return the crop features of the images in `mask` [N], for each of the branch's views."""
        train_mask, test_mask = mask[self.proposed_split], mask[~self.proposed_split]
        views = []
        for pair in zip(self._train_features[branch].views, self._test_views[branch], strict=True):
            fields = zip(*pair, strict=True)
            tensors = (torch.cat([train[train_mask], test[test_mask]]) for train, test in fields)
            views.append(CropFeatures(*tensors))
        return views


@torch.no_grad()
def _compute_logits(model: TrainedModel, branch_crops: list[CropFeatures], unseen: Split) -> Tensor:
    """Return the images' logits [B, C] for the seen classes, then for the `unseen` classes."""
    image_graph: Any = model.image_graph
    branch_embeddings = []
    for branch, crops in zip(image_graph.branches, branch_crops, strict=True):
        scores, trait_logits = [], []
        for patches in crops.patches.split(_BATCH_SIZE):
            output = branch.attention(patches.float())
            scores.append(output.scores)
            trait_logits.append(output.trait_logits)
        embedding = branch.embedder(crops.token, torch.cat(scores), torch.cat(trait_logits))
        branch_embeddings.append(embedding)
    embeddings, class_count = torch.cat(branch_embeddings, 1), len(unseen.names)
    values, known_mask = torch.from_numpy(unseen.attributes), torch.from_numpy(unseen.known_mask)
    no_examples = torch.zeros(class_count, embeddings.shape[1]), torch.zeros(class_count)
    unseen_prototypes, unseen_biases, _ = model.class_graph(values, known_mask, *no_examples)
    prototypes = torch.cat([model.codebook["prototype"], unseen_prototypes])
    return embeddings @ prototypes.T + torch.cat([model.codebook["bias"], unseen_biases])


def main() -> None:
    """Extract the features, then print one row per combination of split, seed and branches."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of a benchmark dataset")
    parser.add_argument("cache", type=Path, help="the directory of the training cache")
    parser.add_argument("--recipe", default="birds-large")
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2], help="seeds besides 0")
    args = parser.parse_args()
    dataset, config = read_benchmark(args.data, None), load_recipe(args.recipe, [], seed=0)
    if not isinstance(config, GemConfig):
        parser.error(f"--recipe must train GEM-ZSL on a frozen backbone, got {args.recipe!r}")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with TemporaryDirectory() as directory:
        train_data, cache = dataset.without_test_data(), StepCache(args.cache, __version__)
        context = TrainingContext(train_data, config, device, cache, Path(directory))
        experiment = HeadExperiment(context, dataset)
    splits = {"proposed": experiment.proposed_split, "other": experiment.create_random_split()}
    branch_names = ["first", *config.further]
    all_branches = list(range(len(branch_names)))
    runs = [("proposed", seed, all_branches) for seed in (0, *args.seeds)]
    runs += [("other", 0, branches) for branches in (all_branches, [0])]
    runs += [("proposed", 0, [branch]) for branch in all_branches[1:]]

    def compute_row(split: str, seed: int, branches: list[int]) -> list[str]:
        metrics = experiment.evaluate_heads(splits[split], seed, branches)
        names = ", ".join(branch_names[branch] for branch in branches)
        return [split, str(seed), names, *(f"{value:.1f}" for value in metrics)]

    print_table("Seeds, splits and branches", _HEADERS, log_rows(compute_row(*run) for run in runs))


if __name__ == "__main__":
    main()
