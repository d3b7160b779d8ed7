"""Measures the latency of each API call on an idle server, relative to one `/classify`."""

import itertools
import json
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.client import Client
from benchmarks.config import BenchmarkConfig
from benchmarks.images import create_jpeg_source, encode_image, upscale_image
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_ms
from gemzsl import Recognizer
from gemzsl.images.decode import decode_image

type _Cases = dict[str, tuple[Callable[[], object], int]]  # label: function and repeat count

_REFERENCE_CASE = "`/classify`, 500-pixel JPEG"
_TRAITS = ["crown color: blue", "breast color: yellow", "size: very small", "back color: olive"]
_ENCODER_OPTIONS = {"JPEG": {"quality": 92}, "PNG": {"compress_level": 3}, "HEIF": {"quality": 50}}


def generate_classes_json(config: BenchmarkConfig, class_count: int) -> bytes:
    """Return a body for `POST /classes`. Each attribute vector interpolates two seen classes."""
    table, rng = config.dataset.seen.attributes, np.random.default_rng(0)
    first, second = table[rng.integers(len(table), size=(2, class_count))]
    weights = rng.random((class_count, 1))
    vectors = (100 * (weights * first + (1 - weights) * second)).round(2).tolist()
    classes = [{"name": f"Mix {index}", "attributes": row} for index, row in enumerate(vectors)]
    return json.dumps(classes).encode()


def measure_latencies(config: BenchmarkConfig) -> None:
    """Print the median latency of each REST call, and of `Recognizer.classify`."""
    with config.run_server() as server, Client(server.port) as client:
        cases = _create_image_cases(config, client) | _create_class_cases(config, client)
        latencies = {label: measure_median_ms(*case) for label, case in cases.items()}
    with Recognizer.load(config.model) as recognizer:
        get_jpeg = create_jpeg_source(config.small_jpegs)
        python_ms = measure_median_ms(lambda: recognizer.classify(get_jpeg()), 100)
    latencies["Python: `classify`"] = python_ms
    reference_ms = latencies[_REFERENCE_CASE]
    rows = [[label, f"{ms:.1f}", f"{ms / reference_ms:.2f}"] for label, ms in latencies.items()]
    print_table("Latency per call", ["Call", "Median ms", "Relative to `/classify`"], rows)


def _create_image_cases(config: BenchmarkConfig, client: Client) -> _Cases:
    get_jpeg = create_jpeg_source(config.small_jpegs)
    image_ids = itertools.cycle([client.classify_image(get_jpeg())["image_id"] for _ in range(50)])

    def get_heatmap(query: str) -> bytes:
        return client.send_request("GET", f"/gaze?image_id={next(image_ids)}&{query}")

    def classify_batch() -> bytes:
        return client.post_images("/classify/batch", [get_jpeg() for _ in range(64)])

    explain_query = "?explain=true"
    cases: _Cases = {
        _REFERENCE_CASE: (lambda: client.classify_image(get_jpeg()), 200),
        "`/classify?explain=true`": (lambda: client.classify_image(get_jpeg(), explain_query), 30),
        "`/classify/batch`, 64 images": (classify_batch, 5),
    }
    for label, query, repeat_count in (
        ("as JSON", "format=json", 100),
        ("as an overlay", "format=overlay", 100),
        ("for an attribute, as JSON", "attribute=crown+color:red&format=json", 50),
        ("for an attribute, as an overlay", "attribute=crown+color:red", 50),
        ("for a class, as an overlay", "class=Scarlet+Tanager", 50),
    ):
        cases[f"`GET /gaze` {label}"] = partial(get_heatmap, query), repeat_count
    path = config.image_paths[0]
    images = {"500-pixel": decode_image(path, 500).image, "12-megapixel": upscale_image(path)}
    for size, image in images.items():
        for image_format, options in _ENCODER_OPTIONS.items():
            classify = partial(client.classify_image, encode_image(image, image_format, **options))
            cases.setdefault(f"`/classify`, {size} {image_format}", (classify, 7))
    return cases


def _create_class_cases(config: BenchmarkConfig, client: Client) -> _Cases:
    """Return the cases in the order in which they must run: each uses the previous ones' data."""
    class_names = (f"Tit {number}" for number in itertools.count())
    post_classes = partial(client.send_request, "POST", "/classes")
    csv_exports: list[bytes] = []

    def register_class() -> bytes:
        body = json.dumps({"name": next(class_names), "traits": _TRAITS}).encode()
        return post_classes(body, "application/json")

    def export_csv() -> None:
        csv_exports.append(client.send_request("GET", "/classes?format=csv"))

    bulk_body = generate_classes_json(config, 10_000)
    return {
        "Register one class": (register_class, 30),
        "Register 10,000 classes in one call": (partial(post_classes, bulk_body), 1),
        "Register one more class": (register_class, 30),
        "List all classes": (partial(client.send_request, "GET", "/classes"), 5),
        "Export all classes as CSV": (export_csv, 1),
        "Import that CSV": (lambda: post_classes(csv_exports[0], "text/csv"), 1),
    }
