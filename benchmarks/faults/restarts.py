"""Stops or restarts the server, its database or its replicas under load."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.faults.class_writer import ClassWriter
from benchmarks.faults.context import FaultResult, FaultTestContext
from benchmarks.faults.load_generator import (
    CONNECTION_LOST,
    CONNECTION_REFUSED,
    build_request,
    count_statuses,
    generate_load,
    run_in_background,
)
from benchmarks.faults.nginx import run_nginx
from benchmarks.servers import Server, run_gemzsl_server

_API_KEY = "trial"
_EXIT_TIMEOUT_SECONDS = 60


def run_sigterm_test(context: FaultTestContext) -> Iterator[FaultResult]:
    """Send SIGTERM under load, with keep-alive clients and with one connection per request."""
    state, records, exit_codes = context.create_state(), [], []
    for header in ("Connection: keep-alive", "Connection: close") * 2:
        requests = context.build_classify_requests(header)
        with (
            run_gemzsl_server(context.model, state) as server,
            generate_load(server.port, requests, concurrency=32) as round_records,
        ):
            time.sleep(context.duration_seconds / 60)
            server.process.terminate()
            exit_codes.append(server.process.wait(_EXIT_TIMEOUT_SECONDS))
        records += round_records
    counts = count_statuses(records)
    accepted_count = len(records) - counts[CONNECTION_REFUSED]
    yield FaultResult(
        f"SIGTERM under load, {len(exit_codes)} times",
        f"{counts[200]:,} of {accepted_count:,} accepted requests returned 200, "
        f"{counts[CONNECTION_LOST]} lost their connection; {exit_codes.count(0)} clean exits",
        passed=0 < counts[200] == accepted_count and not any(exit_codes),
    )


def run_postgres_restart_test(context: FaultTestContext) -> Iterator[FaultResult]:
    """Restart PostgreSQL during classification and class writes: cleanly, then as in a crash."""
    requests, writer = context.build_classify_requests(), ClassWriter(context.attribute_names[0])
    phase_seconds, restart_times = max(context.duration_seconds / 20, 1), []
    with run_gemzsl_server(context.model, context.postgres.create_database()) as server:
        with (
            generate_load(server.port, requests, concurrency=8) as records,
            generate_load(server.port, [build_request("GET", "/health/ready")], rate=10) as probes,
            run_in_background([partial(writer.write_classes, server.port)]),
        ):
            for shutdown_mode in ("fast", "immediate"):
                time.sleep(phase_seconds)
                context.postgres.stop(shutdown_mode)
                time.sleep(phase_seconds)
                context.postgres.start()
                restart_times.append(time.perf_counter())
            time.sleep(phase_seconds)
        lost_names, partial_count = writer.verify_writes(server.port)
    readiness = [
        status for status, _ in itertools.groupby(probe.status for probe in sorted(probes))
    ]
    ready_times = [probe.finished_at for probe in probes if probe.status == 200]
    recovery_seconds = max(
        min((ready - restart for ready in ready_times if ready > restart), default=math.inf)
        for restart in restart_times
    )
    unexpected_count = sum(record.status not in (200, 503) for record in records)
    yield FaultResult(
        "PostgreSQL restarted under load: once cleanly, once after a crash",
        f"readiness was {', '.join(map(str, readiness))}, recovered in {recovery_seconds:.1f} s; "
        f"{len(lost_names)} of {len(writer.acknowledged_names):,} acknowledged classes lost, "
        f"{partial_count} partial writes; {unexpected_count} responses other than 200 or 503",
        passed=readiness == [200, 503, 200, 503, 200]
        and not (lost_names or partial_count or unexpected_count),
    )


def run_rolling_restart_test(context: FaultTestContext) -> Iterator[FaultResult]:
    """Restart two replicas alternately behind nginx, which never resends a request."""
    requests = context.build_classify_requests(f"Authorization: Bearer {_API_KEY}")
    state, seconds = context.postgres.create_database(), context.duration_seconds
    restart_count = max(int(seconds / 15), 2)
    with ExitStack() as stack:

        def start_replica(port: int = 0) -> Server:
            server = run_gemzsl_server(context.model, state, "--api-key", _API_KEY, port=port)
            return stack.enter_context(server)

        replicas = [start_replica(), start_replica()]
        nginx = run_nginx(context.create_directory(), [replica.port for replica in replicas])
        with nginx as port, generate_load(port, requests, concurrency=16) as records:
            for _ in range(restart_count):
                time.sleep(seconds / 60)
                replica = replicas.pop(0)
                replica.process.terminate()
                replica.process.wait(_EXIT_TIMEOUT_SECONDS)
                replicas.append(start_replica(replica.port))
            time.sleep(seconds / 60)
    error_count = len(records) - count_statuses(records)[200]
    yield FaultResult(
        f"Two replicas behind nginx, {restart_count} rolling restarts under load",
        f"{error_count} of {len(records):,} requests failed; "
        f"max latency {max(record.latency for record in records):.1f} s",
        passed=bool(records) and not error_count,
    )
