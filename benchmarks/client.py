"""A minimal HTTP client. It shares the CPUs with the server, so its overhead must be low."""

import http.client
import json
from collections.abc import Sequence
from typing import Any, Self

_BOUNDARY = "gemzsl-benchmark-0c7f1e"
_PART_HEADER = (
    f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
).encode()


class Client:
    """A keep-alive connection to `port` on loopback. Use it as a context manager."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def send_request(
        self, method: str, path: str, body: bytes | None = None, content_type: str = ""
    ) -> bytes:
        """Return the response body. Raise `HTTPException` for a status of 300 or above."""
        headers = {"Content-Type": content_type} if content_type else {}
        self._connection.request(method, path, body, headers)
        response = self._connection.getresponse()
        content = response.read()
        if response.status >= http.client.MULTIPLE_CHOICES:
            raise http.client.HTTPException(f"{method} {path}: {response.status} {content[:200]!r}")
        return content

    def post_images(self, path: str, images: Sequence[bytes]) -> bytes:
        """Post each of `images` as a multipart field named `image`."""
        chunks = [chunk for image in images for chunk in (_PART_HEADER, image, b"\r\n")]
        body = b"".join([*chunks, f"--{_BOUNDARY}--\r\n".encode()])
        return self.send_request("POST", path, body, f"multipart/form-data; boundary={_BOUNDARY}")

    def classify_image(self, image: bytes, query: str = "") -> Any:
        """Post `image` to `/classify`, and return the parsed response. `query` starts with `?`."""
        return json.loads(self.post_images(f"/classify{query}", [image]))
