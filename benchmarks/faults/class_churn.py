"""Adds and deletes classes concurrently with classification requests."""

import json
import random
import threading
import time
from collections.abc import Iterator
from functools import partial
from http import HTTPStatus

from benchmarks.client import Client
from benchmarks.faults.context import FaultResult, FaultTestContext
from benchmarks.faults.load_generator import build_request, generate_load, run_in_background
from benchmarks.servers import run_gemzsl_server

_CLASS_COUNT = 40
_CLASSIFY_PATH = "/classify?top_k=1000"  # returns every class
_SCORE_TOLERANCE = 1e-3


def run_class_churn_test(context: FaultTestContext) -> Iterator[FaultResult]:
    """Check that each returned score equals that class's score before the changes began."""
    rng, changed_names = random.Random(0), list[str]()
    bodies = {
        f"c{index}": json.dumps({"traits": rng.sample(context.attribute_names, 3)}).encode()
        for index in range(_CLASS_COUNT)
    }

    def toggle_classes(port: int, names: list[str], stop_event: threading.Event) -> None:
        deleted_names: set[str] = set()
        with Client(port) as client:
            while not stop_event.is_set():
                name = rng.choice(names)
                method, body = ("PUT", bodies[name]) if name in deleted_names else ("DELETE", None)
                client.send_request(method, f"/classes/{name}", body)
                deleted_names ^= {name}
                changed_names.append(name)

    state, jpeg = context.create_state(), context.jpegs[0]
    with run_gemzsl_server(context.model, state) as server, Client(server.port) as client:
        for name, body in bodies.items():
            client.send_request("PUT", f"/classes/{name}", body)
        expected = _parse_scores(client.send_request("POST", _CLASSIFY_PATH, jpeg))
        requests = [build_request("POST", _CLASSIFY_PATH, jpeg)]
        tasks = [partial(toggle_classes, server.port, list(bodies)[start::2]) for start in (0, 1)]
        with (
            generate_load(server.port, requests, concurrency=8) as records,
            run_in_background(tasks),
        ):
            time.sleep(context.duration_seconds / 5)
    responses = [_parse_scores(record.body) for record in records if record.status == HTTPStatus.OK]
    deltas = [abs(scores[name] - expected[name]) for scores in responses for name in scores]
    error_count = len(records) - len(responses)
    mismatch_count = sum(delta > _SCORE_TOLERANCE for delta in deltas)
    yield FaultResult(
        f"{len(changed_names):,} classes added or deleted during {len(records):,} requests",
        f"{error_count} errors; {mismatch_count} of {len(deltas):,} scores mismatched their class",
        passed=bool(changed_names and responses) and not error_count and not mismatch_count,
    )


def _parse_scores(body: bytes) -> dict[str, float]:
    return {entry["name"]: entry["score"] for entry in json.loads(body)["predictions"]}
