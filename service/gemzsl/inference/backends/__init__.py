"""The implementations of `Runtime`."""
