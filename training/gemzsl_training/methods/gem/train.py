"""Trains GEM-ZSL on a frozen backbone: from cached features to the image and class graphs."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.features.pipeline import (
    ExtractedFeatures,
    extract_branch_features,
    extract_features,
)
from gemzsl_training.layers.attribute_attention import AttributeAttention
from gemzsl_training.layers.attribute_bins import AttributeBins
from gemzsl_training.methods.gem.class_encoder import BinnedClassEncoder
from gemzsl_training.methods.gem.config import GemConfig
from gemzsl_training.methods.gem.ensemble import Ensemble, EnsembleGatingNetworks
from gemzsl_training.methods.gem.fold_model import FoldHeads, FoldModel
from gemzsl_training.methods.gem.model import CropBranch, ImageGraph
from gemzsl_training.methods.gem.train_attention import AttentionTrainer
from gemzsl_training.methods.gem.train_gates import fit_gates, fit_mixing_weights
from gemzsl_training.models.two_stage_encoder import CropFeatures
from gemzsl_training.validation.cross_validation import CrossValidator, calibrate_folds
from gemzsl_training.validation.folds import Fold, create_full_fold

# A step's name seeds its RNG: renaming it changes the trained weights.
_ATTENTION_STEP = "attention"
_FOLD_ATTENTION_STEP = "attention, fold {number} of {count}"
_MIXING_STEP = "blend"
_GATES_STEP = "gates"

_GATE_STEPS_PER_CLASS = 25
_VALIDATION_DRAWS = 3

type _Context = TrainingContext[GemConfig]


class _TrainedBranch(NamedTuple):
    """One crop branch's models."""

    fold_models: list[FoldModel]
    final_model: FoldModel
    module: CropBranch
    cache: StepCache  # keyed on the inputs of `fold_models`


def train_gem(context: _Context) -> TrainedModel:
    """Extract the features, then train the heads."""
    return train_heads(context, extract_all_features(context))


def extract_all_features(context: _Context) -> list[ExtractedFeatures]:
    """Return the features of each crop branch: `[look]`, then those of `[further]`."""
    first, branches = extract_features(context), context.config.further.values()
    return [first, *(extract_branch_features(context, first, branch) for branch in branches)]


def train_heads(context: _Context, branch_features: Sequence[ExtractedFeatures]) -> TrainedModel:
    """Train the heads on each fold and on all classes. Fit gates and calibration on the folds."""
    config, first = context.config, branch_features[0]
    bins = AttributeBins(context.dataset.vocabulary, context.dataset.seen)
    branches = [_train_branch(context, features, bins) for features in branch_features]
    models_by_fold = zip(*(branch.fold_models for branch in branches), strict=True)
    folds = [Ensemble(models) for models in models_by_fold]
    final = Ensemble([branch.final_model for branch in branches])

    cache = branches[0].cache.with_key([branch.cache.key for branch in branches], config.validation)
    steps = min(config.validation.steps, _GATE_STEPS_PER_CLASS * len(final.fold.seen_classes))
    gates = EnsembleGatingNetworks(len(branches), final.groups.group_count).requires_grad_(False)
    cache.load_state(gates, cache.get_or_compute(_GATES_STEP, partial(fit_gates, folds, steps)))

    validator = CrossValidator(folds, gates)
    matrices = validator.score_folds()
    calibration, fold_scores = calibrate_folds(folds, matrices, config.validation.unknown_share)
    metrics = validator.compute_metrics(matrices, calibration, draw_count=_VALIDATION_DRAWS)

    class_encoder = final.create_class_encoder(gates)
    prototype, bias, map_weights = final.encode_seen_classes(class_encoder)
    modules, ood_scorer = [branch.module for branch in branches], final.members[0].heads.ood_scorer
    pretrained_weights = [features.pretrained_weights for features in branch_features]
    backbones = " and ".join(f"`{weights.repo or 'untrained'}`" for weights in pretrained_weights)
    return TrainedModel(
        method="GEM-ZSL on a frozen backbone: glance, then look",
        image_graph=ImageGraph(first.coarse_head, modules, ood_scorer, bins),
        class_graph=BinnedClassEncoder(bins, class_encoder),
        codebook={
            "prototype": prototype,
            "bias": bias,
            "map_weights": bins.sum_bins(map_weights),
            "predicted_attributes": bins.decode_values(final.predict_attributes()),
        },
        calibration=calibration,
        fold_scores=fold_scores,
        validation_metrics=metrics,
        input_size=config.backbone.input_side,
        human_gaze=first.human_gaze,
        pretrained_weights=pretrained_weights,
        model_card_fields={
            **first.model_card_fields,
            "Backbone": f"{backbones}, frozen",
            "Seen classes": "Means over their training images; no row of the class table is stored",
        },
    )


def _train_branch(
    context: _Context, features: ExtractedFeatures, bins: AttributeBins
) -> _TrainedBranch:
    config, subset_size = context.config, features.validation_subset_size
    trainer = AttentionTrainer(context, features, bins)
    crops = CropFeatures(*(field[:subset_size] for field in features.views[0]))
    labels, table, groups = features.labels[:subset_size], trainer.table, trainer.groups

    def fit_heads(cache: StepCache, step_name: str, attention_fold: Fold, fold: Fold) -> FoldHeads:
        fit = partial(trainer.fit, attention_fold, f"Training {step_name}")
        attention = AttributeAttention(**cache.get_or_compute(step_name, fit))
        return FoldHeads(fold, attention, crops, labels, table, groups, config.whole)

    fold_heads = []
    for number, fold in enumerate(features.folds, 1):
        step_name = _FOLD_ATTENTION_STEP.format(number=number, count=len(features.folds))
        fold_heads.append(fit_heads(trainer.cache, step_name, fold, fold))
    # The final attention trains on all images, and the closed-form heads on the subset.
    all_images = create_full_fold(features.labels)
    final_cache = trainer.cache.with_seed(config.seed)
    final_heads = fit_heads(final_cache, _ATTENTION_STEP, all_images, create_full_fold(labels))
    transition = features.gaze_trainer.fit_transition(
        final_cache,
        config.transition,
        final_heads.attention,
        crops,
        features.encoder.grid_size,
        features.coarse_gaze_logits,
        features.regions[0],
    )
    cache = trainer.cache.with_key(config.whole)
    weights = cache.get_or_compute(_MIXING_STEP, partial(fit_mixing_weights, fold_heads))["weights"]
    *fold_models, final_model = (FoldModel(heads, weights) for heads in (*fold_heads, final_heads))
    module = CropBranch(features.encoder, final_heads.attention, transition, final_model.embedder)
    return _TrainedBranch(fold_models, final_model, module, cache)
