"""Fault injection tests against real server processes on loopback."""
