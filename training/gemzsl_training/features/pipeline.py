"""Extracts cached crop features from the training images. No step depends on the class table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gemzsl_training.config.encoder import BranchConfig, EncoderConfig
from gemzsl_training.config.recipe import build_recipe_error
from gemzsl_training.context import TrainingContext
from gemzsl_training.data.dataset import Sample
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.features.extractor import CropFeatureExtractor, FeatureExtractor
from gemzsl_training.features.pseudo_gaze import compute_attention_density, is_crop_more_separable
from gemzsl_training.features.subsets import select_pseudo_labeled_images, sort_subset_first
from gemzsl_training.features.train_gaze import GazeTrainer
from gemzsl_training.layers.gaze_head import CoarseGazeHead, compute_fixation_density
from gemzsl_training.models.factory import PretrainedWeights, build_vit_backbone
from gemzsl_training.models.two_stage_encoder import CropFeatures, TwoStageEncoder
from gemzsl_training.validation.folds import Fold, create_class_folds

MIN_IMAGES_WITH_FIXATIONS = 50  # with fewer, the backbone's attention is the gaze label
_MIN_CALIBRATION_IMAGES = 96
_CALIBRATION_PERIOD = 4  # above that minimum, one image in this many fits the encoder
_CROP_FEATURES = "crop features"

type _Context = TrainingContext[EncoderConfig]


@dataclass(frozen=True, kw_only=True)
class ExtractedFeatures:
    """One crop branch's features of N images.

    The first S = `validation_subset_size` images cover every class. The folds use only those, and
    only their features are loaded into memory.
    """

    encoder: TwoStageEncoder
    pretrained_weights: PretrainedWeights
    coarse_head: CoarseGazeHead
    gaze_trainer: GazeTrainer
    human_gaze: bool
    samples: list[Sample]
    labels: Tensor  # [N]
    validation_subset_size: int
    folds: list[Fold]
    sizes: Tensor  # [N, 2] the original image sizes
    coarse_patches: Tensor  # [N, M * M, C] memory-mapped
    coarse_gaze_logits: Tensor  # [S, G, G] out-of-fold predictions
    regions: Tensor  # [V, N, 4] each view's crop boxes
    views: list[CropFeatures]  # memory-mapped: the served crop, then optionally its mirror image
    cache: StepCache  # keyed on all of the above

    @property
    def model_card_fields(self) -> dict[str, str]:
        """The model card's rows about the encoder."""
        pseudo_gaze = "Not trained on human gaze: it shows the model's own attention"
        crop = "A square around the predicted gaze" if self.encoder.use_crop else "None"
        return {
            "Backbone": f"`{self.pretrained_weights.repo or 'untrained'}`, frozen",
            "Gaze": "Trained on human fixations" if self.human_gaze else pseudo_gaze,
            "Crop": crop,
        }


def extract_features(context: _Context) -> ExtractedFeatures:
    """Run the coarse pass, train its gaze head, and extract the first crop branch's features."""
    config, device = context.config, context.device
    backbone, weights = build_vit_backbone(config, context.temporary_directory)
    samples, subset_size = sort_subset_first(context.dataset.seen.train, config.validation.photos)
    labels = torch.tensor([sample.label for sample in samples])
    subset, subset_labels = samples[:subset_size], labels[:subset_size]
    folds = create_class_folds(subset_labels, config.validation.folds, config.seed)
    human_gaze = sum(bool(s.fixation_sequences) for s in subset) >= MIN_IMAGES_WITH_FIXATIONS

    def create_extractor(*, use_crop: bool) -> FeatureExtractor:
        sharpness = 1.0 if human_gaze else config.glance.focus
        encoder = TwoStageEncoder(backbone, config, use_crop=use_crop, gaze_sharpness=sharpness)
        return FeatureExtractor(encoder.to(device), samples, config.backbone.input_side, device)

    extractor = create_extractor(use_crop=config.look.crop != "never")
    coarse_cache = _get_coarse_cache(context, samples)
    patches, sizes = extractor.extract_coarse_features(coarse_cache)

    gaze_cache = _get_gaze_cache(coarse_cache, config, subset, human_gaze)
    gaze_size = extractor.encoder.gaze_size
    if human_gaze:
        fixations = (torch.from_numpy(sample.fixations) for sample in subset)
        density = torch.stack([compute_fixation_density(points, gaze_size) for points in fixations])
    else:
        labeled = select_pseudo_labeled_images(subset_labels, config.glance.taught_photos)
        full_image_tokens, attention = extractor.extract_full_image_tokens(gaze_cache, labeled)
        density = torch.zeros(subset_size, gaze_size, gaze_size)
        density[labeled] = compute_attention_density(attention, gaze_size)
    gaze_trainer = GazeTrainer(density, extractor.encoder, config.glance, device)
    head, gaze_logits = gaze_trainer.fit_coarse_head(gaze_cache, patches, folds, subset_labels)

    regions = extractor.predict_crop_boxes(head, gaze_logits, patches, sizes)
    crop_extractor = _fit_branch(extractor, regions, gaze_cache, config)
    if config.look.crop == "auto" and not human_gaze:
        crop_tokens = crop_extractor(_CROP_FEATURES, regions).token[labeled]
        if not is_crop_more_separable(crop_tokens, full_image_tokens, labels[labeled]):
            extractor = create_extractor(use_crop=False)
            regions = extractor.predict_crop_boxes(head, gaze_logits, patches, sizes)
            crop_extractor = _fit_branch(extractor, regions, gaze_cache, config)
    regions, views = extract_crop_views(crop_extractor, regions, mirror=True)
    return ExtractedFeatures(
        encoder=extractor.encoder.cpu(),
        pretrained_weights=weights,
        coarse_head=head,
        gaze_trainer=gaze_trainer,
        human_gaze=human_gaze,
        samples=samples,
        labels=labels,
        validation_subset_size=subset_size,
        folds=folds,
        sizes=sizes,
        coarse_patches=patches,
        coarse_gaze_logits=gaze_logits,
        regions=regions,
        views=views,
        cache=crop_extractor.cache,
    )


