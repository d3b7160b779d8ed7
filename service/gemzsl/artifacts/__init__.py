"""Model directories: the manifest, checksums, hub downloads and output staging."""
