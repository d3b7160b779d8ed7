"""VSE's equations, checked against closed-form values."""

from math import exp, log, pi

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gemzsl_training.methods.vse.mapping import compute_margin_loss
from gemzsl_training.methods.vse.mixture import Mixture, compute_mixture_loss, fit_mixture
from gemzsl_training.methods.vse.oracle import (
    OracleTargets,
    align_parts,
    compute_oracle_loss,
    compute_oracle_scores,
)
from gemzsl_training.methods.vse.parts import (
    PartAttention,
    compute_compactness_loss,
    compute_diversity_loss,
    compute_label_loss,
)
from gemzsl_training.models.finetune_backbone import FeatureMap

ATTENTION = torch.tensor([[[0.5, 0.25, 0.25, 0.0], [0.0, 0.2, 0.0, 0.8]]])
CORNERS = torch.tensor([[[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]])


def test_part_feature_is_mean_weighted_by_sigmoid_attention():
    parts = PartAttention(channels=1, part_count=2)
    parts.grouping.bias.data, parts.logit_bias.data = torch.tensor([1.0, -1.0]), torch.zeros(2, 1)
    features = torch.tensor([[[0.0], [log(3)]]])  # Their sigmoids are 1/2 and 3/4, or 1/2 and 1/4.
    output = parts(FeatureMap(features, torch.arange(2)[None], features.mean(1)))
    assert output.attention.flatten().tolist() == pytest.approx([2 / 5, 3 / 5, 2 / 3, 1 / 3])
    assert output.features.flatten().tolist() == pytest.approx([3 / 5 * log(3), log(3) / 3])


def test_attention_sums_to_one_when_sigmoid_underflows():
    parts = PartAttention(channels=1, part_count=2)
    parts.logit_bias.data -= 500
    output = parts(FeatureMap(torch.ones(1, 4, 1), torch.arange(4)[None], torch.ones(1, 1)))
    assert output.attention.flatten().tolist() == pytest.approx([0.25] * 8)


def test_channels_with_same_peaks_are_grouped_into_one_part():
    generator = torch.Generator().manual_seed(0)
    peak_cells = torch.stack([torch.randperm(16, generator=generator)[:2] for _ in range(30)])
    features = torch.eye(16)[peak_cells].transpose(1, 2).repeat_interleave(3, 2)
    feature_map = FeatureMap(features, torch.arange(16).expand(30, -1), features.mean(1))
    parts = PartAttention(channels=6, part_count=2)
    parts.initialize_grouping(feature_map, 4, seed=0)
    actual = parts(feature_map).attention.argmax(2).tolist()
    assert actual in (peak_cells.tolist(), peak_cells.flip(1).tolist())


def test_compactness_loss():
    assert compute_compactness_loss(ATTENTION, CORNERS).item() == pytest.approx(0.25 + 0.25 + 0.2)


def test_diversity_loss():
    # Scaled to a peak of 1, the maps are (1, 1/2, 1/2, 0) and (0, 1/4, 0, 1).
    expected = 0.25 * (0.25 - 0.02) + 0.2 * (0.5 - 0.02)
    assert compute_diversity_loss(ATTENTION, 0.02).item() == pytest.approx(expected)
    assert compute_diversity_loss(torch.eye(4)[None], 0.02) == 0


def test_label_loss_concatenates_all_parts():
    classifier = torch.nn.Linear(2, 2, bias=False)
    classifier.weight.data = torch.tensor([[1.0, 1.0], [0.0, 1.0]])
    loss = compute_label_loss(classifier, torch.tensor([[[2.0], [1.0]]]), torch.tensor([1]))
    assert loss.item() == pytest.approx(log(1 + exp(3 - 1)))


def test_mixture_likelihood_and_posterior():
    def build_mixture(temperature):
        means, priors = torch.tensor([[[0.0, 0.0], [2.0, 0.0]]]), torch.tensor([[0.25, 0.75]])
        return Mixture(means, priors.log(), torch.tensor([2.0]), temperature)

    point = torch.zeros(1, 1, 2)
    near, far = 0.25 / (4 * pi), 0.75 * exp(-4 / (2 * 2)) / (4 * pi)
    assert compute_mixture_loss(build_mixture(1), point).item() == pytest.approx(-log(near + far))
    # With two channels, a temperature of 1/2 is Eq. 4 as written.
    assert build_mixture(0.5)(point)[0, 0, 0].item() == pytest.approx(near / (near + far))
    assert build_mixture(2)(point)[0, 0, 0].item() == pytest.approx(1 / (1 + 3 * exp(-1 / 4)))
    assert build_mixture(0.5)(point + 1e3).flatten().tolist() == [0, 1]


def test_em_recovers_means_priors_and_variance():
    features = torch.tensor([-1.0, 1.0, -1.0, 1.0, 99.0, 101.0])[:, None, None]
    mixture = fit_mixture(features, type_count=2, max_steps=300, temperature=1, seed=0)
    means, order = mixture.means.detach().flatten().sort()
    assert means.tolist() == pytest.approx([0, 100], abs=1e-3)
    assert mixture.log_priors.exp()[0, order].tolist() == pytest.approx([2 / 3, 1 / 3])
    assert mixture.variances.item() == pytest.approx(1, abs=1e-2)


@given(st.integers(0, 99), st.integers(1, 30))
def test_em_never_increases_loss_even_with_more_types_than_samples(seed, sample_count):
    features = torch.randn(sample_count, 2, 3, generator=torch.Generator().manual_seed(seed))
    mixtures = [fit_mixture(features, 4, steps, 1, seed) for steps in (1, 2, 8)]
    first, second, last = (compute_mixture_loss(mixture, features).item() for mixture in mixtures)
    assert last - 0.02 <= second <= first + 0.02
    assert torch.allclose(mixtures[-1](features).sum(2), torch.ones(sample_count, 2))


def test_margin_loss_sums_over_incorrect_classes():
    scores = torch.tensor([[2.0, 1.5, 0.0, 3.0], [0.0, 5.0, 0.0, 0.0]])
    assert compute_margin_loss(scores, torch.tensor([0, 1]), 1).item() == (0.5 + 0 + 2) / 2


def test_oracle_loss_is_squared_frobenius_norm():
    learner = torch.tensor([[[1.0, 0.0], [0.5, 0.5]]])
    oracle = torch.tensor([[[0.0, 1.0], [1.0, 0.0]]])
    assert compute_oracle_loss(learner, oracle).item() == 1 + 1 + 0.25 + 0.25
    score = compute_oracle_scores(learner.flatten(1), oracle.flatten(1))
    assert score.item() == pytest.approx(-2.5)


@given(st.integers(0, 99))
def test_alignment_inverts_any_permutation_of_parts_and_types(seed):
    generator = torch.Generator().manual_seed(seed)
    learner = (3 * torch.randn(60, 3, 4, generator=generator)).softmax(2)
    parts = torch.randperm(3, generator=generator)
    oracle = torch.stack([learner[:, m, torch.randperm(4, generator=generator)] for m in parts], 1)
    assert torch.equal(oracle.flatten(1)[:, align_parts(learner, oracle)], learner.flatten(1))


def test_oracle_excludes_each_image_from_its_class_mean():
    embeddings = torch.eye(7)[:, None]
    targets = OracleTargets(
        embeddings[:1], torch.tensor([0]), embeddings[1:], torch.tensor([0, 0, 1, 1, 2, 2])
    )
    scores = targets.compute_scores(embeddings[1:, 0], lambda queries, classes: queries @ classes.T)
    assert (scores.logits.shape, scores.seen_class_count) == ((6, 3), 1)
    assert not scores.logits.any()
