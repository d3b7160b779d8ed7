"""Resumable batch classification of image files, with optional detector boxes."""
