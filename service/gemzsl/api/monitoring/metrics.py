"""Prometheus metrics. Labels contain route templates, never paths or class names."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from gemzsl import __version__
from gemzsl._internal.timing import Stage
from gemzsl.errors import ErrorCode
from gemzsl.recognizer import Recognizer
from gemzsl.schemas import Classification

_LATENCY_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)
_BATCH_SIZE_BUCKETS = (1, 2, 4, 8, 16, 32)
_SERVER_ERROR_CODES = (
    ErrorCode.OVERLOADED,
    ErrorCode.STATE_UNAVAILABLE,
    ErrorCode.INFERENCE_FAILED,
    ErrorCode.OUT_OF_MEMORY,
    ErrorCode.INTERNAL_ERROR,
)


class Metrics:
    """The collectors of one server. `get_queued_count` counts the tasks that await a thread."""

    def __init__(self, recognizer: Recognizer, get_queued_count: Callable[[], int]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter = partial(Counter, registry=self.registry)
        gauge = partial(Gauge, registry=self.registry)
        histogram = partial(Histogram, registry=self.registry, buckets=_LATENCY_BUCKETS)

        Info("gemzsl", "Package version, model and device.", registry=self.registry).info(
            {
                "version": __version__,
                "model": recognizer.manifest.name,
                "model_version": recognizer.manifest.version,
                "device": recognizer.get_runtime_info().device,
            }
        )
        self.ready = gauge("gemzsl_ready", "1 if the latest readiness check passed.")

        self.requests = counter("gemzsl_requests", "HTTP requests.", ["method", "route", "status"])
        self.errors = counter("gemzsl_errors", "Error responses.", ["code"])
        self.requests_in_progress = gauge("gemzsl_requests_in_progress", "Unfinished requests.")
        self.request_seconds = histogram("gemzsl_request_seconds", "Request latency.", ["route"])
        stage_seconds = histogram("gemzsl_stage_seconds", "Latency of a request stage.", ["stage"])
        self.stage_seconds = {stage: stage_seconds.labels(stage) for stage in get_args(Stage)}

        queue_depth = gauge("gemzsl_queue_depth", "Images queued for a thread or for the model.")
        queue_depth.set_function(lambda: get_queued_count() + recognizer.get_queue_depth())
        batch_size = histogram("gemzsl_batch_size", "Batch sizes.", buckets=_BATCH_SIZE_BUCKETS)
        recognizer.observe_batch_sizes(batch_size.observe)

        class_count = gauge("gemzsl_registered_classes", "Registered classes at the last read.")
        class_count.set_function(lambda: recognizer.classes.registered_class_count)
        results = counter("gemzsl_answers", "Classified images by kind of result.", ["kind"])
        self._results = {kind: results.labels(kind) for kind in ("seen", "unseen", "unknown")}
        # Initialize these series to 0, because `rate()` misses the first increment of a new one.
        for code in _SERVER_ERROR_CODES:
            self.errors.labels(code)

    def record_prediction(self, result: Classification) -> None:
        """Count `result` as `unknown`, or as `seen` or `unseen` according to its top class."""
        kind = "seen" if result.predictions[0].seen else "unseen"
        self._results["unknown" if result.unknown else kind].inc()
