"""The image graph: a coarse pass, and crop branches that each compute part of the embedding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.attribute_attention import AttentionOutput, AttributeAttention
from gemzsl_training.layers.attribute_bins import AttributeBins
from gemzsl_training.layers.attribute_groups import AttributeGroups
from gemzsl_training.layers.gaze_head import AttentionTransition, CoarseGazeHead, scatter_to_grid
from gemzsl_training.layers.ood_scorer import MahalanobisScorer
from gemzsl_training.methods.gem.global_head import GlobalProjection
from gemzsl_training.models.two_stage_encoder import CropFeatures, TwoStageEncoder

TRAIT_TARGET_EXPONENT = 4  # sharpens a class's proportions into soft trait labels
_PRIOR_SMOOTHING = 0.005
_COSINE_SCALE = 10


class HeadFeatures(NamedTuple):
    """The embedder's inputs for B images."""

    token: Tensor  # [B, C] the class token
    scores: Tensor  # [B, K] the attention's attribute scores
    trait_logits: Tensor  # [B, K] the attention's trait logits


class BranchOutput(NamedTuple):
    """One crop branch's outputs for B images."""

    embedding: Tensor  # [B, Z + 2K]
    gaze_logits: Tensor  # [B, G, G]
    region: Tensor  # [B, 4]
    features: CropFeatures
    attributes: AttentionOutput


class TraitMixer(nn.Module):
    """Predicts each group's dominant value from a weighted sum of five logit terms."""

    def __init__(self, head: GlobalProjection, groups: AttributeGroups, table: Tensor) -> None:
        super().__init__()
        self.projection, self.groups = head, groups
        priors = torch.stack([groups.sharpen(table, TRAIT_TARGET_EXPONENT).mean(0), table.mean(0)])
        # [2, K] the logs of how often a value is dominant, and of its mean proportion
        self.log_priors = nn.Buffer((priors + _PRIOR_SMOOTHING).log())

    def compute_terms(self, global_part: Tensor, scores: Tensor, logits: Tensor) -> list[Tensor]:
        """Return the terms: three [B, K] from the image, then the two priors [K]."""
        regressed = _COSINE_SCALE * (global_part @ self.projection.to_attributes)
        scores = _COSINE_SCALE * F.normalize(scores, dim=1)
        return [logits, scores, regressed, *self.log_priors.unbind()]

    def forward(self, terms: list[Tensor], weights: Tensor) -> Tensor:
        """Return the log probability [B, K] that each value is its group's dominant one."""
        logits = terms[0] * weights[0]
        for index, term in enumerate(terms[1:], 1):
            logits = logits + term * weights[index]
        return self.groups.log_softmax(logits)


class Embedder(nn.Module):
    """Concatenates the global part, the attribute scores and the trait log odds: [B, Z + 2K]."""

    def __init__(self, mixer: TraitMixer, whitening_matrix: Tensor, mixing_weights: Tensor) -> None:
        super().__init__()
        self.mixer = mixer
        # [K, K] attenuates the directions that many classes share, and amplifies rare ones
        self.whitening_matrix = nn.Buffer(whitening_matrix)
        self.mixing_weights = nn.Buffer(mixing_weights)  # [5]

    def forward(self, token: Tensor, scores: Tensor, trait_logits: Tensor) -> Tensor:
        global_part = self.mixer.projection(token)
        terms = self.mixer.compute_terms(global_part, scores, trait_logits)
        log_odds = self.mixer(terms, self.mixing_weights) - self.mixer.log_priors[0]
        local_part = F.normalize(scores @ self.whitening_matrix, dim=1)
        return torch.cat([global_part, local_part, log_odds], 1)


class CropBranch(nn.Module):
    """Encodes a crop around the coarse gaze, and applies the trained heads to it."""

    def __init__(
        self,
        encoder: TwoStageEncoder,
        attention: AttributeAttention,
        transition: AttentionTransition,
        embedder: Embedder,
    ) -> None:
        super().__init__()
        self.encoder, self.attention = encoder, attention
        self.transition, self.embedder = transition, embedder

    def forward(
        self, gaze: Tensor, pixels: Tensor, size: Tensor, use_full_image: Tensor
    ) -> BranchOutput:
        """Run the branch, given the coarse `gaze` logits [B, G, G]."""
        region = self.encoder.select_region(gaze, size, use_full_image)
        crop = self.encoder(pixels, size, region)
        attributes = self.attention(crop.patches)
        gaze = self.transition(gaze, attributes.attention, crop.patches, crop.positions, region)
        embedding = self.embedder(crop.token, attributes.scores, attributes.trait_logits)
        return BranchOutput(embedding, gaze, region, crop, attributes)


class ImageGraph(nn.Module):
    """Takes `IMAGE_INPUT_NAMES` and returns the fields of `ImageOutputs`.

    The first branch runs the coarse pass and gives the OOD score. The last gives the attribute
    maps and the region.
    """

    def __init__(
        self,
        coarse_head: CoarseGazeHead,
        branches: Sequence[CropBranch],
        ood_scorer: MahalanobisScorer,
        bins: AttributeBins,
    ) -> None:
        super().__init__()
        self.coarse_head, self.ood_scorer, self.bins = coarse_head, ood_scorer, bins
        self.branches: Any = nn.ModuleList(branches)

    def forward(self, pixels: Tensor, size: Tensor, use_full_image: Tensor) -> tuple[Tensor, ...]:
        gaze = self.coarse_head(self.branches[0].encoder.run_coarse_pass(pixels, size))
        outputs = [branch(gaze, pixels, size, use_full_image) for branch in self.branches]
        gaze = torch.stack([output.gaze_logits for output in outputs]).mean(0)
        scores = torch.stack([output.attributes.scores for output in outputs]).mean(0)
        last, grid_size = outputs[-1], self.branches[-1].encoder.grid_size
        maps = self.bins.average_maps(last.attributes.attention).transpose(1, 2)
        maps = scatter_to_grid(maps, last.features.positions, grid_size)
        return (
            torch.cat([output.embedding for output in outputs], 1),
            gaze.flatten(1).softmax(1).view_as(gaze),
            maps.transpose(1, 2).unflatten(2, (grid_size, grid_size)),
            last.region,
            self.bins.compute_attribute_scores(scores),
            self.ood_scorer(outputs[0].features.token),
        )
