"""Dataset types, and the readers of custom and benchmark datasets."""
