"""ASGI middleware for authentication, request limits and telemetry."""
