"""One crop branch's model on one fold, fitted in closed form on top of its trained attention."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gemzsl_training.layers.attribute_attention import AttributeAttention
from gemzsl_training.layers.attribute_groups import AttributeGroups
from gemzsl_training.layers.imputer import AttributeImputer
from gemzsl_training.layers.linalg import compute_class_means, compute_whitening_matrix
from gemzsl_training.layers.ood_scorer import MahalanobisScorer
from gemzsl_training.methods.gem.class_encoder import ClassEncoder, ClassTensors, GatingNetwork
from gemzsl_training.methods.gem.config import GlobalHeadConfig
from gemzsl_training.methods.gem.global_head import GlobalProjection, PrototypeMap
from gemzsl_training.methods.gem.model import Embedder, HeadFeatures, TraitMixer
from gemzsl_training.models.two_stage_encoder import CropFeatures
from gemzsl_training.validation.folds import Fold

_REFERENCE_IMAGE_COUNT = 1024
_BATCH_SIZE = 64


class FoldHeads:
    """The heads that the fold's seen classes determine. `table` [C, K] covers all classes."""

    def __init__(
        self,
        fold: Fold,
        attention: AttributeAttention,
        crops: CropFeatures,
        labels: Tensor,
        table: Tensor,
        groups: AttributeGroups,
        config: GlobalHeadConfig,
    ) -> None:
        self.fold, self.attention, self.groups = fold, attention, groups
        self.labels, self.unseen_table = fold.remap_labels(labels), table[fold.unseen_classes]
        self.is_unseen = self.labels >= len(fold.seen_classes)
        outputs = (attention(patches.float()) for patches in crops.patches.split(_BATCH_SIZE))
        scores, logits = zip(*((o.scores, o.trait_logits) for o in outputs), strict=True)
        self.features = HeadFeatures(crops.token, torch.cat(scores), torch.cat(logits))

        table = table[fold.seen_classes]
        tokens, train_labels = crops.token[fold.train_indices], self.labels[fold.train_indices]
        self.imputer = AttributeImputer(groups, table)
        sqrt_values = table.sqrt() - self.imputer.sqrt_mean
        self.sqrt_norm = sqrt_values.norm(dim=1).mean()
        self.projection = GlobalProjection(tokens, train_labels, sqrt_values, config)
        self.trait_mixer = TraitMixer(self.projection, groups, table)
        directions = F.normalize(sqrt_values, dim=1)
        self.whitening_matrix = compute_whitening_matrix(directions, config.class_shrinkage)
        self.ood_scorer = MahalanobisScorer(tokens)
        imputed = self.imputer(table, torch.ones_like(table)).sqrt_values
        class_means = compute_class_means(self.projection(tokens), train_labels)
        self.prototype_map = PrototypeMap(imputed, class_means, config)


class FoldModel:
    """`heads` completed by `mixing_weights`, which are fitted across the heads of all folds."""

    def __init__(self, heads: FoldHeads, mixing_weights: Tensor) -> None:
        self.heads, rows = heads, heads.fold.train_indices
        self.embedder = Embedder(heads.trait_mixer, heads.whitening_matrix, mixing_weights)
        self.embeddings: Tensor = self.embedder(*heads.features)  # [N, D] held out or not
        self._class_means = compute_class_means(self.embeddings[rows], heads.labels[rows])
        scores = F.normalize(heads.features.scores, dim=1)
        scores = F.normalize(compute_class_means(scores[rows], heads.labels[rows]), dim=1)
        sqrt_values = scores * heads.sqrt_norm + heads.imputer.sqrt_mean
        self.predicted_attributes: Tensor = sqrt_values.clamp(0, 1).square()  # [C, K]

    def create_class_encoder(self, gating_network: GatingNetwork) -> ClassEncoder:
        """Return the class graph, which shares its parameters with `gating_network`."""
        rows, bin_count = self.heads.fold.train_indices, len(self.heads.whitening_matrix)
        rows = rows[torch.linspace(0, len(rows) - 1, min(len(rows), _REFERENCE_IMAGE_COUNT)).long()]
        return ClassEncoder(
            imputer=self.heads.imputer,
            prototype_map=self.heads.prototype_map,
            gating_network=gating_network,
            whitening_matrix=self.heads.whitening_matrix,
            reference_odds=self.embeddings[rows, -bin_count:].contiguous(),
            seen_means=self._class_means[:, :-bin_count].contiguous(),
        )

    def encode_seen_classes(self, encoder: ClassEncoder) -> ClassTensors:
        """Return the codebook. It is computed from images, and has no row of the class table."""
        return encoder.encode_seen_classes(self._class_means, self.predicted_attributes)
