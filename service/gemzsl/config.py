"""Option types, input limits and settings.

`gemzsl --help` imports this module, so it must import only fast standard library modules.
"""

import ipaddress
from dataclasses import dataclass, field
from typing import Literal

# Option types. They are not `type` statements, because Typer and `get_args` inspect them.
Mode = Literal["gzsl", "zsl"]
Device = Literal["auto", "cpu", "cuda"]
RuntimeName = Literal["onnx", "torchscript"]
Precision = Literal["fp32", "fp16", "int8"]
LogFormat = Literal["auto", "json", "text"]
LogLevel = Literal["info", "warning", "error"]

# Image limits. A baseline JPEG decodes in a third of the memory that other formats need.
MAX_PIXELS = 65_000_000
MAX_BASELINE_JPEG_PIXELS = 110_000_000

# Registry limits.
MAX_CLASSES = 100_000  # Registered classes; seen classes do not count.
MAX_NAME_LENGTH = 200  # Characters in a class or list name.
MAX_TEXT_LENGTH = 100_000  # Characters in a class's text.
MAX_LOOSE_TRAIT_LENGTH = 500  # A longer trait must use the exact syntax.
MAX_EXAMPLES = 50  # Example images per class.
MAX_CLASSES_WITH_SUGGESTIONS = 20  # A call that registers more reports no similar classes.

# Classification limits.
MAX_BATCH_IMAGES = 256
MAX_BATCH_PREDICTIONS = 200_000  # Summed over the images of a batch.
MAX_EXPLAINED_PREDICTIONS = 20  # The largest `top_k` with `explain`.

# HTTP request limits.
MAX_URL_BYTES = 2**16 - 1
MAX_HEADER_BYTES = 2**19
MAX_BODY_BYTES = 100 * 2**20
MAX_BYTES_IN_PROGRESS = 3 * MAX_BODY_BYTES  # Summed over the bodies of concurrent requests.
# A body times out when it is idle this long, or lags the minimum rate by this long.
BODY_READ_TIMEOUT_SECONDS = 30
MIN_BYTES_PER_SECOND = 1000

# JSON limits, which bound the memory that parsing needs.
MAX_JSON_DEPTH = 200
MAX_JSON_VALUES = 5 * MAX_CLASSES  # In one document, or in one item of a streamed array.
MAX_JSON_CONTAINERS = 30 * MAX_CLASSES  # Arrays and objects in a streamed array.


@dataclass(frozen=True)
class ServerSettings:
    """Settings of the HTTP server.

    Attributes:
        host: The address to listen on.
        port: The TCP port to listen on.
        api_key: The key that clients must send. With None, a server on a non-loopback `host`
            uses the key stored in the state.
        max_waiting: The concurrent request limit, above which requests are rejected.
        drain_seconds: How long the server still accepts requests after shutdown starts.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    max_concurrent_requests: int = 128
    drain_seconds: float = 2


@dataclass(frozen=True)
class ImageCacheSettings:
    """Limits of the cache behind `image_id`: time to live, and total size in MiB."""

    seconds: float = 15 * 60
    megabytes: float = 512


def is_loopback(host: str) -> bool:
    """Return True if `host` is `localhost` or a loopback IP address. No DNS lookup is made."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
