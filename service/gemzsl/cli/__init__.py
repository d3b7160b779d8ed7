"""The `gemzsl` command line."""
