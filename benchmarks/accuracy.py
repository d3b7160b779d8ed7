"""Measures the served model's accuracy and gaze metrics through the REST API."""

import json

import numpy as np

from benchmarks.client import Client
from benchmarks.config import BenchmarkConfig
from benchmarks.tables import print_table
from benchmarks.timing import CLIENT_COUNT
from gemzsl._internal.parallel import map_in_threads
from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Calibration
from gemzsl_training.data.dataset import Sample
from gemzsl_training.evaluation.gaze_metrics import compute_gaze_metrics
from gemzsl_training.evaluation.metrics import ScoreMatrix

# The scores in a response are already calibrated.
_NO_CALIBRATION = Calibration(gamma=0, gzsl_temperature=1, zsl_temperature=1, least_familiarity=0)


def measure_accuracy(config: BenchmarkConfig) -> None:
    """Request the class scores and the gaze heatmap of every test image, and print the metrics."""
    seen, unseen = config.dataset.seen, config.dataset.unseen
    class_names, samples = seen.names + unseen.names, seen.test + unseen.test
    with config.run_server() as server:

        def predict_sample(sample: Sample) -> tuple[list[float], FloatArray]:
            with Client(server.port) as client:
                query = f"?top_k={len(class_names)}"
                result = client.classify_image(sample.path.read_bytes(), query)
                gaze_path = f"/gaze?format=json&image_id={result['image_id']}"
                heatmap = json.loads(client.send_request("GET", gaze_path))["heatmap"]
            scores = {entry["name"]: entry["score"] for entry in result["predictions"]}
            return [scores[name] for name in class_names], np.array(heatmap, np.float32)

        scores, heatmaps = zip(*map_in_threads(predict_sample, samples, CLIENT_COUNT), strict=True)
    labels = np.array([sample.label for sample in samples])
    labels[len(seen.test) :] += len(seen.names)
    matrix = ScoreMatrix(np.array(scores, np.float32), labels, len(seen.names))
    metrics = matrix.compute_metrics(_NO_CALIBRATION)
    gaze_metrics = compute_gaze_metrics(heatmaps[len(seen.test) :], unseen.test, seen.train)
    row = [f"{metrics[name]:.1f}" for name in ("t1", "h", "ece")]
    row += [f"{gaze_metrics['gaze_auc']:.3f}", f"{gaze_metrics['gaze_nss']:.2f}"]
    print_table("Accuracy over HTTP", ["T1", "H", "ECE", "Gaze AUC", "Gaze NSS"], [row])
