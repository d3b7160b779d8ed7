"""Accuracy, calibration and gaze metrics, their Markdown tables, and class folds."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gemzsl.artifacts.manifest import Calibration
from gemzsl.inference.scoring import softmax, top_k_indices
from gemzsl_training.evaluation.gaze_metrics import compute_gaze_scores
from gemzsl_training.evaluation.metrics import ScoreMatrix, compute_auroc, compute_calibration_error
from gemzsl_training.reporting.markdown_tables import format_class_table
from gemzsl_training.validation.calibration import fit_calibration
from gemzsl_training.validation.folds import create_class_folds


def test_accuracies_are_means_over_classes():
    logits = np.array(
        [[5, 0, 0], [1, 2, 0], [3, 2, 0], [0, 2, 0], [0, 2, 1], [1.5, 0, 1]], np.float32
    )
    calibration = Calibration(gamma=0.7, gzsl_temperature=1, zsl_temperature=1, least_familiarity=0)
    metrics = ScoreMatrix(logits, np.array([0, 0, 1, 1, 1, 2]), seen_class_count=1).compute_metrics(
        calibration
    )
    unseen = 100 * (2 / 3 + 1) / 2
    expected = {"t1": 100, "seen": 50, "unseen": unseen, "h": 2 * 50 * unseen / (50 + unseen)}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_calibration_error():
    error = compute_calibration_error(
        np.array([0.9, 0.9, 0.3, 1.0]), np.array([True, False, True, True])
    )
    assert error == pytest.approx(100 * (0.8 + 0.7) / 4)


def test_auroc_counts_ties_as_half():
    assert compute_auroc(np.array([1.0, 3]), np.array([0.0, 1, 2])) == pytest.approx(4.5 / 6)


def test_gaze_scores():
    gaze = np.zeros((48, 48), np.float32)
    gaze[:24, 24:] = 1
    auc, nss, shuffled_auc = compute_gaze_scores(
        gaze, np.array([[0.75, 0.25]]), np.array([[0.25, 0.75]])
    )
    assert (auc, nss, shuffled_auc) == pytest.approx((0.875, 3**0.5, 1), abs=0.04)


def test_calibration_recovers_a_known_temperature_and_bias():
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(20_000, 10))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    scores = ScoreMatrix(
        (2 * logits + 1.5 * (np.arange(10) < 5)).astype(np.float32), labels, seen_class_count=5
    )
    calibration = fit_calibration([scores], np.linspace(0, 1, 101), 0.02)
    assert calibration.gamma == pytest.approx(1.5, abs=0.5)
    assert (calibration.gzsl_temperature, calibration.zsl_temperature) == pytest.approx(
        (2, 2), rel=0.1
    )
    assert calibration.least_familiarity == pytest.approx(0.02)


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=20), st.integers(1, 25))
def test_top_k_is_a_stable_sort_and_softmax_sums_to_one(values, count):
    scores = 100 * np.array(values, np.float32)
    assert (
        top_k_indices(scores, count).tolist()
        == sorted(range(len(values)), key=lambda index: -values[index])[:count]
    )
    assert softmax(scores).sum() == pytest.approx(1)


@given(st.lists(st.integers(1, 12), min_size=8, max_size=15), st.integers(2, 4), st.integers(0, 9))
def test_folds_hold_each_class_out_once_and_never_train_on_it(sizes, count, seed):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    folds = create_class_folds(labels, count, seed)
    assert sorted(torch.cat([fold.unseen_classes for fold in folds]).tolist()) == list(
        range(len(sizes))
    )
    for fold in folds:
        assert labels[fold.train_indices].unique().tolist() == fold.seen_classes.tolist()
        assert sorted(torch.cat([fold.train_indices, fold.validation_indices]).tolist()) == list(
            range(len(labels))
        )


def test_the_class_table_escapes_pipes_and_keeps_the_number_format():
    entry = {"name": "007", "photos": 4, "accuracy": 50, "taken_for": {"nut|bolt": 2}}
    row = format_class_table([entry]).splitlines()[2]
    assert row.split() == ["|", "007", "|", "4", "|", "50.0", "|", r"nut\|bolt", "|"]
