"""Metrics and evaluation of exported models. This package does not import PyTorch."""
