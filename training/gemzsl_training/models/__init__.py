"""Backbones and image encoders."""
