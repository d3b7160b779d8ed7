"""Registers classes continuously, and verifies that the writes are durable and atomic."""

import http.client
import itertools
import json
import threading

from benchmarks.client import Client

_BULK_CLASS_COUNT = 25


class ClassWriter:
    """Posts one class, a CSV table and a JSON list in rotation, from any number of threads.

    Every class has the single trait `trait`.
    """

    def __init__(self, trait: str) -> None:
        self.acknowledged_names: list[str] = []
        self.failed_writes: list[set[str]] = []  # the class names of each write that may have run
        self._trait = trait
        self._write_numbers = itertools.count()

    def write_classes(self, port: int, stop_event: threading.Event) -> None:
        """Send writes until `stop_event` is set. A failed write is recorded and not retried."""
        while not stop_event.is_set():
            names, body = self._create_write()
            try:
                with Client(port) as client:
                    client.send_request("POST", "/classes", body.encode())
                self.acknowledged_names.extend(names)
            except (OSError, http.client.HTTPException) as error:
                if not isinstance(error, ConnectionRefusedError):
                    self.failed_writes.append(names)
                stop_event.wait(0.05)

    def verify_writes(self, port: int) -> tuple[set[str], int]:
        """Return the acknowledged names that are missing, and the number of partial writes."""
        with Client(port) as client:
            summaries = json.loads(client.send_request("GET", "/classes"))["classes"]
        stored = {summary["name"] for summary in summaries}
        partial_count = sum(0 < len(names & stored) < len(names) for names in self.failed_writes)
        return set(self.acknowledged_names) - stored, partial_count

    def _create_write(self) -> tuple[set[str], str]:
        """Return the class names and the request body of the next write."""
        number = next(self._write_numbers)
        class_count = _BULK_CLASS_COUNT if number % 3 else 1
        names = {f"Write {number} class {index}" for index in range(class_count)}
        if number % 3 == 1:
            return names, "name,traits\n" + "".join(f'{name},"{self._trait}"\n' for name in names)
        return names, json.dumps([{"name": name, "traits": [self._trait]} for name in names])
