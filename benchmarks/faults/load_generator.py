"""Generates HTTP load and records the outcome of every request.

It shares the CPUs with the server, so it sends preserialized requests from a single thread.
"""

import itertools
import re
import selectors
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

# Pseudo status codes: the connection was refused, or it ended before a complete response.
CONNECTION_REFUSED, CONNECTION_LOST = 0, 1

_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_CONNECTION_CLOSE = re.compile(rb"connection: close", re.IGNORECASE)
_DRAIN_TIMEOUT_SECONDS = 30
_POLL_INTERVAL_SECONDS = 0.004


class RequestRecord(NamedTuple):
    """The outcome of one request. Times are from `time.perf_counter`; records sort by `sent_at`."""

    sent_at: float
    finished_at: float
    status: int
    body: bytes = b""

    @property
    def latency(self) -> float:
        """The request's duration in seconds."""
        return self.finished_at - self.sent_at


def build_request(method: str, path: str, body: bytes = b"", *headers: str) -> bytes:
    """Serialize an HTTP/1.1 request. Each of `headers` has the form `Name: value`."""
    lines = f"{method} {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"
    return "\r\n".join([*lines, *headers, "", ""]).encode() + body


def count_statuses(records: Sequence[RequestRecord]) -> Counter[int]:
    """Return the number of records with each status."""
    return Counter(record.status for record in records)


@contextmanager
def generate_load(
    port: int, requests: Sequence[bytes], *, concurrency: int = 0, rate: float = 0
) -> Generator[list[RequestRecord]]:
    """Send `requests` cyclically in the background, and yield the growing list of records.

    A closed loop keeps `concurrency` requests in flight. An open loop starts `rate` requests per
    second regardless of the responses. On exit, wait for the requests in flight.
    """
    sender, start_time = _RequestSender(port, requests), time.perf_counter()

    def count_due_requests() -> int:
        if concurrency:
            return concurrency - len(sender.in_flight)
        return int((time.perf_counter() - start_time) * rate) - sender.sent_count

    with run_in_background([partial(sender.run_loop, count_due_requests)]):
        yield sender.records


@contextmanager
def run_in_background(tasks: Sequence[Callable[[threading.Event], None]]) -> Generator[None]:
    """Run each task in a thread. On exit, set their stop event and raise their exceptions."""
    stop_event = threading.Event()
    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(task, stop_event) for task in tasks]
        try:
            yield
        finally:
            stop_event.set()
    for future in futures:
        future.result()


class _RequestSender:
    """An event loop over a pool of keep-alive connections. It never retries a request."""

    def __init__(self, port: int, requests: Sequence[bytes]) -> None:
        self.records: list[RequestRecord] = []
        self.in_flight: dict[socket.socket, tuple[float, bytearray]] = {}  # send time and response
        self.sent_count = 0
        self._port = port
        self._requests = itertools.cycle(requests)
        self._idle_connections: list[socket.socket] = []
        self._selector = selectors.DefaultSelector()

    def run_loop(self, count_due_requests: Callable[[], int], stop_event: threading.Event) -> None:
        with self._selector:
            while not stop_event.is_set():
                time.sleep(_POLL_INTERVAL_SECONDS)
                self._poll_connections(0)
                for _ in range(count_due_requests()):
                    self._send_request()
            while self.in_flight and self._poll_connections(_DRAIN_TIMEOUT_SECONDS):
                pass
            for connection in [*self.in_flight, *self._idle_connections]:
                self._close_connection(connection)

    def _send_request(self) -> None:
        self.sent_count += 1
        sent_at = time.perf_counter()
        if self._idle_connections:
            connection = self._idle_connections.pop()
        else:
            try:
                connection = socket.create_connection(("127.0.0.1", self._port))
            except ConnectionRefusedError:
                self.records.append(RequestRecord(sent_at, time.perf_counter(), CONNECTION_REFUSED))
                return
            self._selector.register(connection, selectors.EVENT_READ, connection)
        self.in_flight[connection] = sent_at, bytearray()
        with suppress(ConnectionError):  # The next read detects the closed connection.
            connection.sendall(next(self._requests))

    def _poll_connections(self, timeout_seconds: float) -> bool:
        """Read from each readable connection. Return False if there was none before the timeout."""
        events = self._selector.select(timeout_seconds)
        for key, _ in events:
            try:
                data = key.data.recv(2**16)
            except ConnectionError:
                data = b""
            if data:
                self._buffer_response(key.data, data)
            else:
                self._close_connection(key.data)
        return bool(events)

    def _buffer_response(self, connection: socket.socket, data: bytes) -> None:
        """Append `data` to the connection's response, and record the response if it is complete."""
        sent_at, response = self.in_flight[connection]
        response += data
        head, separator, body = bytes(response).partition(b"\r\n\r\n")
        content_length = int(match[1]) if (match := _CONTENT_LENGTH.search(head)) else 0
        if separator and len(body) >= content_length:
            self.records.append(RequestRecord(sent_at, time.perf_counter(), int(head[9:12]), body))
            del self.in_flight[connection]
            self._idle_connections.append(connection)
            if _CONNECTION_CLOSE.search(head):
                self._close_connection(connection)

    def _close_connection(self, connection: socket.socket) -> None:
        if connection in self.in_flight:
            sent_at, _ = self.in_flight.pop(connection)
            self.records.append(RequestRecord(sent_at, time.perf_counter(), CONNECTION_LOST))
        else:
            self._idle_connections.remove(connection)
        self._selector.unregister(connection)
        connection.close()
