"""Sends inputs just above and just below the API limits to a server limited to 1.5 GB."""

import http.client
import json
import re
import struct
import time
import zlib
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil
from PIL import Image
from pillow_heif import register_heif_opener

from benchmarks.faults.context import FaultResult, FaultTestContext
from benchmarks.images import encode_image, generate_image
from benchmarks.servers import Server, run_gemzsl_server
from gemzsl.config import MAX_BODY_BYTES, MAX_CLASSES

type _Request = tuple[str, bytes | Iterable[bytes]]  # path and body; an iterable is sent chunked

_MEMORY_LIMIT_BYTES = 1500 * 10**6
_MAX_REJECTION_SECONDS = 2
_LARGE_IMAGE_SIZE = 8160, 6120  # 50 megapixels
_CONCURRENCY = 3
_DISTINCT_VECTOR_COUNT = 89


def run_memory_limit_test(context: FaultTestContext) -> Iterator[FaultResult]:
    """Run each scenario on a new server process."""
    with _run_limited_server(context, context.create_state()) as server:
        statuses, latencies = zip(
            *(_post_request(server, request) for request in _iter_oversized_requests()), strict=True
        )
        summary = f"{statuses.count(413)} rejected with 413, max latency {max(latencies):.1f} s"
        passed = set(statuses) == {413} and max(latencies) < _MAX_REJECTION_SECONDS
        yield _create_result(server, f"{len(statuses)} inputs over the limits", summary, passed)

    large_requests = [("/classify?box=9,9,8000,6000", image) for image in _iter_large_images()]
    with (
        _run_limited_server(context, context.create_state()) as server,
        ThreadPoolExecutor(_CONCURRENCY) as pool,
    ):
        requests = [request for request in large_requests for _ in range(_CONCURRENCY)]
        statuses, _ = zip(*pool.map(partial(_post_request, server), requests), strict=True)
        scenario = f"50-megapixel images in {len(large_requests)} formats, {_CONCURRENCY} at once"
        summary = f"{statuses.count(200)} of {len(statuses)} succeeded"
        yield _create_result(server, scenario, summary, passed=set(statuses) == {200})

    state = context.create_state()
    with _run_limited_server(context, state) as server:
        body = _generate_max_classes_json(len(context.attribute_names))
        status, seconds = _post_request(server, ("/classes", body))
        scenario = f"{MAX_CLASSES:,} full attribute vectors in one request"
        yield _create_result(server, scenario, f"{status} in {seconds:.0f} s", passed=status == 201)
    with _run_limited_server(context, state) as server:
        body = json.dumps({"name": "Class 7", "traits": context.attribute_names[:1]}).encode()
        requests = [("/classes?replace=true", body), ("/classify", context.jpegs[0])]
        statuses = tuple(_post_request(server, item)[0] for item in [*requests, large_requests[0]])
        summary = f"ready after {server.startup_seconds:.0f} s; {', '.join(map(str, statuses))}"
        scenario = "startup with those classes, then an update, a JPEG and a 50-megapixel WebP"
        yield _create_result(server, scenario, summary, passed=statuses == (201, 200, 200))


@contextmanager
def _run_limited_server(context: FaultTestContext, state: str) -> Generator[Server]:
    with run_gemzsl_server(context.model, state) as server:
        server.process.rlimit(psutil.RLIMIT_DATA, (_MEMORY_LIMIT_BYTES, _MEMORY_LIMIT_BYTES))
        yield server


def _create_result(server: Server, scenario: str, summary: str, passed: bool) -> FaultResult:
    """Return a result that also requires the peak RSS, including startup, to be below the limit."""
    process_status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak_bytes = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", process_status)[0])
    summary += f"; peak {peak_bytes / 1e6:,.0f} MB"
    is_within_limit = peak_bytes < _MEMORY_LIMIT_BYTES
    return FaultResult(f"1.5 GB limit: {scenario}", summary, passed and is_within_limit)


def _post_request(server: Server, request: _Request) -> tuple[int, float]:
    """Return the response's status, and the latency in seconds."""
    start_time = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=600)) as connection:
        connection.request("POST", *request)
        response = connection.getresponse()
        response.read()
    return response.status, time.perf_counter() - start_time


def _iter_oversized_requests() -> Iterator[_Request]:
    """Yield requests over the limits on body size, pixels, JSON depth and size, and classes."""
    yield "/classify", bytes(MAX_BODY_BYTES + 1)
    yield "/classify", (bytes(2**20) for _ in range(2 * MAX_BODY_BYTES // 2**20))
    for image_size in (8100, 40_000):
        # Overwrite the dimensions and the CRC in the IHDR chunk of a one-pixel PNG.
        png = bytearray(encode_image(Image.new("L", (1, 1)), "PNG"))
        png[16:24] = struct.pack(">II", image_size, image_size)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        yield "/classify", bytes(png)
    payload_size = MAX_BODY_BYTES - 100
    yield "/classes", b"[" * payload_size
    yield "/classes", b"[" * 1000
    yield "/classes", b'[{"attributes": [%s1]}]' % (b"0.5," * (payload_size // 4))
    yield "/classify", b'{"image": [%s1]}' % (b'"ab",' * (payload_size // 5))
    names = [str(index) for index in range(MAX_CLASSES + 1)]
    yield "/classes", json.dumps([{"name": name, "traits": ["x"]} for name in names]).encode()
    yield "/classes", ("name,traits\n" + "".join(f"{name},x\n" for name in names)).encode()


def _iter_large_images() -> Iterator[bytes]:
    """Yield one image in each format. WebP is first, and takes the most memory to decode."""
    register_heif_opener()
    image = generate_image((1020, 765), seed=0).resize(_LARGE_IMAGE_SIZE)
    yield encode_image(image, "WEBP", method=0)
    yield encode_image(image, "JPEG", quality=98, subsampling=0)
    yield encode_image(image, "JPEG", progressive=True, subsampling=0)
    yield encode_image(image.convert("CMYK"), "JPEG", progressive=True)
    yield encode_image(image, "AVIF", speed=10)
    yield encode_image(image, "HEIF", tile_size=512, enc_params={"preset": "ultrafast"})
    yield encode_image(image, "TIFF", compression="jpeg")
    yield encode_image(image.convert("RGBA"), "PNG", compress_level=1)
    grayscale = image.convert("L")
    yield encode_image(grayscale, "BMP")
    yield encode_image(grayscale, "GIF", transparency=0)
    yield encode_image(grayscale.convert("I;16"), "PNG", compress_level=1)


def _generate_max_classes_json(attribute_count: int) -> bytes:
    """Return a compact JSON list of `MAX_CLASSES` classes, each with a full attribute vector."""
    vectors = [
        [(step * column) % _DISTINCT_VECTOR_COUNT + 1 for column in range(attribute_count)]
        for step in range(_DISTINCT_VECTOR_COUNT)
    ]
    classes = [
        {"name": f"Class {index}", "attributes": vectors[index % _DISTINCT_VECTOR_COUNT]}
        for index in range(MAX_CLASSES)
    ]
    return json.dumps(classes, separators=(",", ":")).encode()
