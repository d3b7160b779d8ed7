"""A released model directory loads in every runtime and reproduces the release's results."""

import numpy as np
import pytest

from gemzsl import Recognizer
from tests.compatibility.scenarios import SCORE_TOLERANCE, load_fixture, run_command


def assert_results_match_release(recognizer):
    for file_name, expected in load_fixture("answers.json").items():
        result = recognizer.classify(f"photos/{file_name}", top_k=100, embedding=True)
        scores = {item.name: item.score for item in result.predictions}
        probabilities = {item.name: item.probability for item in result.predictions}
        assert result.model_version == expected["model_version"]
        assert result.unknown == expected["unknown"]
        assert result.embedding == pytest.approx(expected["embedding"], abs=SCORE_TOLERANCE)
        assert scores == pytest.approx(expected["scores"], abs=SCORE_TOLERANCE)
        assert probabilities == pytest.approx(expected["probabilities"], abs=SCORE_TOLERANCE)


@pytest.mark.parametrize("runtime", ["onnx", "torchscript"])
def test_fp32_results_match_release(runtime):
    with Recognizer.load("model", device="cpu", runtime=runtime, precision="fp32") as recognizer:
        assert_results_match_release(recognizer)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_reduced_precision_embeddings_match_release(precision):
    """Rounding differs between CPUs, so compare each embedding with those of all images."""
    results = load_fixture("answers.json")
    expected = np.array([result["embedding"] for result in results.values()])
    with Recognizer.load("model", device="cpu", precision=precision) as recognizer:
        for index, file_name in enumerate(results):
            actual = recognizer.classify(f"photos/{file_name}", embedding=True).embedding
            distances = np.linalg.norm(expected - actual, axis=1)
            assert distances.argmin() == index
            assert distances[index] < 0.2 * np.linalg.norm(expected[index])


def test_exported_copy_matches_release():
    run_command("export", "--model", "model", "--output", "exported", "--format", "onnx")
    with Recognizer.load("exported", device="cpu", precision="fp32") as recognizer:
        assert_results_match_release(recognizer)