def extract_branch_features(
    context: _Context, first: ExtractedFeatures, branch: BranchConfig
) -> ExtractedFeatures:
    """Extract an additional crop branch's features, reusing the coarse pass of `first`."""
    input_size, device = context.config.backbone.input_side, context.device
    if branch.backbone.input_side != input_size:
        raise build_recipe_error(
            f"every backbone must have input_side={input_size}, got {branch.backbone.input_side}"
        )
    config = context.config.model_copy(update={"backbone": branch.backbone, "look": branch.look})
    backbone, weights = build_vit_backbone(config, context.temporary_directory)
    use_crop = {"auto": first.encoder.use_crop, "always": True, "never": False}[branch.look.crop]
    sharpness = first.encoder.gaze_sharpness
    encoder = TwoStageEncoder(backbone, config, use_crop=use_crop, gaze_sharpness=sharpness)
    encoder.to(device)
    extractor = FeatureExtractor(encoder, first.samples, input_size, device, has_coarse_pass=False)
    regions = extractor.predict_crop_boxes(
        first.coarse_head, first.coarse_gaze_logits, first.coarse_patches, first.sizes
    )
    crop_extractor = _fit_branch(extractor, regions, first.cache, config)
    regions, views = extract_crop_views(crop_extractor, regions, mirror=branch.mirror)
    return replace(
        first,
        encoder=encoder.cpu(),
        pretrained_weights=weights,
        regions=regions,
        views=views,
        cache=crop_extractor.cache,
    )


def extract_crop_views(
    extractor: CropFeatureExtractor, regions: Tensor, *, mirror: bool
) -> tuple[Tensor, list[CropFeatures]]:
    """Return the crop boxes [V, N, 4] and features of `regions`, then of their mirror images."""
    views = {_CROP_FEATURES: regions}
    if mirror:
        views[f"{_CROP_FEATURES}, mirrored"] = regions[:, [2, 1, 0, 3]]
    features = [extractor(name, boxes) for name, boxes in views.items()]
    return torch.stack(list(views.values())), features


def _get_coarse_cache(context: _Context, samples: Sequence[Sample]) -> StepCache:
    """Return the cache of the coarse features, which depend on no label and no seed."""
    images, coarse = [sample.get_cache_key() for sample in samples], context.config.glance
    backbone, device_type = context.config.backbone, context.device.type
    return context.cache.with_key(images, backbone, device_type, coarse.side, coarse.blocks)


def _get_gaze_cache(
    parent: StepCache, config: EncoderConfig, subset: Sequence[Sample], human_gaze: bool
) -> StepCache:
    """Return the cache of the gaze labels and of the coarse gaze heads."""
    source = [sample.fixations for sample in subset] if human_gaze else [config.look.side]
    labels, fold_count = [sample.label for sample in subset], config.validation.folds
    return parent.with_seed(config.seed).with_key(config.glance, fold_count, labels, *source)


def _fit_branch(
    extractor: FeatureExtractor, regions: Tensor, parent: StepCache, config: EncoderConfig
) -> CropFeatureExtractor:
    """Fit a crop branch's encoder, and return its extractor with a cache under `parent`."""
    cache = parent.with_key(config.backbone, config.look, extractor.encoder.use_crop)
    image_count = max(len(regions) // _CALIBRATION_PERIOD, _MIN_CALIBRATION_IMAGES)
    extractor.fit_encoder(cache, regions, min(image_count, config.backbone.sample_photos))
    return CropFeatureExtractor(extractor, cache)
