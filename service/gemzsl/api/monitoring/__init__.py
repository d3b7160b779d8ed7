"""Logging, Prometheus metrics and the readiness check."""
